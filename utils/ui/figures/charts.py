"""Charts of measurements and of formulas."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ...bench import Report
from ...runtimes import Result
from ...timing import geometric_mean
from .style import COLOURS, HATCHES, SERIES, canvas, literal, plain_line


def token_times(result: Result) -> Figure:
    figure, ax = canvas(height=2.9)
    waits = 1000 * np.diff(result.times, prepend=0)
    ax.bar(1, waits[0], color="white", edgecolor=COLOURS["target"], hatch="///", label="prefill: reads the prompt")
    ax.bar(range(2, len(waits) + 1), waits[1:], color=COLOURS["target"], label="decode: one pass for each token")
    ax.set(xlabel="new token", ylabel="wait for this token (ms)", title="The first token waits for the whole prompt")
    ax.legend(frameon=False)
    return figure


def sweep(tables: Mapping[str, pd.DataFrame], setting: str, also: Mapping[str, str] | None = None) -> Figure:
    """Tables from `speedups`, with a row for each value of `setting`. `also` maps other columns to axis labels."""
    panels = {**(also or {}), "speed-up": "speed-up over plain (x)"}
    figure, _ = canvas(len(panels), height=3.6, width=9.5 if len(panels) > 2 else 8.5)
    for ax, (column, label) in zip(figure.axes, panels.items(), strict=True):
        for (name, table), (colour, marker) in zip(tables.items(), cycle(SERIES), strict=False):
            rows = table.loc[[index for index in table.index if not isinstance(index, str)]]
            x, y = rows.index.astype(float), rows[column].astype(float)
            spread = [y - rows["lowest"], rows["highest"] - y] if column == "speed-up" else None
            ax.errorbar(x, y, spread, marker=marker, color=colour, capsize=3, label=literal(name))
            ax.set(xlabel=setting, ylabel=label, xticks=x)
        ax.set_ylim(0, 1.05 * ax.get_ylim()[1])
    plain_line(figure.axes[-1])
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure


def distributions(labels: Sequence[str], bars: Mapping[str, ArrayLike], title: str = "") -> Figure:
    """A panel for each distribution. Names with a concept of their own, such as p_target, have its colour."""
    figure, _ = canvas(len(bars), height=2.8, sharey=True)
    concepts = {"p_target": "target", "p_draft": "draft", "drafted and accepted": "accepted"}
    for ax, (name, heights) in zip(figure.axes, bars.items(), strict=True):
        drawn = ax.bar(range(len(labels)), np.asarray(heights, float), color=COLOURS[concepts.get(name, "plain")])
        ax.bar_label(drawn, fmt="%.2f", padding=2)
        ax.set_xticks(range(len(labels)), [literal(label) for label in labels])
        ax.set_title(literal(name), fontsize=10)
        ax.margins(y=0.15)
        ax.grid(False)
    figure.axes[0].set_ylabel("probability")
    figure.suptitle(literal(title))
    return figure


def workloads(report: Report, methods: Sequence[str] | None = None) -> Figure:
    """Each method's decode speed over the baseline's, workload by workload."""
    figure, ax = canvas(height=3.7)
    methods = list(methods or [m for m in report.methods if m != report.baseline] or report.methods)
    table = report.by_workload()[methods]
    labels = [*map(literal, table.index), "all"]
    width = 0.84 / len(methods)
    for i, (method, (colour, _), hatch) in enumerate(zip(methods, cycle(SERIES), cycle(HATCHES), strict=False)):
        x = np.arange(len(labels)) - 0.42 + (i + 0.5) * width
        heights = [*table[method], geometric_mean(report.ratios(method))]
        bars = ax.bar(x, heights, width, color=colour, hatch=hatch, edgecolor="white", label=literal(method))
        ax.bar_label(bars, fmt="%.1f", fontsize=7.5, padding=2, bbox={"fc": "white", "ec": "none", "pad": 0.3})
    ax.axhline(1, color=COLOURS["plain"], linestyle="--", linewidth=1.2, label=report.baseline)
    ax.set_xticks(range(len(labels)), labels)
    ax.set_ylabel(f"decode speed over {report.baseline} (x)")
    figure.legend(loc="outside upper center", ncols=6, frameon=False)
    return figure
