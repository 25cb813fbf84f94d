"""What both engines are made from."""

from collections.abc import Mapping
from typing import Any

from ..devices import resolve_device
from ..models import LocalPair
from .codec import Codec


class Engine:
    """Models are loaded when first needed. `properties` go to OpenVINO when it compiles them."""

    def __init__(
        self,
        models: LocalPair,
        device: str = "CPU",
        draft_device: str | None = None,
        properties: Mapping[str, Any] | None = None,
    ) -> None:
        self.models, self._properties = models, dict(properties or {})
        self.device, self.draft_device = resolve_device(device), resolve_device(draft_device or device)
        self.codec = Codec(models)
