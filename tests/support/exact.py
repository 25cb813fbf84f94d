"""The exact distribution of a randomised function, found by running it down every path of its dice."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import TypeVar

import numpy as np

from utils.decoding.model import Array
from utils.decoding.sampling import Dice

Outcome = TypeVar("Outcome", bound=Hashable)


class _ScriptedDice:
    """Follows a script. Past its end, takes the first possible choice and notes the others for later."""

    def __init__(self, script: list[int], pending: list[list[int]]) -> None:
        self.script, self.pending = script, pending
        self.step, self.probability = 0, 1.0

    def pick(self, weights: Array) -> int:
        if self.step == len(self.script):
            first, *others = np.flatnonzero(weights > 0).tolist()
            self.pending += [[*self.script, other] for other in others]
            self.script.append(first)
        choice = self.script[self.step]
        self.step += 1
        self.probability *= float(weights[choice] / weights.sum())
        return choice

    def flip(self, chance: float) -> bool:
        return bool(self.pick(np.array([1 - chance, chance])))


def distribution(run: Callable[[Dice], Outcome]) -> dict[Outcome, float]:
    """The probability of each thing that `run(dice)` can return."""
    found: dict[Outcome, float] = defaultdict(float)
    pending: list[list[int]] = [[]]
    while pending:
        dice = _ScriptedDice(pending.pop(), pending)
        outcome = run(dice)
        found[outcome] += dice.probability
    return dict(found)
