"""Models small enough to reason about exactly."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from .model import Array


class ToyModel:
    """Wrap a function from a text to next-token probabilities. `passes` lists how many tokens each call fed."""

    def __init__(self, predict: Callable[[list[int]], ArrayLike], context: int = 1_000_000) -> None:
        self.predict, self.context = predict, context
        self.tokens: list[int] = []
        self.passes: list[int] = []

    def feed(self, tokens: Sequence[int], rows: int = 1) -> Array:
        self.tokens = [*self.tokens, *tokens]
        self.passes.append(len(tokens))
        ends = range(len(self.tokens) - rows + 1, len(self.tokens) + 1)
        with np.errstate(divide="ignore"):
            return np.log(np.array([self.predict(self.tokens[:end]) for end in ends], dtype=float))

    def rewind(self, length: int) -> None:
        self.tokens = self.tokens[:length]
