"""Fair timing on a noisy machine: take turns, repeat, and compare neighbours."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .errors import check_count
from .progress import bar

if TYPE_CHECKING:
    from .runtimes import Result


def geometric_mean(values: Iterable[float]) -> float:
    """The right average for ratios: 2x and 0.5x cancel."""
    logs = np.log(np.fromiter(values, float))
    return float(np.exp(logs.mean())) if len(logs) else float("nan")


def interleave(runs: Mapping[Any, Callable[[], "Result"]], repeats: int = 3) -> dict[Any, list["Result"]]:
    """Call every run once, then every run again in the opposite order, and so on. Warm the models up first."""
    check_count("repeats", repeats)
    results: dict[Any, list[Result]] = {name: [] for name in runs}
    turns = [name for repeat in range(repeats) for name in list(runs)[:: -1 if repeat % 2 else 1]]
    for name in bar("Timing", len(turns), iterable=turns, unit="run", leave=False):
        results[name].append(runs[name]())
    return results


def speedups(results: Mapping[Any, list["Result"]], baseline: Any = "plain") -> pd.DataFrame:
    """Each run's decode speed over the baseline's in the same repeat: the median, the lowest and the highest."""
    base = np.array([result.decode_tokens_per_s or np.nan for result in results[baseline]])
    lines = {}
    for name, runs in results.items():
        speed, first = np.array([result.decode_tokens_per_s for result in runs]), runs[0]
        lines[name] = {
            "tokens/s": np.median(speed),
            "speed-up": np.median(speed / base),
            "lowest": (speed / base).min(),
            "highest": (speed / base).max(),
            "tokens a round": (len(first.token_ids) - 1) / max(first.rounds, 1),
            "accepted/drafted": first.acceptance if first.drafted else np.nan,
            "same text": all(result.token_ids == results[baseline][0].token_ids for result in runs),
        }
    return pd.DataFrame.from_dict(lines, orient="index").round(2)
