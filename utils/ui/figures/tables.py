"""Charts of any table."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ...timing import row_label
from .style import COLOURS, HATCHES, SERIES, canvas, literal


def _finish(ax: Any, table: pd.DataFrame, xlabel: str, title: str, level: float | None) -> None:
    if level is not None:
        ax.axhline(level, color=COLOURS["plain"], linestyle="--", linewidth=1.2)
    ax.set(xlabel=literal(xlabel or table.index.name or ""), title=literal(title))


def _draw_lines(ax: Any, table: pd.DataFrame) -> None:
    numeric = pd.api.types.is_numeric_dtype(table.index)
    x = table.index if numeric else range(len(table))
    for (name, column), (colour, marker) in zip(table.items(), cycle(SERIES), strict=False):
        style = {"color": COLOURS.get(name, colour), "marker": marker, "markevery": 1 + len(table) // 25}
        if name == "yours":  # it may lie on another machine's line, which has to show through
            style |= {"linestyle": ":", "marker": "D", "markersize": 9, "fillstyle": "none"}
        ax.plot(x, column.astype(float), label=literal(row_label(name)), **style)
    if not numeric:
        ax.set_xticks(x, [literal(row_label(row)) for row in table.index])
    elif pd.api.types.is_integer_dtype(x):
        ax.xaxis.get_major_locator().set_params(integer=True)


def _draw_bars(ax: Any, table: pd.DataFrame) -> None:
    width = 0.8 / table.shape[1]
    looks = zip(table.items(), cycle(SERIES), cycle(HATCHES), strict=False)
    for i, ((name, column), (colour, _), hatch) in enumerate(looks):
        x = np.arange(len(table)) - 0.4 + (i + 0.5) * width
        style = {"color": COLOURS.get(name, colour), "hatch": hatch, "edgecolor": "white"}
        drawn = ax.bar(x, column.astype(float), width, label=literal(row_label(name)), **style)
        size = 8 if table.size * len(ax.figure.axes) <= 20 else 6.5  # so that neighbours do not touch
        labels = ax.bar_label(drawn, fmt=lambda y: f"{y:,.0f}" if abs(y) >= 100 else f"{y:.3g}", size=size, padding=2)
        for label in labels:
            label.set_bbox({"fc": "white", "ec": "none", "pad": 0.3})
    ax.set_xticks(range(len(table)), [literal(row_label(row)) for row in table.index])
    ax.margins(y=0.1)


def _label(ax: Any, table: pd.DataFrame, ylabel: str) -> None:
    ax.set_ylabel(literal(ylabel))
    if table.shape[1] > 1:
        ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def _from_zero(ax: Any, table: pd.DataFrame) -> None:
    if table.min(axis=None) >= 0:
        ax.set_ylim(0, 1.05 * ax.get_ylim()[1])


def lines(
    table: pd.DataFrame | pd.Series, xlabel: str = "", ylabel: str = "", title: str = "", level: float | None = None
) -> Figure:
    """A line for each column, against the index. `level` draws a dashed line to compare with, such as 1x."""
    (figure, ax), table = canvas(), pd.DataFrame(table)
    _draw_lines(ax, table)
    _finish(ax, table, xlabel, title, level)
    _from_zero(ax, table)
    _label(ax, table, ylabel)
    return figure


def bars(table: pd.DataFrame | pd.Series, ylabel: str = "", title: str = "", level: float | None = None) -> Figure:
    """A group for each row, with a bar for each column. The index's name labels the groups."""
    (figure, ax), table = canvas(), pd.DataFrame(table)
    _draw_bars(ax, table)
    _finish(ax, table, "", title, level)
    _label(ax, table, ylabel)
    return figure


def panels(
    tables: Mapping[str, pd.DataFrame],
    xlabel: str = "",
    ylabel: str = "",
    level: float | None = None,
    same_scale: bool = False,
) -> Figure:
    """Tables with the same columns, side by side: as lines if their index is numbers, and otherwise as bars."""
    figure, _ = canvas(len(tables), height=3.7, width=9.5)
    for ax, (title, table) in zip(figure.axes, tables.items(), strict=True):
        (_draw_lines if pd.api.types.is_numeric_dtype(table.index) else _draw_bars)(ax, table)
        _finish(ax, table, xlabel, title, level)
        _from_zero(ax, table)
        ax.set_ylabel(literal(ylabel))
    if same_scale:
        top = max(ax.get_ylim()[1] for ax in figure.axes)
        for ax in figure.axes:
            ax.set_ylim(top=top)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure
