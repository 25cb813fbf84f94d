"""The whole path from a Hub id to generated text, against the stand-in."""

import json
from pathlib import Path

import pytest
from support.shell import cli, start

from utils.models import PAIRS, LocalPair
from utils.models.resources import memory_limit
from utils.runtimes import Codec

STAND_INS = {"phi3-fastdraft": ("phi3", "llama"), "dolly": ("neox", "neox-padded")}


def serve(hub, miniatures, name):
    for repo, miniature in zip((PAIRS[name].target, PAIRS[name].draft), STAND_INS[name], strict=True):
        hub.repos[repo] = miniatures / miniature
    return ("generate", "--pair", name, "--max-new-tokens", 10, "--json", "Count to ten")


@pytest.mark.parametrize("name", STAND_INS)
def test_published_pairs_download_generate_and_then_work_offline(hub, miniatures, name):
    if memory_limit() < PAIRS[name].memory_gb * 1e9:
        pytest.skip("the real pair would not fit this machine, so its stand-in is refused too")
    command = serve(hub, miniatures, name)
    status, out, err = cli(*command, env=hub.env)
    assert status == 0, err
    assert json.loads(out)["drafted"] > 0
    assert not (Path(hub.env["DRAFTLAB_HOME"]) / "converter").exists()

    hub.stop()
    status, again, err = cli(*command, "--engine", "numpy", env=hub.env)
    assert status == 0, err
    assert json.loads(again)["prompt_tokens"] == json.loads(out)["prompt_tokens"]
    assert cli("models", env=hub.env)[1].count("cached as published") == 2


@pytest.mark.parametrize(
    ("name", "ending", "marker"),
    [
        ("phi3-fastdraft", "<|user|>\n{x}<|end|>\n<|assistant|>\n", "<|end|>"),
        ("dolly", "### Instruction:\n{x}\n\n### Response:\n", "### End"),
    ],
)
def test_prompt_formats_and_stop_tokens(miniatures, name, ending, marker):
    codec = Codec(LocalPair(PAIRS[name], *(miniatures / folder for folder in STAND_INS[name])))
    assert codec.format("{x}").endswith(ending)
    assert {codec.piece(token) for token in codec.stop_tokens} == {marker, "<|endoftext|>"}


@pytest.mark.parametrize("cause", [401, 403, 404, "unreachable"])
def test_hub_failures_name_the_repository_and_the_cause(hub, miniatures, cause):
    command = serve(hub, miniatures, "dolly")
    hub.repos[PAIRS["dolly"].draft] = cause
    if cause == "unreachable":
        hub.stop()
    status, out, err = cli(*command, env=hub.env)
    assert (status, out) == (2, "")
    assert "Traceback" not in err
    assert all(word in err.splitlines()[-1] for word in ("OpenVINO/dolly-v2-", str(cause), "another pair"))
    assert "openvino_model.bin" not in hub.downloads


def test_a_mismatch_is_refused_before_the_weights_are_downloaded(hub, miniatures):
    hub.repos = {"a/target": miniatures / "phi3", "a/draft": miniatures / "gpt2"}
    status, _, err = cli("generate", "a/target", "a/draft", "Hi", env=hub.env)
    assert status == 2
    assert "Vocabulary mismatch" in err
    assert set(hub.downloads) == {"tokenizer.json"}


def test_a_killed_download_is_finished_by_two_processes_at_once(hub, miniatures):
    command = serve(hub, miniatures, "phi3-fastdraft")
    hub.stall_on = "openvino_model.bin"
    doomed = start(*command, env=hub.env)
    assert hub.stalled.wait(120)
    doomed.kill()
    doomed.communicate()
    assert [folder.name for folder in Path(hub.env["DRAFTLAB_MODELS"]).iterdir()] == [".partial"]

    hub.stall_on = None
    hub.downloads.clear()
    rivals = [start(*command, env=hub.env) for _ in range(2)]
    first, second = (json.loads(rival.communicate(timeout=300)[0])["token_ids"] for rival in rivals)
    assert first == second
    assert hub.downloads.count("openvino_model.bin") == 2  # once for the target and once for the draft
