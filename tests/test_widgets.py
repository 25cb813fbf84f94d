from types import SimpleNamespace

import pytest

from utils import DraftlabError, device_widget, devices, figures, interleave, pair_widget, speedups
from utils.decoding import Round, Token, Trace
from utils.models import prepare
from utils.playground import playground
from utils.runtimes import NumpyEngine, Result
from utils.widgets import png


@pytest.fixture
def four_devices(monkeypatch, empty_home):
    fake = SimpleNamespace(available_devices=["GPU.0", "GPU.1", "CPU", "NPU"], get_property=lambda d, _: f"Acme {d}")
    monkeypatch.setattr(devices, "core", lambda: fake)
    monkeypatch.delenv("DRAFTLAB_DEVICE")
    monkeypatch.delenv("DRAFTLAB_PAIR")


def test_full_names_a_cpu_default_and_exclusion(four_devices):
    assert device_widget().value == "CPU"
    assert ("GPU.1: Acme GPU.1", "GPU.1") in device_widget().options
    assert [name for _, name in device_widget(exclude=["GPU"]).options] == ["CPU", "NPU"]


def test_a_choice_is_the_next_default_unless_the_environment_says_otherwise(four_devices, monkeypatch):
    assert pair_widget().value.name == "smollm2"
    device_widget().value, pair_widget().menu.value = "GPU.1", "gpt2"
    device_widget(remember=False).value = "NPU"
    assert (device_widget().value, pair_widget().value.name) == ("GPU.1", "gpt2")
    assert device_widget(exclude=["GPU"]).value == "CPU"
    monkeypatch.setenv("DRAFTLAB_PAIR", "tiny")
    monkeypatch.setenv("DRAFTLAB_DEVICE", "cpu")
    assert (device_widget().value, pair_widget().value.name) == ("CPU", "tiny")


def test_an_own_pair(four_devices):
    widget = pair_widget()
    widget.menu.value = "own"
    with pytest.raises(DraftlabError, match="both a target and a draft"):
        _ = widget.value
    widget.target.value, widget.draft.value = "a/big", "a/small"
    assert (pair_widget().value.target, pair_widget().value.draft) == ("a/big", "a/small")


def test_awkward_tokens_stay_text():
    pieces = ["<s>", "<script>", "$x$", "\n", r"$\frac{$"]
    tokens = [Token(i, "accepted", "draft") for i in range(5)]
    html = figures.trace_html(Trace(rounds=[Round(1, tokens, tokens, 0, 0, 0)]), pieces.__getitem__).data
    assert all(shown in html for shown in ("&lt;s&gt;", "&lt;script&gt;", "↵"))
    assert "<script>" not in html and "$x$" not in html
    assert png(figures.distributions(pieces, {pieces[4]: [0.2] * 5}, pieces[4])).startswith(b"\x89PNG")


def test_the_playground_races_and_shows_errors(mini_pair):
    box, (button, status), view = (
        child.children if hasattr(child, "children") else child
        for child in playground(NumpyEngine(prepare(mini_pair)), "fox", 5).children
    )
    button.click()
    assert view.value.count("finished") == 2
    box.value = " "
    button.click()
    assert "prompt is empty" in status.value
    assert not button.disabled


def test_runs_take_turns_and_are_compared_within_a_repeat():
    order, seconds = [], iter([2, 1, 4, 4])

    def run(name):
        order.append(name)
        return Result(text="", token_ids=[1, 2], prompt_ids=[], times=[1, 1 + next(seconds)])

    table = speedups(interleave({"plain": lambda: run("plain"), "b": lambda: run("b")}, repeats=2))
    assert order == ["plain", "b", "b", "plain"]
    assert table.loc["b", ["lowest", "speed-up", "highest"]].tolist() == [1, 1.5, 2]
