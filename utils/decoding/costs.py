"""What passes cost on one device."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Costs:
    """Seconds for a pass over 1, 2, 3, ... new tokens. Past the last, each token adds the average increase.

    `change` is what a target pass costs on top when the one before it had another number of tokens,
    and `draft_change` is the same for the draft.
    """

    target: Sequence[float]
    draft: Sequence[float] = (0.0,)
    change: float = 0.0
    draft_change: float = 0.0

    def target_pass(self, n: int) -> float:
        return _cost(self.target, n)

    def draft_pass(self, n: int = 1) -> float:
        return _cost(self.draft, n)


def _cost(curve: Sequence[float], n: int) -> float:
    if n <= len(curve):
        return curve[n - 1]
    return curve[-1] + (n - len(curve)) * (curve[-1] - curve[0]) / max(len(curve) - 1, 1)
