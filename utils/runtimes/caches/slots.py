"""The open cache's keys and values, laid out for each kind of attention in `attention.py`."""

from abc import ABC, abstractmethod

import numpy as np
import openvino as ov

from ...decoding.model import Array
from .attention import BLOCK
from .opening import Opened
from .pages import resized

HIDDEN = np.float32(-1e30)
GROWTH = 48  # slots. Quick attention reads the spare ones too, and growing copies the cache


class Slots(ABC):
    """Each layer's keys are (blocks, groups, width, slots), and its values (blocks, groups, slots, width)."""

    step: int  # the capacity is a multiple of this
    keys: list[Array]
    values: list[Array]

    def __init__(self, opened: Opened) -> None:
        self._share = opened.share
        self._width = opened.width

    @abstractmethod
    def resize(self, live: int, capacity: int) -> None:
        """One array at a time, so that the cache is never held twice."""

    @abstractmethod
    def masks(self, cached: Array, fresh: Array, length: int, positions: Array) -> list[Array]:
        """The inputs that say which of the `cached` slots each token sees, and which of the pass's `fresh` tokens.

        The first `length` slots hold the text. `positions` are those of every later slot, and then of the pass.
        """

    @abstractmethod
    def span(self, length: int, used: int, width: int) -> tuple[int, ...]:
        """The part of the arrays that a pass of `width` tokens reads, when `used` slots hold the text and branches."""

    @abstractmethod
    def inputs(self, span: tuple[int, ...]) -> list[Array]:
        """Each layer's inputs."""

    def is_shared(self, span: tuple[int, ...]) -> bool:
        """Whether those inputs are the arrays themselves, and so follow what is written later."""
        return True

    def write(self, slot: int, fresh: Array) -> None:
        """`fresh` is each layer's keys and then its values, as (2 * layers, groups, tokens, width)."""
        fresh = fresh.view(self.keys[0].dtype)
        size = self.keys[0].shape[3]
        while fresh.shape[2]:
            block, start = divmod(slot, size)
            part = fresh[:, :, : size - start]
            count = part.shape[2]
            for layer, (keys, values) in enumerate(zip(self.keys, self.values, strict=True)):
                keys[block, :, :, start : start + count] = part[2 * layer].swapaxes(1, 2)
                values[block, :, start : start + count, : self._width] = part[2 * layer + 1]
                values[block, :, start : start + count, self._width :] = 1  # if there is a column of ones
            fresh = fresh[:, :, count:]
            slot += count

    def move(self, source: int, target: int) -> None:
        size = self.keys[0].shape[3]
        from_block, from_slot = divmod(source, size)
        to_block, to_slot = divmod(target, size)
        for keys, values in zip(self.keys, self.values, strict=True):
            keys[to_block, :, :, to_slot] = keys[from_block, :, :, from_slot]
            values[to_block, :, to_slot] = values[from_block, :, from_slot]

    def _bias(self, visible: Array) -> Array:
        return np.tile(np.where(visible, np.float32(0), HIDDEN), (self._share, 1))


class QuickSlots(Slots):
    """One block, which grows."""

    def __init__(self, opened: Opened, kind: ov.Type) -> None:
        super().__init__(opened)
        self.step = GROWTH
        bits = np.uint16 if kind == ov.Type.bf16 else np.float32  # numpy has no bf16, but it only copies them
        self.keys = [np.zeros((1, opened.groups, opened.width, 0), bits)] * opened.layers
        self.values = [np.zeros((1, opened.groups, 0, opened.width), bits)] * opened.layers

    def resize(self, live: int, capacity: int) -> None:
        for layer in range(len(self.keys)):
            self.keys[layer] = resized(self.keys[layer], 3, live, capacity)
            self.values[layer] = resized(self.values[layer], 2, live, capacity)

    def masks(self, cached: Array, fresh: Array, length: int, positions: Array) -> list[Array]:
        capacity = self.keys[0].shape[3]
        visible = _joined(cached, capacity, fresh)
        return [self._bias(visible)[None, None], np.array([capacity, len(fresh)], np.int32)]

    def span(self, length: int, used: int, width: int) -> tuple[int, ...]:
        return ()

    def inputs(self, span: tuple[int, ...]) -> list[Array]:
        return [array for layer in zip(self.keys, self.values, strict=True) for array in layer]


class OrderedSlots(Slots):
    """Blocks of one size. The values have a last column of ones."""

    step = BLOCK

    def __init__(self, opened: Opened) -> None:
        super().__init__(opened)
        self.keys = [np.zeros((0, opened.groups, opened.width, BLOCK), np.float32)] * opened.layers
        self.values = [np.zeros((0, opened.groups, BLOCK, opened.width + 1), np.float32)] * opened.layers

    def resize(self, live: int, capacity: int) -> None:
        kept = -(-live // BLOCK)
        for layer in range(len(self.keys)):
            self.keys[layer] = resized(self.keys[layer], 0, kept, capacity // BLOCK)
            self.values[layer] = resized(self.values[layer], 0, kept, capacity // BLOCK)

    def masks(self, cached: Array, fresh: Array, length: int, positions: Array) -> list[Array]:
        width, used = cached.shape
        full, last = self.span(length, used, width)
        edge = full * BLOCK
        in_full = cached[:, :edge] if full else np.zeros((width, BLOCK), bool)
        full_bias = self._bias(in_full).reshape(width * self._share, -1, BLOCK).swapaxes(0, 1)
        tail_bias = self._bias(_joined(cached[:, edge:], (last - full) * BLOCK, fresh))
        # A branch's slot can lie in a later block than its position, and the position is what sets the order.
        blocks = np.maximum(positions // BLOCK - full, 0)
        owners = np.zeros(tail_bias.shape[1], np.int64)
        owners[length - edge : used - edge] = blocks[:-width]
        owners[-width:] = blocks[-width:]
        members = np.equal.outer(np.union1d(owners, 0), owners).astype(np.float32)
        return [np.ascontiguousarray(full_bias)[:, None], tail_bias[None, None], members[:, None, None]]

    def span(self, length: int, used: int, width: int) -> tuple[int, ...]:
        """How many blocks are full, and the block before which the tail ends.

        A short pass reads the open block even while it is empty, since a change of shape costs more.
        """
        return length // BLOCK, -(-(used + (width < BLOCK)) // BLOCK)

    def inputs(self, span: tuple[int, ...]) -> list[Array]:
        full, last = span
        count = max(full, 1)  # with no block full, one is given and hidden
        arrays = []
        for keys, values in zip(self.keys, self.values, strict=True):
            arrays += [keys[:count], values[:count], _as_one(keys[full:last], 3), _as_one(values[full:last], 2)]
        return arrays

    def is_shared(self, span: tuple[int, ...]) -> bool:
        full, last = span
        return last - full < 2


def _as_one(blocks: Array, axis: int) -> Array:
    """Join blocks along their slots. Open branches can spill into a second block, and only then is it a copy."""
    if len(blocks) == 1:
        return blocks
    shape = [1, *blocks.shape[1:]]
    shape[axis] *= len(blocks)
    return np.ascontiguousarray(np.moveaxis(blocks, 0, axis - 1)).reshape(shape)


def _joined(cached: Array, size: int, fresh: Array) -> Array:
    """`cached`, filled out to `size` slots with hidden ones, and then `fresh`."""
    visible = np.zeros((len(fresh), size + len(fresh)), bool)
    visible[:, : cached.shape[1]] = cached
    visible[:, size:] = fresh
    return visible
