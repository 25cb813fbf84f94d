"""A file of each stored format, as draftlab wrote it, goes through the code that reads it.

Choices and manifests are in test_storage.py, and results in bench/test_report.py.
"""

import json
import shutil
from pathlib import Path

import pytest

from utils import DraftlabError, storage
from utils.bench import choose
from utils.decoding.toys import ToyModel
from utils.models import prepare
from utils.runtimes import costs, loading
from utils.with_torch.corpus import target_answers

TESTS = Path(__file__).parent
VERSION_1 = TESTS / "support" / "version-1"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Make a module find one of the files. Returns its content."""

    def place(module, name):
        path = Path(shutil.copy(VERSION_1 / name, tmp_path))
        monkeypatch.setattr(module, "costs_path", lambda where, detail: path)
        return json.loads(path.read_text())

    return place


def test_every_version_of_every_format_has_a_file():
    files = [
        json.loads(path.read_text("utf-8")) for path in (*VERSION_1.glob("*.json"), *TESTS.glob("bench/results/*"))
    ]
    assert {(file["format"], file["format_version"]) for file in files} == {
        (f"draftlab-{kind}", version + 1) for kind, latest in storage.VERSIONS.items() for version in range(latest)
    }


def test_the_costs_of_passes(stored, monkeypatch):
    content, model = stored(costs, "costs.json"), ToyModel(lambda text: [1.0])
    monkeypatch.setattr(costs, "perf_counter", iter(range(1000)).__next__)  # no pass is quicker than the file says
    found = costs.cached_costs(model, model, [], {})
    assert [list(found.target), list(found.draft), [found.change, found.draft_change], list(found.growth)] == [
        content[name] for name in ("target", "draft", "change", "growth")
    ]


def test_the_costs_of_the_two_caches(stored, tmp_path):
    stored(loading, "costs-caches.json")
    assert loading._quicker(dict.fromkeys(("stateful", "open"), lambda: pytest.fail("timed")), tmp_path) == "open"


def test_the_costs_of_the_two_targets(stored, mini_pair, monkeypatch):
    content, models = stored(choose, "costs-formats.json"), prepare(mini_pair)
    monkeypatch.setattr(type(models), "with_target", lambda self, precision: self)
    assert choose.integer_gain(models, "CPU") == sum(content["ordinary"]) / sum(content["integer"])


def test_the_cost_of_a_stage(tmp_path, capsys):
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    from utils.with_torch.heads import stage

    path = Path(shutil.copy(VERSION_1 / "Answering.cost.json", tmp_path))
    with stage("Answering", tmp_path):
        pass
    assert capsys.readouterr().out == "Answering: 0.1 core-minutes\n"
    assert path.read_bytes() == (VERSION_1 / path.name).read_bytes()


def test_answers(mini_pair, tmp_path):
    path = Path(shutil.copy(VERSION_1 / "answers.json", tmp_path))
    answers = json.loads(path.read_text())["answers"]
    found = target_answers(prepare(mini_pair), "CPU", list(answers), 8, path)
    assert [answer for _, answer in found] == list(answers.values())


def test_a_checkpoint_resumes_and_a_newer_one_is_refused(tmp_path):
    torch = pytest.importorskip("torch")
    from utils.with_torch.training import train

    def fit(steps):
        def loss_of(model, batch):
            return (model(torch.ones(1)) - 3).square().mean()

        return train(torch.nn.Linear(1, 1), loss_of, [0], path, steps=steps, batch=1, learning_rate=0.1)

    path = Path(shutil.copy(VERSION_1 / "checkpoint.pt", tmp_path))
    state = torch.load(path, weights_only=True)
    *before, last = fit(len(state["losses"]) + 1)
    assert before == state["losses"]
    assert last == pytest.approx((sum(weight.item() for weight in state["weights"].values()) - 3) ** 2, rel=1e-5)
    torch.save(state | {"format_version": 99}, path)
    with pytest.raises(DraftlabError, match="newer draftlab"):
        fit(1)
