"""The ways in which the numpy engine can hold a model, and which of them suit a machine. Nothing here is timed."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ...devices import core, instructions, resolve_device
from ...models.store import read_config, weight_bytes
from ...progress import say
from .open_cache import CACHE, GROUP, OpenCacheModel
from .opening import CannotOpen
from .stateful import StatefulModel, converted_as, properties_for

LoadedModel = OpenCacheModel | StatefulModel
# Tokens in a small draft's step: about as many as cost what one does.
DRAFT_WIDTH, DRAFT_WIDTH_WITH_VNNI = 2, 4
SMALL_BYTES = 400e6  # of a draft that is worth holding twice
# With VNNI, OpenVINO rounds a layer's inputs to 8 bits, 32 to a scale. With 64 a wide pass is quicker, and the logits
# are about as true as with its stateful defaults (a KL divergence of 0.012 from f32, against 0.011). With 128 it is
# 0.019. Only for our int8 format: where weights have groups of 32, OpenVINO would give up its integer kernels.
GROUP_WITH_VNNI = 64


@dataclass(frozen=True)
class Loading:
    """`properties` are the engine's own. The reader's take their place."""

    cache: Literal["open", "stateful"]
    reason: str
    properties: dict[str, str | int] = field(default_factory=dict)
    width: int = 1  # to which short passes are padded

    @property
    def is_ordered(self) -> bool:
        """Whether attention adds in one order, at any length."""
        return self.cache == "open" and self.width == 1 and self.properties.get(CACHE) != "bf16"

    def load(self, folder: Path, device: str, properties: Mapping[str, Any]) -> LoadedModel:
        if self.cache == "open":
            try:
                return OpenCacheModel(folder, {**self.properties, **properties}, least_width=self.width)
            except CannotOpen as error:
                say(f"{folder.name} keeps its own cache, because {error.reason}. Long prompts will gain less.")
        return StatefulModel(folder, device, properties)


def default_precision() -> str:
    """What OpenVINO computes in on this CPU: f32, bf16 or f16."""
    return str(core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name())


def _widest_group(folder: Path) -> int:
    """One that divides the width of every layer's input."""
    config = read_config(folder)
    return max(math.gcd(768, config.get("hidden_size") or 1, config.get("intermediate_size") or 1), GROUP_WITH_VNNI)


def candidates(folder: Path, device: str, properties: Mapping[str, Any], *, draft: bool = False) -> list[Loading]:
    """One way, or two between which only a clock can choose. A draft always has one."""
    asked = {str(properties[name]) for name in ("INFERENCE_PRECISION_HINT", CACHE) if name in properties}
    if resolve_device(device) != "CPU":
        return [Loading("stateful", "the open cache needs the CPU")]
    if asked - {"f32"}:
        return [Loading("stateful", "the properties ask for a precision that the open cache lacks")]
    vnni, width = "VNNI" in instructions(), 1
    if draft and weight_bytes(folder) <= SMALL_BYTES:
        width = DRAFT_WIDTH_WITH_VNNI if vnni else DRAFT_WIDTH
    tuning: dict[str, str | int] = {}
    if vnni and converted_as(folder, "int8"):
        if width > 1:  # the target chooses every token, so a draft can be coarse. Its cache is too small for bf16
            tuning = {GROUP: _widest_group(folder)}
        elif "bf16" in instructions() and not asked:
            # Only attention uses bf16. In the other layers it gains about 5%, and leaves logits of three digits.
            tuning = {GROUP: GROUP_WITH_VNNI, CACHE: "bf16"}
        else:
            tuning = {GROUP: GROUP_WITH_VNNI}
    tuning = {name: value for name, value in tuning.items() if name not in properties}
    opened = Loading("open", "it checks trees, and reads the cache once for all of a pass's tokens", tuning, width)
    if draft or "INFERENCE_PRECISION_HINT" in properties_for(folder, properties) or default_precision() == "f32":
        return [opened]
    return [opened, Loading("stateful", f"it computes in {default_precision()}, where the open cache's layers use f32")]


def load_model(folder: Path, device: str, properties: Mapping[str, Any], *, draft: bool = False) -> LoadedModel:
    """In the first way that suits, for work whose speed does not matter."""
    return candidates(folder, device, properties, draft=draft)[0].load(folder, device, properties)
