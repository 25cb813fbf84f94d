import json

import pytest

from utils import DraftlabError
from utils.bench import Prompt, benchmark, choose, measure_quality, resolve_precision
from utils.bench.worker import Worker
from utils.models import prepare
from utils.runtimes import Codec, Settings, StatefulModel

PROMPTS = [Prompt("the fox", "chat"), Prompt("one two", "code")]


def test_an_interrupted_run_keeps_its_rows_and_resumes(mini_pair, tmp_path, monkeypatch):
    out, generate = tmp_path / "results.json", Worker.generate
    options = {
        "methods": ["stock", "plain", "auto"],
        "repeats": 2,
        "max_new_tokens": 6,
        "precision": "ordinary",
        "out": out,
    }

    def three_rows(worker, prompt, settings):
        if len(json.loads(out.read_text())["rows"]) == 3:
            raise KeyboardInterrupt
        return generate(worker, prompt, settings)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Worker, "generate", three_rows)
        benchmark(mini_pair, PROMPTS, **options)
    kept = json.loads(out.read_text())["rows"]

    report = benchmark(mini_pair, PROMPTS, **options)
    saved = json.loads(out.read_text())
    assert saved["rows"][:3] == kept
    assert [row["method"] for row in saved["rows"][:6]] == ["stock", "plain", "auto", "plain", "auto", "stock"]
    assert (
        len({(row["method"], row["prompt_index"], row["repeat"]) for row in saved["rows"]}) == len(saved["rows"]) == 12
    )
    assert all(row["decode_tokens_per_s"] > 0 and row["peak_memory_gb"] > 0.05 for row in saved["rows"])
    assert saved["format_version"] == 1
    assert saved["hardware"]["device_name"] and saved["libraries"]["openvino-genai"]
    assert "from speculation" in str(report)

    with pytest.raises(DraftlabError, match="differs in: max_new_tokens"):
        benchmark(mini_pair, PROMPTS, **options | {"max_new_tokens": 7})
    assert json.loads(out.read_text()) == saved


def test_another_file_is_never_overwritten(mini_pair, tmp_path):
    (tmp_path / "thesis.json").write_text("[1]")
    with pytest.raises(DraftlabError, match="not a draftlab results file"):
        benchmark(mini_pair, PROMPTS, out=tmp_path / "thesis.json")
    assert (tmp_path / "thesis.json").read_text() == "[1]"


def test_a_dead_worker_is_reported(mini_pair):
    worker = Worker("numpy", prepare(mini_pair), "CPU")
    worker._process.kill()
    with pytest.raises(DraftlabError, match="method plain stopped"):
        worker.generate("fox", Settings())
    worker.close()


@pytest.mark.parametrize(
    ("device", "gain", "chosen"), [("CPU", 1.5, "integer"), ("CPU", 1.02, "ordinary"), ("GPU", 9, "ordinary")]
)
def test_the_integer_target_only_where_it_is_faster(monkeypatch, device, gain, chosen):
    monkeypatch.setattr(choose, "integer_gain", lambda models, device: gain)
    assert resolve_precision(None, device) == chosen


def test_quality_tells_a_copy_from_a_stranger(mini_pair):
    models = prepare(mini_pair)
    folders = {"reference": models.target, "copy": models.target, "stranger": models.draft}
    table = measure_quality({name: StatefulModel(folder) for name, folder in folders.items()}, Codec(models), 100)
    assert table.loc["copy", ["KL (nats)", "perplexity change (%)", "same top token (%)"]].tolist() == [0, 0, 100]
    assert table.loc["stranger", "KL (nats)"] > 0.5
