"""From logits to a choice, within what a grammar allows.

The largest of logit / temperature + Gumbel noise is an exact sample. The noise depends on the seed, the position and
the token alone, so the target's choice never depends on a guess (Daliri et al., arXiv 2408.07978).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from ..errors import check_count, check_number
from .model import Array

KEPT = 32  # rows, which is more than a round looks ahead


class Noise:
    def __init__(self, seed: int | None = None) -> None:
        if seed is not None:
            check_count("seed", seed, least=0)
        self._entropy = np.random.SeedSequence(seed).entropy
        self._rows: dict[int, Array] = {}

    def at(self, position: int, size: int) -> Array:
        """The noise of the first `size` tokens. A model with more rows of logits gets the same for those."""
        if len(self._rows.get(position, ())) < size:
            rng = np.random.default_rng(np.random.SeedSequence(self._entropy, spawn_key=(position,)))
            self._rows[position] = -np.log(rng.standard_exponential(size))
            if len(self._rows) > KEPT:
                del self._rows[next(iter(self._rows))]
        return self._rows[position][:size]


# From an answer so far to one boolean for each token. All are false after an answer that is over, or impossible.
# It is asked about guesses too, in any order, so its reply must depend on its argument alone.
# It may have an attribute `choices`: about how many tokens of an answer are not forced.
Grammar = Callable[[tuple[int, ...]], Array]


class Constraint:
    """The grammar, for texts whose answer begins at `start`. The prompt is not bound by it."""

    def __init__(self, grammar: Grammar, start: int) -> None:
        self._grammar, self._start = grammar, start
        self.choices: int | None = getattr(grammar, "choices", None)
        self._answer: tuple[int, ...] = ()  # as far as it is settled
        self._masks: dict[tuple[int, ...], Array] = {}  # by the guesses after that, so a long answer costs no more

    def settle(self, tokens: Sequence[int]) -> None:
        """These tokens have joined the answer. Every text that is asked about from now on agrees with it."""
        new = tuple(tokens)
        self._answer += new
        self._masks = {key[len(new) :]: mask for key, mask in self._masks.items() if key[: len(new)] == new}

    def allowed(self, text: Sequence[int]) -> Array:
        settled = self._start + len(self._answer)
        if len(text) < settled:
            return self._grammar(tuple(text[self._start :]))
        guesses = tuple(text[settled:])
        if guesses not in self._masks:
            self._masks[guesses] = self._grammar(self._answer + guesses)
        return self._masks[guesses]

    def permits(self, text: Sequence[int], token: int) -> bool:
        return bool(self.allowed(text)[token : token + 1].any())

    def masked(self, logits: Array, text: Sequence[int]) -> Array:
        """A row that nothing may follow is left as it is: no accepted path leads to it."""
        if len(text) < self._start:
            return logits
        allowed = self.allowed(text)[: len(logits)]
        if not allowed.any():
            return logits
        return np.where(np.pad(allowed, (0, len(logits) - len(allowed))), logits, -np.inf)


HOTTEST = 1e30  # a higher temperature chooses no differently, and could overflow


def softmax(logits: Array) -> Array:
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


@dataclass(frozen=True)
class Sampling:
    """Repetition penalty, temperature, top-k, then top-p. Temperature 0 is greedy; the other defaults do nothing.

    A generation under a grammar adds its `constraint`, which is applied with the penalty. One that has no
    verifier adds the `noise` with which every model chooses.
    """

    temperature: float = 0.0
    top_k: int = 0
    top_p: float = 1.0
    repetition_penalty: float = 1.0
    constraint: Constraint | None = field(default=None, compare=False, repr=False)
    noise: Noise | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        check_number("temperature", self.temperature, 0)
        check_count("top_k", self.top_k, least=0)
        check_number("top_p", self.top_p, 0, 1, above=True)
        check_number("repetition_penalty", self.repetition_penalty, 0.01, 100)

    @property
    def greedy(self) -> bool:
        return self.temperature == 0 or self.top_k == 1

    def penalised(self, logits: Array, text: Sequence[int]) -> Array:
        """One row of logits, with each token of `text` made less likely, once however often it occurs."""
        if self.repetition_penalty == 1:
            return logits
        seen, logits = np.unique(text), logits.copy()
        seen = seen[seen < len(logits)]
        logits[seen] *= np.where(logits[seen] < 0, self.repetition_penalty, 1 / self.repetition_penalty)
        return logits

    def masked(self, logits: Array, text: Sequence[int]) -> Array:
        """One row of logits, with -inf for each token that may not follow `text`."""
        return self.constraint.masked(logits, text) if self.constraint else logits

    def adjusted(self, logits: Array, text: Sequence[int]) -> Array:
        """All that the text does to the row after it. The target's rows and the draft's go through this alike."""
        return self.masked(self.penalised(logits, text), text)

    def permits(self, text: Sequence[int], token: int) -> bool:
        return self.constraint is None or self.constraint.permits(text, token)

    def probabilities(self, logits: Array) -> Array:
        """The distribution that one row of logits stands for under these settings, once `adjusted`."""
        if not self.greedy:
            return softmax(self._scaled(self._truncated(logits)))
        p = np.zeros(len(logits))
        p[logits.argmax()] = 1
        return p

    def scores(self, logits: Array, position: int) -> Array:
        """One `adjusted` row, whose largest entry is the token for this position. Without noise it is the row itself.

        The scores are in the units of logits, so a draft's lead means as much as it does in greedy decoding.
        """
        if self.noise is None or self.greedy:
            return logits
        return self._truncated(logits) + min(self.temperature, HOTTEST) * self.noise.at(position, len(logits))

    def _scaled(self, logits: Array) -> Array:
        with np.errstate(over="ignore"):  # a tiny temperature sends the losers to -inf, as it should
            return logits / self.temperature

    def _truncated(self, logits: Array) -> Array:
        """The row less its largest entry, with -inf for each token that top-k or top-p leaves out."""
        logits = logits.astype(np.float64) - logits.max()
        if self.top_k == 0 and self.top_p == 1:
            return logits
        if 0 < self.top_k < len(logits):  # sort only the contenders
            kept = np.flatnonzero(logits >= np.partition(logits, -self.top_k)[-self.top_k])
            kept = kept[np.argsort(-logits[kept], kind="stable")][: self.top_k]
            p = softmax(self._scaled(logits[kept]))
        else:
            p = softmax(self._scaled(logits))
            kept = np.flatnonzero(p >= (1 - self.top_p) / len(p) / 2)  # the rest hold under 1 - top_p in all
            kept = kept[np.argsort(-logits[kept], kind="stable")]
            p = p[kept]
        kept = kept[: int(np.searchsorted(p.cumsum(), self.top_p - 1e-12)) + 1]
        truncated = np.full(len(logits), -np.inf)
        truncated[kept] = logits[kept]
        return truncated


GREEDY = Sampling()


class Dice(Protocol):
    """Every random choice of rejection sampling goes through these two calls, so that `exact` can enumerate them."""

    def pick(self, weights: Array) -> int: ...

    def flip(self, chance: float) -> bool: ...


class SeededDice:
    def __init__(self, seed: int | None = None) -> None:
        if seed is not None:
            check_count("seed", seed, least=0)
        self._rng = np.random.default_rng(seed)

    def pick(self, weights: Array) -> int:
        cumulative = weights.cumsum()
        return int(np.searchsorted(cumulative, self._rng.random() * cumulative[-1], side="right"))

    def flip(self, chance: float) -> bool:
        return bool(self._rng.random() < chance)
