import json
import shutil

import pytest
from support.shell import cli

from utils.cli import main


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ([""], "prompt is empty"),
        (["x" * 200_001], "limit is 200,000"),
        (["Hi", "-k", "0"], "k must be a whole number, 1 or more"),
        (["Hi", "-k", "many"], "-k"),
        (["Hi", "--threshold", "1.5"], "threshold must be a number above 0 and at most 1"),
        (["Hi", "--threshold", "nan"], "threshold must be"),
        (["Hi", "--temperature", "-1"], "temperature must be a number at least 0"),
        (["Hi", "--temperature", "nan"], "temperature must be"),
        (["Hi", "--top-p", "0"], "top_p must be"),
        (["Hi", "--top-k", "-1"], "top_k must be"),
        (["Hi", "--seed", "-1"], "seed must be"),
        (["Hi", "--max-new-tokens", "0"], "max_new_tokens must be"),
        (["Hi", "--stop", ""], "stop is empty"),
        (["Hi", "-k", "2", "--threshold", "0.5"], "exclude each other"),
        (["Hi", "--engine", "genai", "--temperature", "1"], "does not keep the target's distribution"),
        (["Hi", "--engine", "genai", "--method", "auto"], "--engine numpy"),
        (["Hi", "--device", "GPU.9"], "Choose from: CPU"),
        (["Hi", "--pair", "huge"], "smollm2"),
        (["two", "words"], "Quote the prompt"),
        (["Hi", "--tempreature", "1"], "unrecognized"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_input_gets_one_line(capsys, args, words):
    assert main(["generate", *args]) == 2
    out, err = capsys.readouterr()
    assert out == ""
    assert len(err.splitlines()) == 1
    assert words in err


def test_json_from_folders_with_awkward_names_and_flags_between_the_words(miniatures, tmp_path, capsys):
    folder = str(shutil.copytree(miniatures / "llama", tmp_path / "mön modèle, 語"))
    assert (
        main(["generate", folder, folder, "-k", "2", "--device", "cpu", "--max-new-tokens", "9", "--json", "fox"]) == 0
    )
    out, err = capsys.readouterr()
    result = json.loads(out)
    assert len(result["token_ids"]) == 9
    assert 0 < result["accepted"] <= result["drafted"]
    assert {"text", "rounds", "ttft_s", "decode_tokens_per_s"} <= set(result)
    assert "tokens/s" in err


def test_sampling_with_a_draft_goes_to_the_numpy_engine(mini_pair, capsys):
    assert main(["generate", "--pair", mini_pair, "--temperature", "1", "--max-new-tokens", "4", "--json", "fox"]) == 0
    assert json.loads(capsys.readouterr().out)["engine"] == "numpy"


def test_a_console_that_is_not_utf8(mini_pair):
    status, out, err = cli(
        "generate", "--pair", mini_pair, "--max-new-tokens", 40, "fox", env={"PYTHONIOENCODING": "ascii"}
    )
    assert status == 0, err
    assert "\\u" in out  # a random model is sure to write something that ASCII lacks


def test_bench_with_every_method_and_the_readers_prompts(mini_pair, tmp_path, capsys):
    (tmp_path / "p.txt").write_text("the fox\n")
    files = [
        f"--{flag}={tmp_path / name}" for flag, name in (("prompts", "p.txt"), ("out", "r.json"), ("csv", "r.csv"))
    ]
    assert main(["bench", "--pair", mini_pair, "--repeats", "1", "--max-new-tokens", "6", *files]) == 0
    rows = json.loads((tmp_path / "r.json").read_text())["rows"]
    assert [row["method"] for row in rows] == ["stock", "static", "dynamic", "lookup", "plain", "auto"]
    assert "worst prompt" in capsys.readouterr().out
    assert (tmp_path / "r.csv").exists()
