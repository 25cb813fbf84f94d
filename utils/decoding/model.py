"""What the loop needs from a language model: a cache that can be fed and rewound."""

from collections.abc import Sequence
from typing import Any, Protocol

from numpy.typing import NDArray

Array = NDArray[Any]


class Model(Protocol):
    context: int  # the longest text it can hold
    tokens: list[int]  # the text in its cache

    def feed(self, tokens: Sequence[int], rows: int = 1) -> Array:
        """Append `tokens` and return the logits after each of the last `rows` of them: (rows, vocabulary)."""
        ...

    def rewind(self, length: int) -> None:
        """Forget everything after the first `length` tokens."""
        ...


def shared_prefix(a: list[int], b: list[int]) -> int:
    """How many leading tokens two texts have in common."""
    n = min(len(a), len(b))
    start = max(n - 32, 0)  # texts usually part near their end, and comparing slices is fast
    if a[:start] != b[:start]:
        start = 0
    return next((i for i in range(start, n) if a[i] != b[i]), n)


def logits_after(model: Model, text: list[int], rows: int = 1) -> Array:
    """The last `rows` logits of `text`, feeding only what the cache does not hold already."""
    model.rewind(min(shared_prefix(model.tokens, text), len(text) - rows))
    return model.feed(text[len(model.tokens) :], rows)
