"""Charts of measurements and of formulas."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ...bench import Report
from ...decoding import Trace
from ...decoding.model import Array
from ...runtimes import Result
from .style import COLOURS, SERIES, canvas, literal


def token_times(result: Result) -> Figure:
    figure, ax = canvas(height=2.9)
    waits = 1000 * np.diff(result.times, prepend=0)
    ax.bar(1, waits[0], color="white", edgecolor=COLOURS["target"], hatch="///", label="prefill: reads the prompt")
    ax.bar(range(2, len(waits) + 1), waits[1:], color=COLOURS["target"], label="decode: one pass for each token")
    ax.set(xlabel="new token", ylabel="wait for this token (ms)", title="The first token waits for the whole prompt")
    ax.legend(frameon=False)
    return figure


def pass_costs(sizes: Sequence[int], seconds: Mapping[str, Array]) -> Figure:
    """Medians, with bands from the fastest repeat to the slowest."""
    figure, (absolute, relative) = canvas(2)
    for (name, table), (colour, marker) in zip(seconds.items(), cycle(SERIES), strict=False):
        ms, colour = 1000 * np.median(table, axis=0), COLOURS.get(name, colour)
        absolute.plot(sizes, ms, marker=marker, color=colour, label=literal(name))
        absolute.fill_between(sizes, 1000 * table.min(axis=0), 1000 * table.max(axis=0), color=colour, alpha=0.15, lw=0)
        if name != "draft":
            relative.plot(sizes, ms / ms[0], marker=marker, color=colour)
    relative.plot(sizes, sizes, ":", color=COLOURS["plain"], label="no cheaper than n passes")
    relative.plot(sizes, np.ones(len(sizes)), "--", color=COLOURS["plain"], label="free, as the papers assume")
    absolute.set(ylabel="time (ms)", title="The cost of a pass, t(n)")
    relative.set(ylabel="t(n) / t(1)", title="In units of a plain step")
    for ax in (absolute, relative):
        ax.set(xlabel="new tokens in the pass, n", xticks=sizes, ylim=(0, None))
        ax.legend(frameon=False)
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


def break_even_map(alphas: Array, ks: Sequence[int], speedup: Array, measured_alpha: float) -> Figure:
    """`speedup` has a row for each K and a column for each alpha."""
    figure, ax = canvas(height=3.7)
    mesh = ax.pcolormesh(alphas, ks, speedup, cmap="PuOr", vmin=0, vmax=2, shading="nearest")
    figure.colorbar(mesh, label="predicted speed-up (x)", ticks=[0, 0.5, 1, 1.5, 2], extend="max")
    if speedup.min() < 1 < speedup.max():
        ax.contour(alphas, ks, speedup, [1], colors="black")
    ax.plot([], [], color="black", label="break-even: gains lie to its right")
    pays = speedup.max(axis=0) > 1
    ax.plot(alphas[pays], np.array(ks)[speedup.argmax(axis=0)][pays], "k.", label="best K")
    ax.axvline(measured_alpha, color="black", linestyle=":", label="measured α")
    ax.set(xlabel="acceptance rate α", ylabel="guesses a round, K", yticks=ks)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def draft_lengths(trace: Trace, marks: Mapping[str, int] | None = None) -> Figure:
    """A bar for each round, where it began in the answer. `marks` names places in the answer."""
    figure, ax = canvas(height=3.2)
    x = np.array([r.position - trace.rounds[0].position + 1 for r in trace.rounds])
    below = np.zeros(len(x))
    known = {"draft": ("", "the draft"), "suffix": ("///", "suffix match")}
    sources = dict.fromkeys(guess.source for r in trace.rounds for guess in r.guesses)
    for source, (spare, _) in zip(sources, cycle(SERIES), strict=False):  # a tree can hold guesses of several
        hatch, who = known.get(source, ("..", literal(source)))
        counts = np.array([sum(guess.source == source for guess in r.guesses) for r in trace.rounds])
        ax.bar(
            x,
            counts,
            0.9,
            bottom=below,
            color=COLOURS.get(source, spare),
            hatch=hatch,
            edgecolor="white",
            label=f"guessed by {who}",
        )
        below += counts
    ax.plot(
        x, [r.accepted for r in trace.rounds], "o", color=COLOURS["accepted"], ms=5, clip_on=False, label="accepted"
    )
    for name, position in (marks or {}).items():
        ax.axvline(position, color="black", linestyle=":", linewidth=1)
        ax.text(position, 0.98, f" {literal(name)}", transform=ax.get_xaxis_transform(), va="top")
    ax.set(
        xlabel="position in the answer (tokens)",
        ylabel="guesses in the round",
        ylim=(0, 1.2 * below.max(initial=0) + 1),
    )
    ax.yaxis.get_major_locator().set_params(integer=True)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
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
