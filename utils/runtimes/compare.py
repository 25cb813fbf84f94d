"""Is the speculative text the plain text? If not, where do they part, and how close was the call?"""

from dataclasses import dataclass

import numpy as np

from ..decoding.model import logits_after, shared_prefix
from ..models import LocalPair
from .result import Result
from .stateful import StatefulModel

NEAR_TIE = 0.75  # logits; quantised activations or a quantised cache can move a logit by a few tenths


@dataclass(frozen=True)
class Comparison:
    length: int
    position: int | None = None  # the first new token that differs, counted from 0
    gap: float | None = None  # between the target's top two logits there; None if one text just ends
    shortfall: float | None = None  # how far the less likely of the two choices is below the top logit

    @property
    def identical(self) -> bool:
        return self.position is None

    @property
    def explained(self) -> bool:
        """Identical, or parted where both choices were close enough to the top for rounding to decide."""
        return self.identical or (self.shortfall is not None and self.shortfall < NEAR_TIE)

    def __str__(self) -> str:
        if self.identical:
            return f"Identical: all {self.length} tokens match."
        if self.gap is None:
            return f"Different lengths: one text ends after {self.position} tokens."
        verdict = "a near tie, which rounding can decide" if self.explained else "more than rounding explains"
        return f"First difference at token {self.position}. The top two logits are {self.gap:.3f} apart: {verdict}."


def compare_text(plain: Result, other: Result, models: LocalPair, device: str = "CPU") -> Comparison:
    """Loads the target only if the tokens differ."""
    a, b = plain.token_ids, other.token_ids
    if a == b:
        return Comparison(len(a))
    position = shared_prefix(a, b)
    if position == min(len(a), len(b)):
        return Comparison(len(a), position)
    target = StatefulModel(models.target, "CPU" if device.upper().startswith("NPU") else device)
    logits = logits_after(target, plain.prompt_ids + a[:position])[0]
    second, first = np.sort(logits)[-2:]
    return Comparison(len(a), position, float(first - second), float(first - logits[[a[position], b[position]]].min()))
