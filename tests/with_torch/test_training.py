import sys
from types import SimpleNamespace

import pytest

from utils import DraftlabError, with_torch
from utils.with_torch.corpus import coding_prompts

torch = pytest.importorskip("torch")
pytest.importorskip("transformers")

from utils.with_torch import hardware  # noqa: E402
from utils.with_torch.training import train  # noqa: E402


def fit(checkpoint, interrupt_at=None):
    torch.manual_seed(0)
    model, calls = torch.nn.Linear(1, 1), []

    def loss_of(model, batch):
        calls.append(batch)
        if len(calls) == interrupt_at:
            raise KeyboardInterrupt
        x = torch.tensor(batch)[:, None]
        return ((model(x) - 3 * x) ** 2).mean()

    losses = train(model, loss_of, [1.0, 2.0, 3.0], checkpoint, steps=20, batch=2, learning_rate=0.2, save_every=5)
    return losses, model.weight.item(), len(calls)


def test_a_resumed_run_is_the_uninterrupted_run(tmp_path):
    losses, weight, _ = fit(tmp_path / "whole.pt")
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "cut.pt", interrupt_at=13)
    assert fit(tmp_path / "cut.pt") == (losses, weight, 10)
    assert losses[-1] < losses[0] / 10


def test_held_out_prompts_are_new():
    train_prompts, held_out = coding_prompts(81, 9)
    assert len({*train_prompts, *held_out}) == 90


def test_without_torch_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(with_torch, "find_spec", lambda name: None)
    with pytest.raises(DraftlabError, match="pip install -r requirements-torch.txt"):
        with_torch.require_torch()


def test_the_gaudi_path_against_a_mock(monkeypatch, miniatures):
    """Only the order of our calls. It says nothing about the hardware."""
    calls = []
    fakes = {
        "habana_frameworks.torch.core": SimpleNamespace(),
        "habana_frameworks.torch.hpu": SimpleNamespace(wrap_in_hpu_graph=lambda model: calls.append("wrap") or model),
        "optimum.habana.transformers.modeling_utils": SimpleNamespace(
            adapt_transformers_to_gaudi=lambda: calls.append("adapt")
        ),
    }
    for name, module in fakes.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setenv("PT_HPU_LAZY_MODE", "1")
    monkeypatch.setattr(hardware, "find_spec", lambda name: True)
    monkeypatch.setattr(torch, "hpu", SimpleNamespace(is_available=lambda: True), raising=False)
    monkeypatch.setattr(torch.nn.Module, "to", lambda model, device: calls.append(device) or model)
    hardware.load(str(miniatures / "torch" / "gpt2"), "hpu")
    assert calls == ["adapt", "hpu", "wrap"]
