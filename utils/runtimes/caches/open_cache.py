"""An OpenVINO language model whose KV cache is in numpy arrays: a rewind is free, and a pass can check a tree."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import openvino as ov

from ...decoding.model import Array, lineage
from ...devices import core
from ...errors import DraftlabError, check_count, one_line
from ...models.store import context_length, read_config
from .opening import CannotOpen, merge_layers, open_up, sliding_window, with_fixed_width
from .pages import FEW_KERNELS, release_heap, release_pages, resized
from .slots import OrderedSlots, QuickSlots
from .stateful import CHUNK, check_feed, chunk_for

GROUP, CACHE = "DYNAMIC_QUANTIZATION_GROUP_SIZE", "KV_CACHE_PRECISION"


class OpenCacheModel:
    """`taps` are layers whose outputs are kept in `hidden`, side by side, one row for each token.

    With a `least_width` above 1, short passes are padded to it and run on a second, faster copy of the model that
    takes no other width. That doubles the weights' memory, so it suits a small draft. Its layers are merged too.

    A `KV_CACHE_PRECISION` of bf16 in `properties` stores the cache, and computes attention, in that type.

    Without either, attention adds in one order, and so gives a token the same bits in whatever pass it is read.
    """

    def __init__(
        self,
        folder: Path,
        properties: Mapping[str, Any] | None = None,
        *,
        taps: Sequence[int] = (),
        least_width: int = 1,
    ) -> None:
        folder, self.least_width = Path(folder), least_width
        check_count("least_width", least_width)
        config = read_config(folder)
        self.context = context_length(folder)
        self._window = sliding_window(config)
        self._chunk = chunk_for(folder, "CPU")
        # In any precision but f32, each pass would convert the arrays.
        properties = {"INFERENCE_PRECISION_HINT": "f32", **FEW_KERNELS, **(properties or {})}
        self.group = properties.get(GROUP)  # None is OpenVINO's own choice
        self._type = ov.Type.bf16 if properties.pop(CACHE, None) in ("bf16", ov.Type.bf16) else ov.Type.f32
        self.cache_type = str(self._type.get_type_name())
        if self.cache_type == "bf16" and self._chunk == CHUNK:
            self._chunk *= 2  # its scores take half the memory, and with fewer chunks the cache is copied less often
        ordered = least_width == 1 and self.cache_type == "f32"
        try:
            opened = open_up(
                core().read_model(folder / "openvino_model.xml"), config, taps, self._type, ordered=ordered
            )
            if least_width > 1:
                merge_layers(opened.model)
            graphs = [opened.model, *([with_fixed_width(opened, least_width)] if least_width > 1 else [])]
            self._requests = [core().compile_model(graph, "CPU", properties).create_infer_request() for graph in graphs]
        except RuntimeError as error:
            raise CannotOpen(f"OpenVINO refused it ({one_line(error)})") from error
        self._slots = OrderedSlots(opened) if ordered else QuickSlots(opened, self._type)
        self._span: tuple[int, ...] | None = None  # the part of the cache that the requests read
        self._lent: list[Array] = []  # its arrays, which a request does not keep alive
        self._hidden = np.zeros((0, opened.hidden * len(taps)), np.float32)
        self.tokens: list[int] = []
        self._nodes: list[int] = []  # open branches. Node i is in the slot len(tokens) + i
        self._parents: list[int] = []
        self.inference_s = 0.0  # total time inside OpenVINO
        self.feed([0] * (2 * least_width + 1))
        self.feed([0])  # OpenVINO copies the weights in each copy's first pass, so those belong to loading
        self.rewind(0)
        release_pages(folder / "openvino_model.bin")

    @property
    def hidden(self) -> Array | None:
        return self._hidden[: len(self.tokens)] if self._hidden.shape[1] else None

    @property
    def capacity(self) -> int:
        return len(self._hidden)

    def pretend(self, length: int) -> None:
        """Hold a meaningless text of this length, without reading one. For timing."""
        self.rewind(0)
        self._reserve(length)
        for array in (*self._slots.keys, *self._slots.values):
            array.view(np.uint8).fill(60)  # memory that was never written is quicker to read than real memory
        self.tokens = [-1] * length  # no token has this id, so no text can be taken to begin with them

    def feed(self, tokens: Sequence[int], rows: int = 1) -> Array:
        check_feed(self, tokens, rows)
        self.keep([])
        kept, end = [], len(self.tokens) + len(tokens)
        size = self.least_width if 1 < self.least_width >= len(tokens) / 2 else self._chunk
        for start in range(0, len(tokens), size):
            chunk, first = tokens[start : start + size], len(self.tokens)
            wanted = range(max(end - rows - first, 0), len(chunk))
            self._reserve(first + len(chunk), min(end, first * 5 // 4))
            seen = np.tri(len(chunk), dtype=bool)
            kept.append(self._pass(chunk, seen, first + np.arange(len(chunk)), wanted))
            self.tokens += [int(token) for token in chunk]
        return kept[0] if len(kept) == 1 else np.concatenate(kept)

    def branch(self, tokens: Sequence[int], parents: Sequence[int]) -> Array:
        earlier, every = len(self._nodes), [*self._parents, *parents]
        if not tokens or len(parents) != len(tokens) or not all(-1 <= p < i for i, p in enumerate(every)):
            raise DraftlabError(f"parents must give each of the tokens an earlier node or -1; got {list(parents)}.")
        seen = np.zeros((len(tokens), len(every)), bool)
        for row in range(len(tokens)):
            seen[row, lineage(every, earlier + row)] = True
        positions = len(self.tokens) + seen.sum(axis=1) - 1
        if positions.max() >= self.context:
            raise DraftlabError(
                f"{positions.max() + 1} tokens exceed the context of {self.context}. Use a shorter text."
            )
        self._reserve(len(self.tokens) + len(every))
        logits = self._pass(tokens, seen, positions, range(len(tokens)))
        self._nodes, self._parents = [*self._nodes, *map(int, tokens)], every
        return logits

    def peek(self, tokens: Sequence[int], mask: Array, positions: Sequence[int]) -> Array:
        """The logits after each token, under any mask. The cache stays as it is.

        Every token sees the cached text, and token i sees token j where `mask[i, j]` is true.
        """
        mask, n = np.asarray(mask, bool), len(tokens)
        if not n or mask.shape != (n, n) or len(positions) != n or not all(0 <= p < self.context for p in positions):
            raise DraftlabError(f"{n} tokens need a mask of {n} by {n}, and {n} positions within the context.")
        self._reserve(len(self.tokens) + len(self._nodes) + n)
        return self._pass(tokens, np.pad(mask, ((0, 0), (len(self._nodes), 0))), np.array(positions), range(n))

    def keep(self, path: Sequence[int]) -> None:
        if path and (not 0 <= path[-1] < len(self._nodes) or list(path) != lineage(self._parents, path[-1])):
            raise DraftlabError(f"path must be the nodes of one branch, from its root down; got {list(path)}.")
        nodes, self._nodes, self._parents = self._nodes, [], []
        for to, slot in enumerate((len(self.tokens) + node for node in path), len(self.tokens)):
            if to != slot:
                self._slots.move(slot, to)
                self._hidden[to] = self._hidden[slot]
        self.tokens += [nodes[node] for node in path]

    def rewind(self, length: int) -> None:
        check_count("length", length, least=0)
        self.keep([])
        self.tokens = self.tokens[:length]

    def _reserve(self, needed: int, soon: int = 0) -> None:
        """Make room for `needed` slots, and give back the room that a longer text has left."""
        step = self._slots.step
        capacity = -(-(max(needed, soon) + needed // 32) // step) * step
        if needed <= self.capacity <= capacity + 2 * step:
            return
        live = len(self.tokens) + len(self._nodes)
        hidden = self._hidden
        self._hidden = hidden[:0]  # so that an interrupted resize is begun again
        try:
            self._span = None
            self._lent = []
            self._slots.resize(live, capacity)
            self._hidden = resized(hidden, 0, live, capacity)
        except BaseException:
            self.rewind(0)
            raise
        release_heap()

    def _pass(self, tokens: Sequence[int], seen: Array, positions: Array, rows: range) -> Array:
        """`seen[i, j]` says whether token i attends to node j. This pass's tokens are the last nodes."""
        n = len(tokens)
        length = len(self.tokens)
        used = length + len(self._nodes)
        width = max(n, self.least_width)
        visible = np.zeros((width, used + width), bool)
        visible[:, :length] = True
        visible[:n, length : used + n] = seen
        if self._window:  # what a token sees is in order, so its window is the last of them
            visible &= visible[:, ::-1].cumsum(axis=1)[:, ::-1] <= self._window
        spare = (0, width - n)
        positions = np.pad(positions.astype(np.int64), spare)
        earlier = [length + len(lineage(self._parents, node)) - 1 for node in range(len(self._nodes))]
        inputs = (
            np.pad(np.array(tokens, np.int64), spare)[None],
            positions[None],
            np.array([*rows, *[0] * (self.least_width - len(rows))], np.int32),
            *self._slots.masks(visible[:, :used], visible[:, used:], length, np.array([*earlier, *positions])),
        )
        request = self._requests[-1 if width == self.least_width else 0]
        for index, array in enumerate(inputs):
            request.set_input_tensor(index, ov.Tensor(array))
        self._hand_over(self._slots.span(length, used, width), len(inputs))
        began = perf_counter()
        logits, fresh, *taps = request.infer(share_outputs=True).to_tuple()
        self.inference_s += perf_counter() - began
        self._slots.write(used, fresh[:, :, :n])
        if taps:
            self._hidden[used : used + n] = taps[0][0, :n]
        return np.array(logits[0, : len(rows)])  # a copy: the next pass reuses the buffer

    def _hand_over(self, span: tuple[int, ...], first_input: int) -> None:
        """Give the requests this part of the cache, unless they already read it where it lies."""
        if span == self._span:
            return
        self._span = None
        self._lent = self._slots.inputs(span)
        for index, array in enumerate(self._lent, first_input):
            shape = ov.Shape(array.shape)
            tensor = ov.Tensor(array, shape, self._type) if array.size else ov.Tensor(self._type, shape)
            for request in self._requests:
                request.set_input_tensor(index, tensor)
        if self._slots.is_shared(span):
            self._span = span
