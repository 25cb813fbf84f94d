"""The verification rules. Each says which guesses to keep, and gives the token that follows them."""

from collections.abc import Callable, Sequence

import numpy as np

from .model import Array, Guess, Proposal
from .sampling import Dice, Sampling

Verifier = Callable[[Sequence[Guess], Array, Sampling, Dice], tuple[int, int]]


def draft_distribution(guess: Guess, size: int) -> Array:
    """A guess made without chance is a draw from a distribution with all its mass on one token."""
    if guess.p_draft is not None:
        return guess.p_draft
    p_draft = np.zeros(size)
    p_draft[guess.token] = 1
    return p_draft


def residual(p_target: Array, p_draft: Array) -> Array:
    """Where the target has mass that the draft does not supply (not normalised)."""
    return np.maximum(p_target - p_draft, 0)


def verify_greedy(guesses: Sequence[Guess], logits: Array) -> tuple[int, int]:
    best = logits.argmax(axis=1).tolist()
    kept = next((i for i, guess in enumerate(guesses) if guess.token != best[i]), len(guesses))
    return kept, best[kept]


def verify_tokens(guesses: Sequence[Guess], logits: Array, sampling: Sampling, dice: Dice) -> tuple[int, int]:
    """Token by token (Leviathan et al.; Chen et al.). `logits` has one row more than there are guesses."""
    if sampling.greedy:
        return verify_greedy(guesses, logits)
    for i, guess in enumerate(guesses):
        p_target = sampling.probabilities(logits[i])
        p_draft = draft_distribution(guess, len(p_target))
        if not dice.flip(min(1.0, p_target[guess.token] / p_draft[guess.token])):
            left = residual(p_target, p_draft)
            return i, dice.pick(left if left.any() else p_target)  # empty only through rounding
    return len(guesses), dice.pick(sampling.probabilities(logits[-1]))


def verify_block(guesses: Sequence[Guess], logits: Array, sampling: Sampling, dice: Dice) -> tuple[int, int]:
    """Block verification (Sun et al.): a later guess that the target likes can rescue a doubtful earlier one.

    `weight` is the chance that the first i guesses survive. Each prefix gets its own coin, and the longest
    prefix whose coin comes up is kept. On average it keeps at least as many as `verify_tokens`.
    """
    if sampling.greedy:
        return verify_greedy(guesses, logits)
    weight, kept = 1.0, 0
    p_target = following = sampling.probabilities(logits[0])
    for i, guess in enumerate(guesses):
        p_draft = draft_distribution(guess, len(p_target))
        left = residual(weight * p_target, p_draft)
        mass = float(left.sum())
        if mass > 0 and dice.flip(mass / (mass + (1 - weight))):
            kept, following = i, left
        weight = min(1.0, weight * p_target[guess.token] / p_draft[guess.token])
        if weight == 0:
            break
        p_target = sampling.probabilities(logits[i + 1])
    if dice.flip(weight):
        kept, following = len(guesses), p_target
    return kept, dice.pick(following)


def verify_equal(proposal: Proposal, logits: Array, sampling: Sampling, position: int) -> tuple[list[int], int]:
    """Follow the guesses that equal the target's own choices, greedy or under shared noise, from this position."""
    path: list[int] = []
    while True:
        node = path[-1] if path else -1
        token = int(sampling.scores(logits[node + 1], position + len(path)).argmax())
        right = [child for child in proposal.children(node) if proposal[child].token == token]
        if not right:
            return path, token
        path.append(right[0])


def verify_tree(proposal: Proposal, logits: Array, sampling: Sampling, dice: Dice) -> tuple[list[int], int]:
    """Walk down the tree, and return the accepted path. Row i + 1 of `logits` is what follows guess i.

    Guesses with one parent are tried in turn, each against what the rejections before it have left of `p_target`
    (as in SpecInfer). A sampled guess's `p_draft` must be what it was drawn from, given its elder siblings.
    """
    if sampling.greedy:
        return verify_equal(proposal, logits, sampling, position=0)
    path: list[int] = []
    while True:
        node = path[-1] if path else -1
        child, token = _choose(proposal, proposal.children(node), logits[node + 1], sampling, dice)
        if child is None:
            return path, token
        path.append(child)


def _choose(
    proposal: Proposal, children: list[int], logits: Array, sampling: Sampling, dice: Dice
) -> tuple[int | None, int]:
    """The next token, and the child that guessed it if one did."""
    p_target = sampling.probabilities(logits)
    for child in children:
        token, p_draft = proposal[child].token, draft_distribution(proposal[child], len(p_target))
        if dice.flip(min(1.0, p_target[token] / p_draft[token])):
            return child, token
        if (left := residual(p_target, p_draft)).any():
            p_target = left / left.sum()
    return None, dice.pick(p_target)
