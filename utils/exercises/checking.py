"""Try a reader's function on a few cases, and say what is wrong with it."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from ..errors import DraftlabError
from .answers import EXERCISES


def _agree(got: Any, wanted: list[str]) -> bool:
    try:
        return list(got) == wanted
    except (TypeError, ValueError):
        return False


def _shown(value: Any) -> str:
    return f"{value!r:.200}"


def _judge(function: Callable[..., Any]) -> str:
    exercise, name = EXERCISES[function.__name__], function.__name__
    look, outputs = f"Look again at {exercise.section}.", []
    calls = [f"{name}({', '.join(map(_shown, case))})" for case in exercise.cases]
    for call, case in zip(calls, exercise.cases, strict=True):
        try:
            outputs.append(function(*deepcopy(case)))
        except Exception as error:  # a reader's slip must not stop Run All
            return f"Not yet: {call} raised {type(error).__name__}: {error}"
    if all(output is None or output is ... for output in outputs):
        return f"Not tried yet. Make {name} return its answer, and run this cell again."

    def differences(rival: Callable[..., Any]) -> list[int]:
        return [i for i, case in enumerate(exercise.cases) if not _agree(outputs[i], rival(*case))]

    if not (wrong := differences(exercise.right)):
        return "Right."
    hint = next((f"{hint} " for hint, mistake in exercise.mistakes.items() if not differences(mistake)), "")
    got, wanted = outputs[wrong[0]], exercise.right(*exercise.cases[wrong[0]])
    return f"Not yet: {calls[wrong[0]]} gave {_shown(got)}, and should give {_shown(wanted)}.\n{hint}{look}"


def check(function: Callable[..., Any]) -> None:
    """Print "Right", or what is wrong and where to look. The function's name says which exercise it answers."""
    if (name := getattr(function, "__name__", None)) not in EXERCISES:
        raise DraftlabError(f"No exercise is called {name or function!r:.60}. Give check the starter's function.")
    print(_judge(function))
