"""The decoding loop. Without drafters it is plain decoding."""

from collections.abc import Collection, Iterator, Sequence
from time import perf_counter

from ..errors import DraftlabError, check_count
from .drafters import Drafter, Guess
from .lookahead import Lookahead, Static
from .model import Model, logits_after
from .sampling import GREEDY, Dice, Sampling, SeededDice
from .trace import Round, Token, Trace
from .verify import Verifier, verify_tokens


def check_room(prompt_tokens: int, max_new_tokens: int, context: int, whose: str = "target") -> None:
    check_count("max_new_tokens", max_new_tokens)
    if prompt_tokens == 0:
        raise DraftlabError("prompt is empty; it must have at least 1 token.")
    if prompt_tokens + max_new_tokens > context:
        raise DraftlabError(
            f"The prompt ({prompt_tokens} tokens) plus max_new_tokens ({max_new_tokens}) exceeds the {whose}'s "
            f"context of {context} tokens. Shorten the prompt or lower max_new_tokens."
        )


def decode(
    target: Model,
    prompt: Sequence[int],
    max_new_tokens: int,
    *,
    drafters: Sequence[Drafter] = (),
    lookahead: Lookahead | None = None,
    sampling: Sampling = GREEDY,
    verify: Verifier = verify_tokens,
    stop_tokens: Collection[int] = (),
    seed: int | None = None,
    dice: Dice | None = None,
    trace: Trace | None = None,
) -> Iterator[Token]:
    """Yield new tokens as they are settled, up to the budget or a stop token (which is yielded too).

    Caches start empty, so abandoning one generation half-way does no harm to the next.
    """
    check_room(len(prompt), max_new_tokens, target.context)
    lookahead, dice, trace = lookahead or Static(), dice or SeededDice(seed), trace or Trace()
    text = [int(token) for token in prompt]
    end = len(text) + max_new_tokens

    began = perf_counter()
    target.rewind(0)
    logits = target.feed(text, min(lookahead.rows_wanted, len(text)))
    read = perf_counter()
    for drafter in drafters:
        drafter.start(logits.shape[1], sampling, dice)
    lookahead.start(drafters, list(text), logits, max_new_tokens)
    ready = perf_counter()
    _, settled = _settle([], *verify([], logits[-1:], sampling, dice), stop_tokens)
    trace.prefill = Round(len(text), [], settled, ready - read, read - began, perf_counter() - began)

    while True:
        yield from settled
        text += [token.id for token in settled]
        if len(text) == end or text[-1] in stop_tokens:
            return
        began = perf_counter()
        guesses = lookahead.propose(text, room=end - len(text) - 1)  # the target adds one token of its own
        drafted = perf_counter()
        # The cache drops last round's rejected guesses, then takes the newest token and this round's guesses.
        ahead = [guess.token for guess in guesses] + text[-1:] * lookahead.padding(guesses)
        logits = logits_after(target, text + ahead, rows=len(ahead) + 1)[: len(guesses) + 1]
        checked = perf_counter()
        accepted, following = verify(guesses, logits, sampling, dice)
        lookahead.learn(guesses, accepted, following)
        judged, settled = _settle(guesses, accepted, following, stop_tokens)
        trace.rounds.append(
            Round(len(text), judged, settled, drafted - began, checked - drafted, perf_counter() - began)
        )


def _settle(
    guesses: Sequence[Guess], accepted: int, following: int, stop_tokens: Collection[int]
) -> tuple[list[Token], list[Token]]:
    """Label a round's guesses, and list the tokens that join the output."""
    judged = [Token(g.token, "accepted" if i < accepted else "rejected", g.source) for i, g in enumerate(guesses)]
    kind = "plain" if not guesses else "bonus" if accepted == len(guesses) else "corrected"
    settled = [*judged[:accepted], Token(following, kind, "target")]
    stop = next((i for i, token in enumerate(settled) if token.id in stop_tokens), len(settled))
    return judged, settled[: stop + 1]
