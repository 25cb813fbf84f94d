"""Recorded answers of the default pair, and machines on which to price their rounds. No model is needed.

`python -m tools.record_answers` makes the recordings.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np

from .decoding import Costs, Drafter, Guess, Lookahead, Round, Trace, decode
from .decoding.model import shared_prefix
from .decoding.theory import Recording
from .decoding.toys import ToyModel
from .errors import DraftlabError
from .runtimes.profile.profile import Profile

ANSWERS = Path(__file__).with_name("replays.json")
STAMP = {"format": "draftlab-replays", "format_version": 1}
# The H100 SXM's data sheet: bytes a second, and 16-bit operations a second without sparsity.
BANDWIDTH, ARITHMETIC = 3.35e12, 989e12
WEIGHTS = {"target": 1.71e9, "draft": 135e6}


@dataclass(frozen=True)
class Answer(Recording):
    """A greedy answer of the target's. `ranks` says where each token stood in the draft's order, from 0."""

    kind: str
    prompt: str
    prompt_ids: list[int] = field(repr=False)
    token_ids: list[int] = field(repr=False)
    pieces: list[str] = field(repr=False)
    ranks: list[int] = field(repr=False)


@cache
def _load() -> list[Answer]:
    stored = json.loads(ANSWERS.read_text("utf-8"))["answers"]
    return [Answer(hits=[rank == 0 for rank in answer["ranks"]], **answer) for answer in stored]


def recorded_answers(*kinds: str) -> list[Answer]:
    """Those of these kinds: "code", "story" or "edit". The kinds take turns in the list."""
    known = list(dict.fromkeys(answer.kind for answer in _load()))
    if unknown := [kind for kind in kinds if kind not in known]:
        raise DraftlabError(f"No answers of the kind {unknown[0]!r} are recorded. Choose from {', '.join(known)}.")
    return [answer for answer in _load() if answer.kind in (kinds or known)]


def machines(profile: Profile | None = None) -> dict[str, Costs]:
    """Two measured CPUs, a GPU that is only worked out from its data sheet, and the machine of `profile`."""

    def on_gpu(weights: float) -> list[float]:  # the slower of reading 16-bit weights and multiplying by them
        return [max(2 * weights / BANDWIDTH, 2 * weights * n / ARITHMETIC) for n in range(1, 513)]

    shipped = Profile.shipped()
    found = {"steep CPU": shipped["zen3"].costs, "flat CPU": shipped["zen5"].costs}
    found["GPU (a model)"] = Costs(on_gpu(WEIGHTS["target"]), on_gpu(WEIGHTS["draft"]))
    return found | ({"yours": profile.costs} if profile else {})


class _RecordedDraft(Drafter):
    """Past a wrong guess it follows the answer, where a real draft would follow its mistake."""

    source = "draft"

    def __init__(self, answer: Answer, whole: list[int], wrong: int) -> None:
        self._answer, self._whole, self._wrong = answer, whole, wrong
        self._seen = whole[: len(answer.prompt_ids)]
        self.passes: list[int] = []  # the tokens in each step

    def step(self, costs: Costs) -> float:
        return costs.draft_pass()

    def guess(self, text: list[int]) -> Guess | None:
        if (place := len(text) - len(self._answer.prompt_ids)) >= len(self._answer.hits):
            return None
        self.passes.append(max(len(text) - shared_prefix(self._seen, text), 1))
        self._seen = list(text)
        token = self._whole[len(text)] if self._answer.hits[place] else self._wrong
        return Guess(token, self.source, self._answer.confidence[place])


@dataclass(frozen=True)
class Replay:
    rounds: list[Round]
    draft_passes: list[int]

    @property
    def tokens_a_round(self) -> float:
        return Trace(rounds=self.rounds).block_efficiency

    def speedup(self, costs: Costs) -> float:
        """Decode speed over plain decoding's, if every pass took the time that `costs` gives it."""
        widths = [r.width for r in self.rounds]
        seconds = sum(map(costs.target_pass, widths)) + costs.change * sum(a != b for a, b in pairwise(widths))
        seconds += sum(map(costs.draft_pass, self.draft_passes))
        return sum(len(r.settled) for r in self.rounds) * costs.target_pass(1) / seconds


def _replay_one(answer: Answer, lookahead: Lookahead, drafters: Sequence[Drafter]) -> Replay:
    used, renumbered = np.unique([*answer.prompt_ids, *answer.token_ids], return_inverse=True)  # a small vocabulary
    whole, wrong, trace = renumbered.tolist(), len(used), Trace()
    certain, draft = np.eye(wrong + 1), _RecordedDraft(answer, whole, wrong)
    target = ToyModel(lambda text: certain[whole[min(len(text), len(whole) - 1)]])
    prompt, budget = whole[: len(answer.prompt_ids)], len(answer.token_ids)
    list(decode(target, prompt, budget, drafters=[*drafters, draft], lookahead=lookahead, trace=trace))
    return Replay(trace.rounds, draft.passes)


def replay_answers(answers: Sequence[Answer], lookahead: Lookahead, drafters: Sequence[Drafter] = ()) -> Replay:
    """The rounds in which the real loop writes these answers. The recorded draft comes after any `drafters`."""
    each = [_replay_one(answer, lookahead, drafters) for answer in answers]
    return Replay([r for one in each for r in one.rounds], [n for one in each for n in one.draft_passes])
