"""Each exercise's cases, its answer, and the usual mistakes with a hint for each."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np


class Exercise(NamedTuple):
    section: str  # where the notebook explains it
    cases: Sequence[tuple[Any, ...]]
    right: Callable[..., Any]
    mistakes: Mapping[str, Callable[..., Any]]


def _run(flags: Any) -> int:
    """How many are true before the first that is not."""
    return int(np.cumprod(flags).sum())


def _settled(draft_tokens: list[str], choices: list[str]) -> list[str]:
    return choices[: _run(np.equal(draft_tokens, choices[:-1])) + 1]


def _until_end(tokens: list[str], keep: int = 1) -> list[str]:
    return tokens[: tokens.index("<end>") + keep] if "<end>" in tokens else tokens


EXERCISES = {
    "settle_until_end": Exercise(
        "`settle`",
        [
            (draft_tokens.split(), choices.split())
            for draft_tokens, choices in (
                ("sat down <end> and", "sat down <end> and so"),
                ("sat on the sofa", "sat on the mat <end>"),
                ("sat down", "sat down <end>"),
                ("ran <end>", "sat down <end>"),
            )
        ],
        lambda draft_tokens, choices: _until_end(_settled(draft_tokens, choices)),
        {
            'Nothing may follow "<end>", even if it was accepted.': _settled,
            '"<end>" itself joins the text.': lambda d, c: _until_end(_settled(d, c), keep=0),
            "A rejected draft token still ends the round.": lambda draft_tokens, choices: _until_end(choices),
        },
    ),
}
