"""What passes cost on one device."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

SHORT = 256  # in a text up to this long, what attention adds is too small to tell from noise


@dataclass(frozen=True)
class Costs:
    """Seconds for a pass over 1, 2, 3, ... new tokens. Past the last, each token adds the average increase.

    `change` is what a target pass costs on top when the one before it had another number of tokens,
    and `draft_change` is the same for the draft. `growth` is what each cached token adds to each target pass.
    """

    target: Sequence[float]
    draft: Sequence[float] = (0.0,)
    change: float = 0.0
    draft_change: float = 0.0
    growth: Sequence[float] = (0.0,)

    def at(self, length: int) -> "Costs":
        """The costs after `length` tokens. A long cache slows a pass over several tokens far more than a plain one."""
        if length <= SHORT:
            return self
        sizes = range(1, max(len(self.target), len(self.growth)) + 1)
        return replace(self, target=[self.target_pass(n) + length * _cost(self.growth, n) for n in sizes])

    def target_pass(self, n: int) -> float:
        return _cost(self.target, n)

    def draft_pass(self, n: int = 1) -> float:
        return _cost(self.draft, n)


def _cost(curve: Sequence[float], n: int) -> float:
    if n <= len(curve):
        return curve[n - 1]
    return curve[-1] + (n - len(curve)) * (curve[-1] - curve[0]) / max(len(curve) - 1, 1)
