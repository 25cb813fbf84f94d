"""Charts of measurements and of formulas."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ...bench import Report
from ...runtimes import Result
from .style import COLOURS, canvas, literal


def token_times(result: Result) -> Figure:
    figure, ax = canvas(height=2.9)
    waits = 1000 * np.diff(result.times, prepend=0)
    ax.bar(1, waits[0], color="white", edgecolor=COLOURS["target"], hatch="///", label="prefill: reads the prompt")
    ax.bar(range(2, len(waits) + 1), waits[1:], color=COLOURS["target"], label="decode: one pass for each token")
    ax.set(xlabel="new token", ylabel="wait for this token (ms)", title="The first token waits for the whole prompt")
    ax.legend(frameon=False)
    return figure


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
    """A panel for each method, with its speed over the baseline's, end to end, on each workload and on all."""
    methods = list(methods or [method for method in report.methods if method != report.baseline] or report.methods)
    table = report.by_workload()[methods]
    labels = [*map(literal, table.index), "all together"]
    figure, _ = canvas(len(methods), height=1.3 + 0.36 * len(labels), width=9.5, sharex=True, sharey=True)
    for ax, method in zip(figure.axes, methods, strict=True):
        speedups = [*table[method], report.speedup(method)]
        ax.barh(range(len(labels)), speedups, 0.66, color=COLOURS["draft" if report.speculates(method) else "target"])
        ax.axvline(1, color=COLOURS["target"], linestyle="--", linewidth=1)
        for y, speedup in enumerate(speedups):
            ax.annotate(f"{speedup:.2f}x", (max(speedup, 1), y), (6, 0), textcoords="offset points", va="center")
        ax.set_yticks(range(len(labels)), labels)
        ax.set(title=literal(method), ylim=(len(labels) - 0.4, -0.6))
        ax.set_xlim(0, (1.1 + 0.08 * len(methods)) * np.nanmax([1, *table.max()]))
        ax.grid(False)
    figure.supxlabel(f"speed over {literal(report.baseline)}, end to end (x)", fontsize="medium")
    return figure
