"""What the next target pass costs, given the last one.

OpenVINO prepares every layer again whenever the number of tokens in a pass changes. That can cost as much as two
more tokens, so a short round is often cheaper padded to the last one's width, with the extra logits thrown away.
"""

from .costs import Costs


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
