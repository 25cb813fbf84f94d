"""Everything the notebooks import. Names load on first use, so `decoding` can be had without OpenVINO."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .choices import QUICK
    from .devices import check_versions
    from .errors import DraftlabError
    from .timing import interleave, speedups
    from .widgets import device_widget, pair_widget

__all__ = ["QUICK", "DraftlabError", "check_versions", "device_widget", "interleave", "pair_widget", "speedups"]

_MODULES = {
    "QUICK": "choices",
    "DraftlabError": "errors",
    "check_versions": "devices",
    "device_widget": "widgets",
    "interleave": "timing",
    "pair_widget": "widgets",
    "speedups": "timing",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)
