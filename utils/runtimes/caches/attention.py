"""The open cache's attention, as OpenVINO operations. `slots.py` has the arrays that each kind reads.

In both kinds `q` is (1, groups, rows, width), with a row for each token of each head that shares a key head.
"""

from typing import Any

import numpy as np
import openvino as ov
from openvino import opset13 as op

BLOCK = 64  # positions whose terms are added up together


def ints(*values: int) -> Any:
    return np.array(values, np.int64)


def as_type(kind: ov.Type, value: Any) -> Any:
    return value if value.get_element_type() == kind else op.convert(value, kind)


def _product(left: Any, right: Any) -> Any:
    return op.matmul(left, right, False, False)


class QuickAttention:
    """The fewest operations. The last bits of a token's result depend on which tokens share its pass."""

    def __init__(self, kind: ov.Type) -> None:
        self._kind = kind
        mask = op.parameter([1, 1, -1, -1], np.float32)
        self._bias = as_type(kind, mask)
        self._sizes = op.parameter([2], np.int32, name="sizes")
        self.parameters = [mask, self._sizes]

    def layer(self, q: Any, k: Any, v: Any, groups: int, width: int) -> Any:
        keys = op.parameter([1, groups, width, -1], self._kind)
        values = op.parameter([1, groups, -1, width], self._kind)
        self.parameters += [keys, values]
        scores = op.concat([_product(q, keys), op.matmul(q, k, False, True)], 3)
        weights = op.softmax(op.add(scores, self._bias), 3)
        old, new = op.variadic_split(weights, np.int64(3), self._sizes).outputs()
        return op.add(_product(old, values), _product(new, v))


class OrderedAttention:
    """Every sum has one order, so a token's result has the same bits however the text is cut into passes.

    An f32 MatMul adds a few hundred terms first to last, and a masked term, being zero, changes nothing. So the terms
    of each block of positions are added by one MatMul, and then the blocks' sums are added in turn. Full blocks are
    read where they lie. The rest of the cache is joined to the pass's tokens, as the tail.

    Softmax adds in vector lanes, whose order depends on the slots. Instead the values have a column of ones, so
    that the same MatMul adds up the weights.
    """

    def __init__(self) -> None:
        self._full_bias = op.parameter([-1, 1, -1, BLOCK], np.float32)
        self._tail_bias = op.parameter([1, 1, -1, -1], np.float32)
        self._members = op.parameter([-1, 1, 1, -1], np.float32)  # for each block of the tail, 1 at its slots
        self.parameters = [self._full_bias, self._tail_bias, self._members]

    def layer(self, q: Any, k: Any, v: Any, groups: int, width: int) -> Any:
        full_keys = op.parameter([-1, groups, width, BLOCK], np.float32)
        full_values = op.parameter([-1, groups, BLOCK, width + 1], np.float32)
        last_keys = op.parameter([1, groups, width, -1], np.float32)
        last_values = op.parameter([1, groups, -1, width + 1], np.float32)
        self.parameters += [full_keys, full_values, last_keys, last_values]
        with_ones = op.pad(v, ints(0, 0, 0, 0), ints(0, 0, 0, 1), "constant", np.float32(1))
        tail_keys = op.concat([last_keys, op.transpose(k, ints(0, 1, 3, 2))], 3)
        tail_values = op.concat([last_values, with_ones], 2)

        full = op.add(_product(q, full_keys), self._full_bias)
        tail = op.add(_product(q, tail_keys), self._tail_bias)
        top = op.reduce_max(op.concat([op.reduce_max(full, ints(0), True), tail], 3), ints(3), True)
        full = op.exp(op.subtract(full, top))
        tail = op.multiply(op.exp(op.subtract(tail, top)), self._members)
        by_block = op.concat([_product(full, full_values), _product(tail, tail_values)], 0)
        sums = op.reduce_sum(by_block, ints(0), True)
        mixed, total = op.variadic_split(sums, np.int64(3), ints(width, 1)).outputs()
        return op.divide(mixed, total)
