"""What speculation should gain, found by replaying a recorded generation and pricing its rounds."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from .drafters import Drafter
from .lookahead import Lookahead
from .loop import decode
from .model import Costs, Guess, Model, Trace, logits_after
from .sampling import softmax
from .toys import ToyModel


@dataclass(frozen=True)
class Recording:
    """Along one greedy answer: whether the draft would have guessed each token, and how sure it was."""

    hits: Sequence[bool]
    confidence: Sequence[float]


def record(draft: Model, prompt: Sequence[int], answer: Sequence[int]) -> Recording:
    """One pass of the draft over the target's greedy answer."""
    logits = logits_after(draft, [*prompt, *answer[:-1]], rows=len(answer))
    return Recording((logits.argmax(axis=1) == list(answer)).tolist(), softmax(logits).max(axis=1).tolist())


class _Playback(Drafter):
    source = "draft"

    def __init__(self, recording: Recording) -> None:
        self.recording = recording

    def guess(self, text: list[int]) -> Guess:
        position = len(text) - 1
        return Guess(0 if self.recording.hits[position] else 1, self.source, self.recording.confidence[position])


def replay(recording: Recording, lookahead: Lookahead) -> Trace:
    """The rounds that `lookahead` would have run: the real loop, with a target that always says token 0.

    Past a wrong guess, the real draft would be continuing its own mistake, so its confidence there is approximate.
    """
    trace, target = Trace(), ToyModel(lambda text: [1, 0])
    list(decode(target, [0], len(recording.hits), drafters=[_Playback(recording)], lookahead=lookahead, trace=trace))
    return trace


def priced_speedup(trace: Trace, costs: Costs) -> float:
    """Over plain decoding, if the rounds of a draft model's `trace` cost what `costs` says."""
    target, draft, behind = [], [], 1
    for r in trace.rounds:
        target.append(len(r.guesses) + 1)
        draft += [behind, *[1] * len(r.guesses)][: len(r.guesses)]
        behind = 2 if r.accepted == len(r.guesses) else 1  # the draft has not read its own last guess
    seconds = sum(map(costs.target_pass, target)) + costs.change * sum(a != b for a, b in pairwise(target))
    seconds += sum(map(costs.draft_pass, draft)) + costs.draft_change * sum(a != b for a, b in pairwise(draft))
    return sum(len(r.settled) for r in trace.rounds) * costs.target_pass(1) / seconds
