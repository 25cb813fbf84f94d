"""Fair timing on a noisy machine: take turns, repeat, and compare neighbours."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from .errors import DraftlabError, check_count
from .progress import bar, say
from .stopping import TIMING_KEPT, stoppable

if TYPE_CHECKING:
    from .runtimes import Result

TOO_WIDE = 1.8  # an interval whose ends are further apart than this factor would hold almost any prediction


class _Whole(NamedTuple):
    """An answer that came as a list of tokens, and so was timed only from start to finish."""

    token_ids: list[int]
    total_s: float


def geometric_mean(values: Iterable[float]) -> float:
    """The right average for ratios: 2x and 0.5x cancel."""
    logs = np.log(np.fromiter(values, float))
    return float(np.exp(logs.mean())) if len(logs) else float("nan")


def _turns(names: Collection[Any], jobs: Iterable[Any]) -> Iterable[tuple[Any, Any]]:
    """Each name with each job, behind a progress bar. From one job to the next, the names' order is reversed."""
    turns = [(name, job) for i, job in enumerate(jobs) for name in list(names)[:: -1 if i % 2 else 1]]
    yield from bar("Timing", len(turns), iterable=turns, unit="run", leave=False)


@stoppable(TIMING_KEPT)
def interleave(runs: Mapping[Any, Callable[[], "Result"]], repeats: int = 3) -> dict[Any, list["Result"]]:
    """Call every run once, then every run again in the opposite order, and so on. Warm the models up first."""
    check_count("repeats", repeats)
    results: dict[Any, list[Result]] = {name: [] for name in runs}
    for name, _ in _turns(runs, range(repeats)):
        results[name].append(runs[name]())
    return results


@stoppable(TIMING_KEPT)
def time_prompts(ways: Mapping[Any, Callable[[str], Any]], prompts: Sequence[str]) -> dict[Any, list[Any]]:
    """Warm each way up, then let them take turns on each prompt. A way returns a `Result`, or a list of tokens."""
    if isinstance(prompts, str) or not len(prompts):
        raise DraftlabError("prompts must be a list with at least one prompt in it.")
    for way in ways.values():
        way("Say hello.")
    results: dict[Any, list[Any]] = {name: [] for name in ways}
    for name, prompt in _turns(ways, prompts):
        began, answer = perf_counter(), ways[name](prompt)
        results[name].append(_Whole(answer, perf_counter() - began) if isinstance(answer, list) else answer)
    return results


def student_limits(mean: float, variance: float, size: int) -> tuple[float, float]:
    """Student's 95% interval for a geometric mean, from the mean and the variance of `size` logarithms."""
    from scipy import stats  # slow to import

    low, high = np.exp(mean + np.sqrt(variance / size) * np.array(stats.t.interval(0.95, size - 1)))
    return float(low), float(high)


def finding(
    results: Mapping[Any, list["Result"]], baseline: Any = "plain", expected: Mapping[Any, float] | None = None
) -> str:
    """A sentence for each way in the results of `time_prompts`. It claims a win only if the interval shows one.

    `expected` has predicted speed-ups by name. Each gets a second sentence, on whether the interval holds it.
    """
    speeds, lines = _speeds(results, baseline), []
    for name in (name for name in speeds if name != baseline):
        logs = np.log(speeds[name] / speeds[baseline])
        figure = f"{np.exp(logs.mean()):.2f}x"
        if len(logs) < 2:
            lines.append(f"{name} ran at {figure} the speed of {baseline}, but one run cannot tell which is faster.")
            continue
        limits = student_limits(logs.mean(), logs.var(ddof=1), len(logs))
        low, high = (round(limit, 2) for limit in limits)  # judged as the reader sees them
        outcome = "was faster than" if low > 1 else "was slower than" if high < 1 else "cannot be told from"
        spread = f"95% interval {low:.2f} to {high:.2f}, from {len(logs)} prompts"
        lines.append(f"Here {name} {outcome} {baseline}: {figure} ({spread}).")
        if expected and name in expected:
            lines.append(_against_prediction(round(expected[name], 2), low, high))
    return "\n".join(lines)


def _against_prediction(predicted: float, low: float, high: float) -> str:
    place = "below" if predicted < low else "above" if predicted > high else "inside"
    opening = f"The predicted {predicted:.2f}x is {place} that interval"
    if place == "inside" and high > TOO_WIDE * low:
        return f"{opening}, but the interval is too wide to test it."
    meaning = {"below": "was too cautious", "above": "was too hopeful", "inside": "agrees with the clock"}
    return f"{opening}, so it {meaning[place]}."


def _speeds(results: Mapping[Any, list["Result"]], baseline: Any) -> dict[Any, np.ndarray]:
    if baseline not in results:
        raise DraftlabError(f"No run is named {baseline!r}. Give one of {list(results)} as the baseline.")
    repeats = len(results[baseline])
    if not repeats or any(len(runs) != repeats for runs in results.values()):
        raise DraftlabError("Every run needs the same number of results, one or more. Make them with interleave.")
    if not any(isinstance(r, _Whole) for runs in results.values() for r in runs):
        speeds = {name: np.array([r.decode_tokens_per_s for r in runs]) for name, runs in results.items()}
        if all(speed.all() for speed in speeds.values()):
            return speeds
        say("An answer ended with its first tokens, so these speeds include the time to read the prompt.")
    return {name: np.array([len(r.token_ids) / r.total_s for r in runs]) for name, runs in results.items()}


def speedups(results: Mapping[Any, list["Result"]], baseline: Any = "plain") -> pd.DataFrame:
    """Decode speeds, as geometric means, and their ratios to the baseline's.

    "lowest" and "highest" are the extremes of that ratio within one repeat.
    """
    speeds, repeats = _speeds(results, baseline), len(results[baseline])
    means = {name: geometric_mean(speed) for name, speed in speeds.items()}
    shown = {name: round(mean, 2) or mean for name, mean in means.items()}
    lines = {}
    for name, runs in results.items():
        ratio, first = shown[name] / shown[baseline], runs[0]
        ratios = [ratio, *(speeds[name] / speeds[baseline])]  # rounding must not put it outside its own range
        lines[name] = {
            "tokens/s": shown[name],
            "speed-up": ratio,
            "lowest": min(ratios),
            "highest": max(ratios),
            "tokens a round": (len(first.token_ids) - 1) / max(first.rounds, 1),
            "accepted/drafted": first.acceptance,
            "same text": all(result.token_ids == results[baseline][0].token_ids for result in runs),
        }
    table = pd.DataFrame.from_dict(lines, orient="index").round(2)
    table.attrs = {"baseline": baseline, "repeats": repeats}
    return table


def row_label(row: Any, name: str | None = None) -> str:
    """A table's row in words. With `name` "K", the row 3 is "K=3"."""
    if isinstance(row, tuple):
        return " ".join(row_label(part, name) for part in row)
    return f"{name}={row:g}" if name and not isinstance(row, str) else str(row)


def outcomes(table: pd.DataFrame) -> pd.Series:
    """For each row "won" or "lost", if it did so in every repeat; else "cannot tell". The baseline's is empty."""
    baseline = table.attrs.get("baseline", "plain")
    is_baseline = [row == baseline or (isinstance(row, tuple) and row[-1] == baseline) for row in table.index]
    cases = [np.array(is_baseline), table["lowest"] > 1, table["highest"] < 1]
    return pd.Series(np.select(cases, ["", "won", "lost"], "cannot tell"), table.index)


def verdict(table: pd.DataFrame, name: str | None = None) -> str:
    """What a table from `speedups` shows, in a sentence. A row wins or loses only if it does so in every repeat.

    `name` is the setting that numbered rows are values of, such as "K".
    """

    def listed(rows: Iterable[Any]) -> str:
        *others, last = (row_label(row, name) for row in rows)
        return f"{', '.join(others)} and {last}" if others else last

    baseline = table.attrs.get("baseline", "plain")
    ends = outcomes(table)
    rows, ends = table[ends != ""], ends[ends != ""]
    if rows.empty:
        raise DraftlabError("The table holds only the baseline. Time something beside it.")
    won, lost = ends == "won", ends == "lost"
    if won.any():
        best, *others = rows[won].sort_values("speed-up", ascending=False, kind="stable").index
        speedup = rows["speed-up"][best]
        rank = "fastest" if speedup == rows["speed-up"].max() else "the best sure win"
        clauses = [f"{listed([best])} was {rank} here, at {speedup:.2f}x"]
        clauses += [f"{listed(others)} also won"] if others else []
    else:
        clauses = [f"Nothing {'' if lost.all() else 'clearly '}beat {listed([baseline])} here"]
    if lost.any():
        clauses.append(f"{listed(rows.index[lost])} lost")
    if (unsure := ~won & ~lost).any():
        clauses.append(f"{listed(rows.index[unsure])} cannot be told from {listed([baseline])}")
    caution = " With one repeat, the spread is unknown." if table.attrs.get("repeats") == 1 else ""
    return f"{'; '.join(clauses)}.{caution}"
