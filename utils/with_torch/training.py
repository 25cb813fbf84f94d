"""From a borrowed model to a trained draft: cut it down, train it so that it can resume, and export it."""

import hashlib
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .. import storage
from ..decoding.model import Array
from ..errors import DraftlabError, check_count
from ..models import fetch
from ..progress import bar, say
from ..stopping import stoppable, unstoppable

CHECKPOINT_VERSION = 1


def run_folder(*settings: object) -> Path:
    """A folder for one training run. Other settings give another folder, so a resumed run is the same run."""
    folder = storage.home() / "training" / hashlib.sha256(repr(settings).encode()).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def prune(model: Any, share: float) -> Any:
    """A copy with this share of the layers, two at least: the first ones and the last. Its embeddings are frozen."""
    if not 0 < share <= 1:
        raise DraftlabError(f"share must be above 0 and at most 1; got {share!r}.")
    config = type(model.config).from_dict(model.config.to_dict())
    total = config.num_hidden_layers
    config.num_hidden_layers = layers = min(max(round(share * total), 2), total)
    if kinds := getattr(config, "layer_types", None):
        config.layer_types = [*kinds[: layers - 1], kinds[-1]]
    small = type(model)(config).to(model.device).eval()
    small.load_state_dict(model.state_dict(), strict=False)  # the embeddings, and the first layers
    blocks, old_blocks = (
        next(part for part in net.modules() if isinstance(part, torch.nn.ModuleList)) for net in (small, model)
    )
    blocks[-1].load_state_dict(old_blocks[-1].state_dict())
    small.get_input_embeddings().requires_grad_(False)
    small.get_output_embeddings().requires_grad_(False)
    return small


def train(
    model: Any,
    loss_of: Callable[[Any, list[Any]], Any],
    examples: Sequence[Any],
    checkpoint: Path,
    *,
    steps: int,
    batch: int,
    learning_rate: float,
    save_every: int = 25,
) -> list[float]:
    """AdamW with a warm-up and a linear decay. Resumes from `checkpoint`, and returns the loss of every step."""
    for name, count in (("steps", steps), ("batch", batch), ("the number of examples", len(examples))):
        check_count(name, count)
    trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    optimizer = torch.optim.AdamW(trained.values(), learning_rate, betas=(0.9, 0.95), weight_decay=0)
    losses: list[float] = []
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location="cpu", weights_only=True)
        if state["format_version"] > CHECKPOINT_VERSION:
            raise DraftlabError(f"{checkpoint} was written by a newer draftlab. Upgrade draftlab to resume it.")
        model.load_state_dict(state["weights"], strict=False)
        optimizer.load_state_dict(state["optimizer"])
        losses = state["losses"]
        say(f"Resuming {checkpoint.stem} after step {len(losses)} of {steps}.")

    rng = np.random.default_rng(0)
    order = np.concatenate([rng.permutation(len(examples)) for _ in range(steps * batch // len(examples) + 1)])
    model.eval()  # no dropout: it would make a resumed run differ, and there is too little data for it to help

    def save() -> None:
        weights = {name: weight.detach() for name, weight in trained.items()}
        state = {"format_version": CHECKPOINT_VERSION, "weights": weights, "optimizer": optimizer.state_dict()}
        torch.save(state | {"losses": losses}, checkpoint.with_suffix(".partial"))
        os.replace(checkpoint.with_suffix(".partial"), checkpoint)

    try:
        label = f"Training ({checkpoint.stem})"
        for step in bar(label, steps, iterable=range(len(losses), steps), initial=len(losses), unit="step"):
            for group in optimizer.param_groups:
                group["lr"] = learning_rate * min((step + 1) / max(steps / 15, 1), 1 - 0.9 * step / steps)
            loss = loss_of(model, [examples[i] for i in order[step * batch : (step + 1) * batch]])
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(trained.values(), 1.0)
            with unstoppable():  # half an update must never be saved
                optimizer.step()
                losses.append(loss.item())
            if len(losses) % save_every == 0 or len(losses) == steps:
                save()
    except KeyboardInterrupt:
        save()
        with stoppable(f"Training is saved after step {len(losses)} of {steps}. Run this again to go on from there."):
            raise
    return losses


class TorchModel:
    """A torch model behind `feed` and `rewind`. It has no cache, so it suits scoring a text in one pass."""

    context = 1_000_000

    def __init__(self, model: Any) -> None:
        self.model = model
        self.tokens: list[int] = []

    def feed(self, tokens: Sequence[int], rows: int = 1) -> Array:
        self.tokens = [*self.tokens, *tokens]
        with torch.no_grad():
            output = self.model(torch.tensor([self.tokens], device=self.model.device), logits_to_keep=rows)
        return np.asarray(output.logits[0, -rows:].float().cpu())

    def rewind(self, length: int) -> None:
        self.tokens = self.tokens[:length]


def export_draft(model: Any, tokenizer: Any, run: Path) -> Path:
    """Save the model as a Transformers checkpoint under `run`, and convert it like any other draft."""
    digest = hashlib.sha256()
    for weight in model.parameters():
        digest.update(weight.detach().cpu().numpy().tobytes())
    folder = run / f"draft-{digest.hexdigest()[:8]}"
    if not folder.exists():
        shutil.rmtree(run / "partial", ignore_errors=True)
        model.save_pretrained(run / "partial")
        tokenizer.save_pretrained(run / "partial")
        os.replace(run / "partial", folder)
    return fetch(folder, "int8")
