"""What faces the reader of a notebook: dropdowns, sliders, figures, solutions and the playground."""

from . import figures
from .race import playground
from .solutions import folded, solution
from .widgets import device_widget, explore, pair_widget

__all__ = ["device_widget", "explore", "figures", "folded", "pair_widget", "playground", "solution"]
