import sys
from types import SimpleNamespace

import pytest

from utils import DraftlabError, with_torch
from utils.models import hub

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from utils.with_torch import hardware  # noqa: E402
from utils.with_torch.training import prune, train  # noqa: E402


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
    with pytest.raises(KeyboardInterrupt, match="saved after step 12 of 20"):
        fit(tmp_path / "cut.pt", interrupt_at=13)
    assert fit(tmp_path / "cut.pt") == (losses, weight, 8)
    assert losses[-1] < losses[0] / 10


def test_an_interrupt_in_the_middle_of_an_update_saves_the_whole_of_it(tmp_path, monkeypatch, ctrl_c):
    losses, weight, _ = fit(tmp_path / "whole.pt")
    step = torch.optim.AdamW.step
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match="saved after step 1 of 20"):
        patch.setattr(torch.optim.AdamW, "step", lambda self: (step(self), ctrl_c()))
        fit(tmp_path / "cut.pt")
    assert fit(tmp_path / "cut.pt") == (losses, weight, 19)


NOTEBOOK = """
import torch

SEED, POWER, DATA = 0, 2, [torch.tensor([1.0]), torch.tensor([2.0])]


class Line(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x).clamp(max=50)


def error(model, x, most=1000):
    return ((model(x) - 3 * x).abs() ** POWER).clamp(max=most)


def loss_of(model, batch):
    return sum(error(model, x) for x in batch).sum()


torch.manual_seed(SEED)
losses = train(Line(1, 1), loss_of, DATA, steps=3, batch=1, learning_rate=0.1)
"""
EDITS = {  # the last five leave the first loss as it was
    "starting weights": ("SEED, POWER, DATA = 0", "SEED, POWER, DATA = 1"),
    "a global": ("0, 2, [", "0, 4, ["),
    "the loss": (".sum()", ".sum() / 2"),
    "learning rate": ("=0.1", "=0.2"),
    "an example": ("[2.0]", "[2.5]"),
    "a function that it calls": ("- 3 * x)", "- 3 * x.detach())"),
    "a default": ("most=1000", "most=999"),
    "the model's class": ("max=50", "max=60"),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_trains_again_and_the_same_notebook_does_not(edit, empty_home, capsys):
    def run(code):
        names = {"train": train}
        exec(code, names)
        return names["losses"], "earlier run" in capsys.readouterr().err

    losses, loaded = run(NOTEBOOK)
    assert not loaded
    _, loaded = run(NOTEBOOK.replace(*EDITS[edit]))
    assert not loaded
    assert run(f"# a remark\n{NOTEBOOK}") == (losses, True)


def random_llama():
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "vocab_size": 32}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(num_hidden_layers=10, **sizes))


@pytest.mark.parametrize(("share", "kept"), [(0.01, [0, 9]), (0.4, [0, 1, 2, 9]), (1, range(10))])
def test_pruning_keeps_the_first_layers_and_the_last(share, kept):
    model = random_llama()
    small = prune(model, share)
    for layer, origin in zip(small.model.layers, kept, strict=True):
        torch.testing.assert_close(layer.state_dict(), model.model.layers[origin].state_dict())
    assert torch.equal(small.lm_head.weight, model.lm_head.weight)
    assert model.lm_head.weight.requires_grad and not small.lm_head.weight.requires_grad


@pytest.mark.parametrize("share", [0, 6, float("nan")])
def test_pruning_takes_a_share(share):
    with pytest.raises(DraftlabError, match="share must be"):
        prune(random_llama(), share)


def test_a_model_in_16_bits_keeps_its_rotary_frequencies(tmp_path, monkeypatch):
    original = random_llama()
    original.save_pretrained(tmp_path)
    monkeypatch.setattr(transformers.AutoTokenizer, "from_pretrained", lambda folder: None)
    model, _ = hardware.load(str(tmp_path), dtype=torch.bfloat16)
    assert model.dtype == torch.bfloat16
    assert torch.equal(model.model.rotary_emb.inv_freq, original.model.rotary_emb.inv_freq)


def test_a_model_that_torch_cannot_run_is_refused_before_its_download(monkeypatch):
    listings = {"a/export": {"openvino_model.xml": 1}, "a/giant": {"model.safetensors": 10**15}}
    monkeypatch.setattr(hub, "list_repo", lambda repo, *_: hub.Listing(repo, listings[repo]))
    monkeypatch.setattr(hub.Listing, "download", lambda *_: pytest.fail("it was downloaded"))
    for name, message in (("a/export", "no torch weights"), ("a/giant", "GB of memory"), (None, "needs a draft")):
        with pytest.raises(DraftlabError, match=message):
            hardware.load(name)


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
