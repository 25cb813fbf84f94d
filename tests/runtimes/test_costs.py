"""Stored costs, against a clock that the test controls."""

import json
from dataclasses import replace

import numpy as np
import pytest

from utils.decoding.toys import ToyModel
from utils.models import prepare
from utils.runtimes import NumpyEngine, OpenCacheModel, Settings, costs


class Machine:
    def __init__(self, monkeypatch, folder):
        self.now, self.load, self.where = 0.0, 1, [(folder, "CPU")] * 2
        monkeypatch.setattr(costs, "perf_counter", lambda: self.now)

    def model(self, seconds):
        def predict(text):
            self.now += seconds * self.load
            return [1.0]

        return ToyModel(predict)

    def costs(self, load):
        self.load = load
        return costs.cached_costs(self.model(0.1), self.model(0.01), self.where, {})


@pytest.fixture
def machine(monkeypatch, tmp_path, empty_home):
    (tmp_path / "model").mkdir()
    return Machine(monkeypatch, tmp_path / "model")


def test_costs_taken_on_a_busy_machine_are_corrected_and_good_ones_are_kept(machine):
    assert [machine.costs(load).target_pass(1) for load in (3.5, 3, 1, 4, 0.9)] == pytest.approx(
        [0.35, 0.35, 0.1, 0.1, 0.1]
    )


@pytest.mark.parametrize(
    "damage", [[], {"target": 3}, {"target": []}, {"draft": ["x"]}, {"change": [0.1]}, {"target": [0]}, {"growth": 1}]
)
def test_a_damaged_file_is_rebuilt(machine, empty_home, damage):
    good = machine.costs(1)
    (file,) = (empty_home / "costs").iterdir()
    file.write_text(json.dumps(json.loads(file.read_text()) | damage if damage else damage))
    np.testing.assert_allclose(machine.costs(1).target, good.target)


def test_a_cache_that_cannot_be_written_stops_nothing(machine, empty_home, capsys):
    empty_home.mkdir()
    (empty_home / "costs").write_text("a file, where the folder should be")
    assert machine.costs(1).draft_pass() == pytest.approx(0.01)
    assert "Could not keep the timings" in capsys.readouterr().err


@pytest.mark.parametrize(("least_width", "expected"), [(1, 0.02), (2, 0)])
def test_a_draft_of_one_width_never_pays_for_a_change(machine, miniatures, monkeypatch, least_width, expected):
    seconds = np.broadcast_to([0.03, 0.01], (4, len(costs.SIZES), 2))
    monkeypatch.setattr(costs, "_measure_twice", lambda models, *_, **__: dict.fromkeys(models, seconds))
    monkeypatch.setattr(costs, "_growth", lambda target: [0.0])
    draft = OpenCacheModel(miniatures / "llama", least_width=least_width)
    found = costs.cached_costs(machine.model(0.1), draft, machine.where, {})
    assert (found.change, found.draft_change) == pytest.approx((0.02, expected))


def test_an_engine_drops_costs_that_its_runs_contradict(mini_pair, empty_home):
    engine = NumpyEngine(prepare(mini_pair))
    engine.costs = stale = replace(engine.costs, target=[1000.0 * n for n in range(1, 18)])
    engine.generate("the fox", Settings(method="auto", max_new_tokens=12))
    assert engine.costs != stale
