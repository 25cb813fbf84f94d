"""An OpenVINO language model whose KV cache can be fed and rewound."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import openvino as ov

from ... import storage
from ...decoding.model import Array, Model
from ...devices import core, has_avx512, resolve_device
from ...errors import DraftlabError, check_count, one_line
from ...models.store import MANIFEST, context_length, read_config
from ..npu import check_not_npu
from .pages import release_pages, with_few_kernels

# f32 arithmetic, and no quantising of the cache or of activations: a token's logits barely depend on its pass.
FULL_PRECISION = {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0}
CHUNK = 128  # tokens in one pass. An export returns logits for every token fed, so this bounds their memory
NARROW_CHUNK = 32  # with AVX-512, a much wider pass makes OpenVINO keep an integer model's weights in two layouts
SPARE_HOLES = 256  # holes are cleared once they outnumber both this and the live entries


def format_of(folder: Path) -> str | None:
    """None for a model that draftlab did not convert or download."""
    return (storage.load_cached(folder / MANIFEST, "model") or {}).get("precision")


def converted_as(folder: Path, precision: str) -> bool:
    return format_of(folder) == precision


def is_integer(folder: Path) -> bool:
    return converted_as(folder, "integer")


def chunk_for(folder: Path, device: str) -> int:
    return NARROW_CHUNK if is_integer(folder) and has_avx512(device) else CHUNK


def properties_for(folder: Path, properties: Mapping[str, Any] | None) -> dict[str, Any]:
    """An integer model's scales are too small for f16, and its offsets too large for bf16's three digits."""
    return {**({"INFERENCE_PRECISION_HINT": "f32"} if is_integer(folder) else {}), **(properties or {})}


def check_feed(model: Model, tokens: Sequence[int], rows: int) -> None:
    check_count("rows", rows)
    if rows > len(tokens):
        raise DraftlabError(f"rows must be at most the number of tokens fed, {len(tokens)}; got {rows}.")
    if (length := len(model.tokens) + len(tokens)) > model.context:
        raise DraftlabError(f"{length} tokens exceed the context of {model.context}. Use a shorter text.")


def _is_4_bit(precision: object) -> bool:
    return precision in ("u4", ov.Type.u4)


class StatefulModel:
    """Copying the cache to trim it costs more than a pass. So `rewind` leaves the entries where they are, as
    holes that the attention mask hides, and later tokens are given their true positions.
    """

    def __init__(self, folder: Path, device: str = "CPU", properties: Mapping[str, Any] | None = None) -> None:
        device = resolve_device(device)
        check_not_npu(device)
        properties = with_few_kernels(device, properties_for(Path(folder), properties))
        if device.startswith("GPU"):
            properties.setdefault("KV_CACHE_PRECISION", "f16")  # `compact` cannot read a GPU's compressed cache
        try:
            compiled = core().compile_model(Path(folder) / "openvino_model.xml", device, properties)
        except RuntimeError as error:
            raise DraftlabError(
                f"Could not load {folder} on {device}: {one_line(error)}. Try CPU, or export the model again."
            ) from error
        self._inputs = {name for port in compiled.inputs for name in port.get_names()}
        self._request = compiled.create_infer_request()
        if not self._request.query_state() or not {"attention_mask", "position_ids"} <= self._inputs:
            raise DraftlabError(
                f"{folder} is not a stateful model with attention_mask and position_ids, which rewinding needs. "
                "Export it with --task text-generation-with-past, or use the GenAI engine."
            )
        config = read_config(Path(folder))
        self.context = context_length(Path(folder))
        window = config.get("sliding_window") if config.get("use_sliding_window", True) else None
        self._slot_limit = min(self.context, window or config.get("window_size") or self.context)
        self._chunk = chunk_for(Path(folder), device)
        parts = ("KV", "KEY", "VALUE")
        self._has_4_bit_cache = any(_is_4_bit(properties.get(f"{part}_CACHE_PRECISION")) for part in parts)
        self.tokens: list[int] = []
        self.slots: list[bool] = []  # one for each cache entry: True if live, False for a hole
        self.inference_s = 0.0  # total time inside OpenVINO
        self.feed([0])  # the first pass is when OpenVINO copies the weights, so it belongs to loading
        self.rewind(0)
        release_pages(Path(folder) / "openvino_model.bin")

    def feed(self, tokens: Sequence[int], rows: int = 1) -> Array:
        check_feed(self, tokens, rows)
        try:
            holes = len(self.slots) - len(self.tokens)
            # Holes take up places in a sliding window and in the context, as live entries do.
            crowded = len(self.slots) + len(tokens) > self._slot_limit
            if holes and (crowded or holes > max(SPARE_HOLES, len(self.tokens))):
                self.compact()
            kept, chunk = [], self._chunk
            for start in range(0, len(tokens), chunk):
                logits = self._pass(tokens[start : start + chunk])
                kept.append(logits[max(len(tokens) - rows - start, 0) :].copy())  # the next pass reuses the buffer
        except BaseException:  # an interrupt may leave the cache and its record out of step
            self.rewind(0)
            raise
        return kept[0] if len(kept) == 1 else np.concatenate(kept)

    def _pass(self, tokens: Sequence[int]) -> Array:
        first = len(self.tokens)
        self.tokens += [int(token) for token in tokens]
        self.slots += [True] * len(tokens)
        inputs = {
            "input_ids": np.array([tokens], np.int64),
            "attention_mask": np.array([self.slots], np.int64),
            "position_ids": np.arange(first, len(self.tokens), dtype=np.int64)[None],
        }
        if "beam_idx" in self._inputs:
            inputs["beam_idx"] = np.zeros(1, np.int32)
        began = perf_counter()
        outputs = self._request.infer(inputs, share_outputs=True)
        self.inference_s += perf_counter() - began
        return np.asarray(outputs["logits"][0])

    def rewind(self, length: int) -> None:
        check_count("length", length, least=0)
        if length == 0:
            self._request.reset_state()
            self.tokens, self.slots = [], []
            return
        slot = len(self.slots)
        while len(self.tokens) > length:
            slot -= 1
            if self.slots[slot]:
                self.slots[slot] = False
                self.tokens.pop()

    def compact(self) -> None:
        """Copy the cache without its holes. OpenVINO crashes when it is handed a 4-bit one, so that is read again."""
        if self._has_4_bit_cache:
            text = self.tokens
            self.rewind(0)
            for start in range(0, len(text), self._chunk):
                self._pass(text[start : start + self._chunk])
            return
        live = np.flatnonzero(self.slots)
        for state in self._request.query_state():
            state.state = ov.Tensor(np.take(state.state.data, live, axis=-2))  # (batch, heads, tokens, width)
        self.slots = [True] * len(live)
