"""Fair timing on a noisy machine: take turns, repeat, and compare neighbours."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .errors import DraftlabError, check_count
from .progress import bar, say
from .stopping import TIMING_KEPT, stoppable

if TYPE_CHECKING:
    from .runtimes import Result

LEAST_GAIN = 1.05  # a smaller speed-up is not worth a second model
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


@dataclass(frozen=True)
class Ratio:
    """A speed-up with its 95% interval, which a single run does not have. It is judged as it is printed."""

    value: float
    limits: tuple[float, float] | None = None

    @classmethod
    def of(cls, logs: ArrayLike) -> Self:
        """From the logarithms of ratios that were measured independently."""
        logs = np.asarray(logs, float)
        if len(logs) < 2:
            return cls(geometric_mean(np.exp(logs)))
        return cls._student(logs.mean(), logs.var(ddof=1), len(logs))

    @classmethod
    def over_prompts(cls, logs: pd.Series, more_repeats: int = 0) -> Self:
        """From logarithms by prompt and repeat. With `more_repeats`, what to expect after running that many.

        Each prompt's mean is one observation, so the interval allows for the choice of prompts and for noise. With one
        prompt the repeats are the observations, and the interval holds for that prompt alone.
        """
        if len(logs) < 2:
            return cls.of(logs)
        by_prompt = logs.groupby(level="prompt_index")
        means = by_prompt.mean()
        if len(means) == 1:
            return cls._student(logs.mean(), logs.var(), len(logs) + more_repeats)
        variance = means.var()
        if more_repeats and (noise := by_prompt.var().mean()) > 0:  # repeats remove only the part that is noise
            repeats = by_prompt.size()
            now = (noise / repeats).mean()
            then = (noise / (repeats + more_repeats)).mean()
            variance -= min(now, variance) * (1 - then / now)
        return cls._student(means.mean(), variance, len(means))

    @classmethod
    def _student(cls, mean: float, variance: float, size: int) -> Self:
        from scipy.special import stdtrit  # slow to import

        reach = stdtrit(size - 1, 0.975) * np.sqrt(variance / size)
        return cls(float(np.exp(mean)), (float(np.exp(mean - reach)), float(np.exp(mean + reach))))

    @property
    def low(self) -> float:
        return round(self.limits[0], 2) if self.limits else 0.0

    @property
    def high(self) -> float:
        return round(self.limits[1], 2) if self.limits else np.inf

    @property
    def is_faster(self) -> bool:
        return self.low > 1

    @property
    def pays(self) -> bool | None:
        """True for a sure gain of LEAST_GAIN or more, and False for less, once twice that gain is ruled out too.

        Otherwise the runs cannot tell, and it is None.
        """
        if round(self.value, 2) >= LEAST_GAIN:
            return True if self.is_faster else None
        return False if self.high < LEAST_GAIN**2 else None

    @property
    def verdict(self) -> str:
        """The words between the names of the two things that were compared."""
        if self.is_faster:
            return "was faster than"
        return "was slower than" if self.high < 1 else "cannot be told from"

    @property
    def interval(self) -> str:
        return f"{self.low:.2f} to {self.high:.2f}" if self.limits else "-"

    @property
    def how_sure(self) -> str:
        return f"95% interval {self.interval}" if self.limits else "one run"

    def __str__(self) -> str:
        return f"{self.value:.2f}x ({self.how_sure})"


def finding(
    results: Mapping[Any, list["Result"]], baseline: Any = "plain", expected: Mapping[Any, float] | None = None
) -> str:
    """A sentence for each way in the results of `time_prompts`. It claims a win only if the interval shows one.

    `expected` has predicted speed-ups by name. Each gets a second sentence, on whether the interval holds it.
    """
    speeds = _speeds(results, baseline)
    base = speeds.pop(baseline)
    lines = []
    for name, speed in speeds.items():
        ratio = Ratio.of(np.log(speed / base))
        figure = f"{ratio.value:.2f}x"
        if not ratio.limits:
            lines.append(f"{name} ran at {figure} the speed of {baseline}, but one run cannot tell which is faster.")
            continue
        lines.append(f"Here {name} {ratio.verdict} {baseline}: {figure} ({ratio.how_sure}, from {len(base)} prompts).")
        if expected and name in expected:
            lines.append(_against_prediction(round(expected[name], 2), ratio))
    return "\n".join(lines)


def _against_prediction(predicted: float, measured: Ratio) -> str:
    opening = f"The predicted {predicted:.2f}x is"
    if predicted < measured.low:
        return f"{opening} below that interval, so it was too cautious."
    if predicted > measured.high:
        return f"{opening} above that interval, so it was too hopeful."
    if measured.high > TOO_WIDE * measured.low:
        return f"{opening} inside that interval, but the interval is too wide to test it."
    return f"{opening} inside that interval, so it agrees with the clock."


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


def row_label(row: Any, name: str | None = None) -> str:
    """A table's row in words. With `name` "K", the row 3 is "K=3"."""
    if isinstance(row, tuple):
        return " ".join(row_label(part, name) for part in row)
    return f"{name}={row:g}" if name and not isinstance(row, str) else str(row)
