"""One round, and the loop over it. Without drafters it is plain decoding."""

from collections.abc import Collection, Iterator, Sequence

from .drafters import Drafter
from .generation import Generation
from .lookahead import Lookahead
from .model import Model, Round, Token, Trace
from .sampling import GREEDY, Dice, Grammar, Sampling
from .verify import Verifier, verify_tokens


def speculate(generation: Generation) -> Round:
    """One round: at least one new token, for one pass of the target."""
    proposal = generation.propose()
    logits = generation.check(proposal)  # (1 + guesses, vocabulary)
    path, following = generation.verify(proposal, logits)
    return generation.settle(proposal, path, following)


def decode(
    target: Model,
    prompt: Sequence[int],
    max_new_tokens: int,
    *,
    drafters: Sequence[Drafter] = (),
    lookahead: Lookahead | None = None,
    sampling: Sampling = GREEDY,
    verify: Verifier | None = verify_tokens,
    stop_tokens: Collection[int] = (),
    seed: int | None = None,
    dice: Dice | None = None,
    trace: Trace | None = None,
    grammar: Grammar | None = None,
) -> Iterator[Token]:
    """Yield new tokens as they are settled, up to the budget or a stop token (which is yielded too).

    The caches are the caller's. Each model reads only what its cache lacks, and `rewind(0)` makes it start afresh.
    With a `grammar`, the text is what the target alone would write if it could choose only what that allows.
    With `verify=None`, all models sample with the same noise, and a seed gives one text whatever is guessed.
    """
    generation = Generation(
        target, prompt, max_new_tokens, drafters, lookahead, sampling, verify, stop_tokens, seed, dice, trace, grammar
    )
    yield from generation.prefill().settled
    while not generation.finished:
        yield from speculate(generation).settled
