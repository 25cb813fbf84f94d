"""What faces the reader of a notebook: dropdowns, sliders and figures."""

from . import figures
from .widgets import device_widget, explore, pair_widget

__all__ = ["device_widget", "explore", "figures", "pair_widget"]
