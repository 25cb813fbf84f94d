"""The check for notebook 01's exercise. It holds the answer, so try the exercise first."""

from collections.abc import Callable
from itertools import takewhile
from typing import Any

from .errors import DraftlabError

NAME = "settle_until_end"
CASES = (  # the draft tokens, and the target's choices
    ("sat down <end> and", "sat down <end> and so"),
    ("sat on the sofa", "sat on the mat <end>"),
    ("sat down", "sat down <end>"),
    ("ran <end>", "sat down <end>"),
)


def _settled(draft_tokens: list[str], choices: list[str]) -> list[str]:
    accepted = list(takewhile(lambda pair: pair[0] == pair[1], zip(draft_tokens, choices, strict=False)))
    return choices[: len(accepted) + 1]


def _until_end(tokens: list[str], keep: int = 1) -> list[str]:
    return tokens[: tokens.index("<end>") + keep] if "<end>" in tokens else tokens


def _right(draft_tokens: list[str], choices: list[str]) -> list[str]:
    return _until_end(_settled(draft_tokens, choices))


MISTAKES: dict[str, Callable[[list[str], list[str]], list[str]]] = {
    'Nothing may follow "<end>", even if it was accepted.': _settled,
    '"<end>" itself joins the text.': lambda draft_tokens, choices: _until_end(_settled(draft_tokens, choices), keep=0),
    "A rejected draft token still ends the round.": lambda draft_tokens, choices: _until_end(choices),
}


def _agree(got: Any, wanted: list[str]) -> bool:
    try:
        return list(got) == wanted
    except (TypeError, ValueError):
        return False


def _judge(function: Callable[..., Any]) -> str:
    cases = [(draft_tokens.split(), choices.split()) for draft_tokens, choices in CASES]
    calls = [f"{NAME}({draft_tokens}, {choices})" for draft_tokens, choices in cases]
    outputs = []
    for call, (draft_tokens, choices) in zip(calls, cases, strict=True):
        try:
            outputs.append(function(list(draft_tokens), list(choices)))
        except Exception as error:  # a reader's slip must not stop Run All
            return f"Not yet: {call} raised {type(error).__name__}: {error}"
    if all(output is None or output is ... for output in outputs):
        return f"Not tried yet. Make {NAME} return its answer, and run this cell again."

    def differences(rival: Callable[..., list[str]]) -> list[int]:
        return [i for i, case in enumerate(cases) if not _agree(outputs[i], rival(*case))]

    if not differences(_right):
        return "Right."
    first = differences(_right)[0]
    hint = next((f"{hint} " for hint, mistake in MISTAKES.items() if not differences(mistake)), "")
    fault = f"{calls[first]} gave {outputs[first]!r:.200}, and should give {_right(*cases[first])}"
    return f"Not yet: {fault}.\n{hint}Look again at `settle`."


def check(function: Callable[..., Any]) -> None:
    """Print "Right", or what is wrong and where to look."""
    if (name := getattr(function, "__name__", None)) != NAME:
        raise DraftlabError(f"No exercise is called {name or function!r:.60}. Give check the starter's function.")
    print(_judge(function))
