"""What `Auto` weighs in a round: a tree of guesses, each one's chance, and the price of the pass that checks them.

OpenVINO prepares every layer again whenever the number of tokens in a pass changes. That can cost as much as two
more tokens, so a short round is often cheaper padded to the last one's width, with the extra logits thrown away.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .drafters import Branch, Drafter
from .model import FORCED, Array, Costs, Guess, Proposal

# For each kind of guess: the edges between its classes, then each class's chance before any evidence. Suffix
# guesses are classed by the length of the match, the others by confidence. The starting chances are rounded
# from SmolLM2 on a dozen prompts that are not the benchmark's.
CLASSES = {
    "draft": ((0.2, 0.35, 0.5, 0.7, 0.9), (0.17, 0.3, 0.45, 0.65, 0.87, 0.97)),
    "suffix": ((2, 3, 4, 6, 10), (0.2, 0.45, 0.6, 0.7, 0.75, 0.85)),
    "agreed": ((0.5,), (0.45, 0.95)),  # the draft and a suffix match name the same token
    "doubted": ((2, 4, 10), (0.02, 0.04, 0.1, 0.3)),  # a suffix match that the draft did not confirm
    "rival": ((0.05, 0.1, 0.2), (0.02, 0.07, 0.16, 0.27)),  # the draft's second or third choice
    FORCED: ((), (1.0,)),
}
PRIOR_WEIGHT = 8.0  # a class's starting chance counts as this many guesses
TRUST_WEIGHT = 4.0  # and "this source is an ordinary one" as this many hits
MEMORY = 0.97  # each new outcome shrinks the old ones by this factor, so that a change of subject shows


class Odds:
    """One source's record. A class with little evidence leans on how the source as a whole is doing."""

    def __init__(self, source: str) -> None:
        edges, prior = CLASSES.get(source, CLASSES["draft"])
        self._by_match, self._edges, self._prior = source in ("suffix", "doubted"), edges, np.array(prior)
        self._hits, self._trials = np.zeros(len(prior)), np.zeros(len(prior))
        self.chances: Array = self._prior
        self.trust = 1.0  # hits so far, over the hits that the starting chances predicted

    def _class(self, guess: Guess) -> int:
        return bisect_right(self._edges, guess.match if self._by_match else guess.confidence)

    def chance(self, guess: Guess) -> float:
        return float(self.chances[self._class(guess)])

    @property
    def shares(self) -> Array:
        """How often a guess falls in each class."""
        counts = self._trials + 1
        return counts / counts.sum()

    def count(self, guess: Guess, hit: bool) -> None:
        self._hits *= MEMORY
        self._trials *= MEMORY
        self._hits[self._class(guess)] += hit
        self._trials[self._class(guess)] += 1
        self.trust = float((self._hits.sum() + TRUST_WEIGHT) / (self._trials @ self._prior + TRUST_WEIGHT))
        # Distrust shrinks the chance of a hit and trust the chance of a miss, so neither leaves 0 to 1.
        expected = self._prior * self.trust if self.trust < 1 else 1 - (1 - self._prior) / self.trust
        self.chances = (self._hits + PRIOR_WEIGHT * expected) / (self._trials + PRIOR_WEIGHT)


@dataclass(eq=False)
class Node:
    guess: Guess
    parent: "Node | None" = None
    branch: Branch = ()  # the tokens from the end of the text down to this one
    chance: float = 1.0  # of being accepted, if its parent is
    reach: float = 1.0  # of being accepted, with all above it
    children: dict[int, "Node"] = field(default_factory=dict)  # by token
    asked: list[Drafter] = field(default_factory=list)  # about what follows it
    bets: list[tuple[str, Guess]] = field(default_factory=list)  # the records that its outcome goes into

    @property
    def leaves_no_choice(self) -> bool:
        return any(child.guess.source == FORCED for child in self.children.values())


class Candidates:
    """Without `branching`, only the likeliest guess at each place is offered, which makes a chain."""

    def __init__(self, odds: dict[str, Odds], branching: bool) -> None:
        self.odds, self.branching = odds, branching
        self.root = Node(Guess(-1, "text"))
        self._ranked: list[Node] | None = None  # until the next guess is added

    def _bet(self, parent: Node, guess: Guess, kind: str) -> Node:
        guess = replace(guess, p_draft=None)  # guesses are picked by their value, so none may count as a sample
        node = parent.children.setdefault(guess.token, Node(guess, parent, (*parent.branch, guess.token), 0.0))
        node.bets.append((kind, guess))
        self._ranked = None
        node.chance = max(node.chance, self.odds[kind].chance(guess))
        return node

    def add_free(self, parent: Node, guesses: Sequence[Guess]) -> None:
        for guess in guesses:
            self._bet(parent, guess, guess.source)

    def add_paid(self, parent: Node, guesses: Sequence[Guess]) -> None:
        """A model's opinion, best guess first. It also confirms or casts doubt on the guesses already there."""
        for token, node in parent.children.items() if guesses else ():
            node.chance = 0.0
            agreed = token == guesses[0].token
            self._bet(parent, guesses[0] if agreed else node.guess, "agreed" if agreed else "doubted")
        for rank, guess in enumerate(guesses):
            self._bet(parent, guess, "rival" if rank else guess.source)

    def _offered(self, node: Node) -> Iterator[Node]:
        children, left = sorted(node.children.values(), key=lambda child: -child.chance), 1.0
        for child in children if self.branching else children[:1]:
            chance = min(child.chance, left)  # rivals share what the likelier guesses leave
            child.reach, left = node.reach * chance, left - chance
            yield child
            yield from self._offered(child)

    def ranked(self) -> list[Node]:
        """Likeliest first. No guess is likelier than its parent, so the first n always form a tree."""
        if self._ranked is None:
            self._ranked = sorted(self._offered(self.root), key=lambda node: -node.reach)
        return self._ranked

    def score(self, truth: Sequence[int]) -> None:
        """Learn from every guess at a place whose true token is now known, sent to the target or not."""
        node: Node | None = self.root
        for token in truth:
            if node is None:
                break
            for child in node.children.values():
                for kind, guess in child.bets:
                    self.odds[kind].count(guess, guess.token == token)
            node = node.children.get(token)


def as_proposal(nodes: list[Node]) -> Proposal:
    return Proposal([node.guess for node in nodes], [nodes.index(n.parent) if n.parent in nodes else -1 for n in nodes])


class Width:
    def __init__(self, costs: Costs) -> None:
        self.costs = costs
        self.last = 0  # none yet: the first round pays for a change whatever it does
        self._wasted = 0.0

    def _waste(self, n: int) -> float:
        return self.costs.target_pass(self.last) - self.costs.target_pass(n)

    def choose(self, n: int, most: int) -> int:
        """The width at which to check n tokens. Padding stops before it has wasted as much as a change costs."""
        pad = n < self.last <= most and self._wasted + self._waste(n) < self.costs.change
        return self.last if pad else n

    def price(self, n: int, most: int) -> float:
        """Seconds for the pass that checks n tokens."""
        width = self.choose(n, most)
        return self.costs.target_pass(width) + self.costs.change * (width != self.last)

    def use(self, n: int, most: int) -> float:
        """Note a round of n tokens, and return what its pass costs."""
        width, seconds = self.choose(n, most), self.price(n, most)
        self._wasted = self._wasted + self._waste(n) if width > n else 0.0
        self.last = width
        return seconds
