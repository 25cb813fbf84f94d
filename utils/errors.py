"""The one exception that readers see, and the checks of arguments that raise it."""

import math
from numbers import Integral, Real
from types import UnionType


class DraftlabError(ValueError):
    """Bad input or a fault in the surroundings. The message is one line: the cause, then the fix."""

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of a traceback. `%debug` still has the frames."""
        return [f"DraftlabError: {self}"]


class ModelFault(DraftlabError):
    """The model failed, through no fault of the prompt or the settings."""


def check_type(name: str, value: object, kind: type | UnionType, wanted: str) -> None:
    if not isinstance(value, kind):
        raise DraftlabError(f"{name} must be {wanted}; got {value!r:.60}.")


def check_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise DraftlabError(f"{name} must be a whole number, {least} or more; got {value!r}.")


def check_number(name: str, value: object, low: float, high: float = math.inf, *, above: bool = False) -> None:
    """Require a finite number from `low` (or, with `above`, greater than `low`) to `high`."""
    number = float(value) if isinstance(value, Real) else math.nan
    if not (math.isfinite(number) and low <= number <= high) or (above and number == low):
        lower = f"above {low:g}" if above else f"at least {low:g}"
        upper = f" and at most {high:g}" if math.isfinite(high) else ""
        raise DraftlabError(f"{name} must be a number {lower}{upper}; got {value!r}.")


def one_line(error: BaseException) -> str:
    """The last thing that a library's many-line error says, which is where OpenVINO puts the cause."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return lines[-1][:300] if lines else type(error).__name__
