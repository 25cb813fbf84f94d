"""How likely a guess is to be accepted, learned from the generation so far."""

from bisect import bisect_right

import numpy as np

from .drafters import Guess
from .model import Array

# For each source: the edges between its classes, then each class's chance before any evidence.
# Draft guesses are classed by confidence, suffix guesses by the length of the match.
CLASSES = {
    "draft": ((0.2, 0.35, 0.5, 0.7, 0.9), (0.3, 0.4, 0.55, 0.7, 0.85, 0.97)),
    "suffix": ((2, 3, 4, 6, 10), (0.25, 0.45, 0.6, 0.7, 0.8, 0.92)),
}
PRIOR_WEIGHT = 8.0  # a class's starting chance counts as this many guesses
TRUST_WEIGHT = 3.0  # and "this source is an ordinary one" as this many hits
MEMORY = 0.97  # each new outcome shrinks the old ones by this factor, so that a change of subject shows


class Odds:
    """One source's record. A class with little evidence leans on how the source as a whole is doing."""

    def __init__(self, source: str) -> None:
        edges, prior = CLASSES.get(source, CLASSES["draft"])
        self._by_match, self._edges, self._prior = source == "suffix", edges, np.array(prior)
        self._hits, self._trials = np.zeros(len(prior)), np.zeros(len(prior))
        self.chances: Array = self._prior

    def _class(self, guess: Guess) -> int:
        return bisect_right(self._edges, guess.match if self._by_match else guess.confidence)

    def chance(self, guess: Guess) -> float:
        return float(self.chances[self._class(guess)])

    @property
    def shares(self) -> Array:
        """How often a guess falls in each class."""
        counts = self._trials + 1
        return counts / counts.sum()

    def count(self, guess: Guess, hit: bool) -> None:
        self._hits *= MEMORY
        self._trials *= MEMORY
        self._hits[self._class(guess)] += hit
        self._trials[self._class(guess)] += 1
        trust = (self._hits.sum() + TRUST_WEIGHT) / (self._trials @ self._prior + TRUST_WEIGHT)
        expected = np.minimum(self._prior * trust, 0.98)
        self.chances = (self._hits + PRIOR_WEIGHT * expected) / (self._trials + PRIOR_WEIGHT)
