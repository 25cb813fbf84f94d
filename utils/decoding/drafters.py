"""Where guesses come from: a draft model, or an earlier place in the text."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ..errors import check_count
from .model import Array, Model, logits_after, shared_prefix
from .sampling import Dice, Sampling


@dataclass(frozen=True, eq=False)
class Guess:
    token: int
    source: str
    confidence: float = 1.0  # the probability that the draft model gave this token
    match: int = 0  # for a suffix match, its length
    p_draft: Array | None = None  # what it was sampled from; None if no chance was involved


class Drafter:
    source: str

    def start(self, vocab_size: int, sampling: Sampling, dice: Dice) -> None:
        """Begin a generation. `vocab_size` is the width of the target's logits."""
        self.vocab_size, self.sampling, self.dice = vocab_size, sampling, dice

    def read(self, prompt: list[int]) -> None:
        """Do any work that the prompt calls for now, ahead of the first guess."""

    def guess(self, text: list[int]) -> Guess | None:
        """The token after `text`, or None to propose nothing."""
        raise NotImplementedError


class ModelDrafter(Drafter):
    """A small model with a cache of its own. It catches up only when asked, in one pass."""

    source = "draft"

    def __init__(self, model: Model) -> None:
        self.model = model
        self.skipped = 0  # it reads the text from here on: less context costs acceptance, never correctness

    def start(self, vocab_size: int, sampling: Sampling, dice: Dice) -> None:
        super().start(vocab_size, sampling, dice)
        self.model.rewind(0)
        self.skipped = 0

    def read(self, prompt: list[int]) -> None:
        if self.fits(prompt):
            self._logits(prompt)

    def fits(self, text: list[int]) -> bool:
        return len(text) - self.skipped <= self.model.context

    def behind(self, text: list[int]) -> int:
        """How many tokens the next guess has to feed."""
        seen = text[self.skipped :]
        return max(len(seen) - shared_prefix(self.model.tokens, seen), 1)

    def guess(self, text: list[int]) -> Guess | None:
        if not self.fits(text):
            return None
        logits = self._logits(text)[0]
        if self.sampling.greedy:
            return self._best(logits)
        p_draft = np.pad(self.sampling.probabilities(logits), (0, self.vocab_size - len(logits)))
        token = self.dice.pick(p_draft)
        return Guess(token, self.source, float(p_draft[token]), p_draft=p_draft)

    def hindsight(self, text: list[int], rows: int) -> list[Guess]:
        """Its best guess after each of the last `rows` tokens, from the one pass that catches it up."""
        return [self._best(row) for row in self._logits(text, rows)]

    def _logits(self, text: list[int], rows: int = 1) -> Array:
        return logits_after(self.model, text[self.skipped :], rows)[:, : self.vocab_size]  # drop padding rows

    def _best(self, logits: Array) -> Guess:
        token = int(logits.argmax())
        return Guess(token, self.source, float(1 / np.exp(logits - logits[token]).sum()))


class SuffixDrafter(Drafter):
    """Find the longest earlier copy of the text's ending, and propose what followed it there."""

    source = "suffix"
    LONGEST = 24  # a longer match is no better evidence

    def __init__(self, min_match: int = 3) -> None:
        check_count("min_match", min_match)
        self.min_match = min_match

    def guess(self, text: list[int]) -> Guess | None:
        tokens = np.asarray(text)
        follow = np.arange(1, len(tokens))  # positions whose preceding `match` tokens equal the ending
        match = 0
        while match < min(self.LONGEST, len(tokens) - 1):
            longer = follow[follow > match]
            longer = longer[tokens[longer - match - 1] == tokens[-match - 1]]
            if not len(longer):
                break
            follow, match = longer, match + 1
        if match < self.min_match:
            return None
        token, _ = Counter(tokens[follow[::-1]].tolist()).most_common(1)[0]  # a tie goes to the latest
        return Guess(token, self.source, match=match)
