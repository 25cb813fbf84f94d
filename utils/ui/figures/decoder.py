"""Pictures of the rounds that the reader's decoder yields."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

from IPython.display import HTML
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from ...course.decoders import Round
from ...errors import DraftlabError
from ...runtimes import Codec
from .style import COLOURS, MARKS, canvas, literal, tint
from .tokens import marked, panel

_BROKEN = "\N{REPLACEMENT CHARACTER}"
_KEY = {
    "accepted": "accepted guess",
    "forced": "forced token",
    "rejected": "rejected guess",
    "target": "the target's own token",
}


class _Shown(NamedTuple):
    text: str
    kind: str  # a key of _KEY


def _pieces(codec: Codec, before: Sequence[int], tokens: Sequence[int]) -> list[str]:
    """A character that takes several tokens is shown at the last of them, and the others are shown as dots."""
    pieces, text = [], list(before)
    for token in tokens:
        piece = codec.piece(token)
        if _BROKEN in piece:
            known = codec.decode(text).replace(_BROKEN, "")
            piece = codec.decode([*text, token]).replace(_BROKEN, "")[len(known) :]
        pieces.append(piece or "…")
        text.append(token)
    return pieces


def _shown(rounds: Iterable[Round], codec: Codec) -> list[list[_Shown]]:
    """For each pass, its guesses and then the target's own token, if it added one."""
    lines: list[list[_Shown]] = []
    answer: list[int] = []
    for guesses, new in rounds:
        guessed = [guess.token for guess in guesses]
        accepted = sum(guess == token for guess, token in zip(guessed, new, strict=False))
        kinds = ["forced" if guess.confidence == 1 else "accepted" for guess in guesses[:accepted]]
        kinds += ["rejected"] * (len(guesses) - accepted)
        line = list(map(_Shown, _pieces(codec, answer, guessed), kinds))
        line += [_Shown(piece, "target") for piece in _pieces(codec, answer, new)[accepted:]]
        lines.append(line)
        answer += new
    if not lines:
        raise DraftlabError("There are no rounds to show. Raise TOKENS, or decode again if these are used up.")
    return lines


def _span(text: str, kind: str) -> str:
    tag = {"rejected": "s", "target": "b", "forced": "i"}.get(kind, "mark")  # GitHub strips styles, and keeps these
    return marked(text, COLOURS[kind], tag, MARKS.get(kind, ""))


def decoder_trace(rounds: Iterable[Round], codec: Codec) -> HTML:
    """An answer as coloured text, a pass to a line. The last line says whether it ended or was cut off."""
    rounds = list(rounds)
    shown = _shown(rounds, codec)
    kinds = {token.kind for line in shown for token in line}
    lines = ["  ".join(_span(words, kind) for kind, words in _KEY.items() if kind in kinds)]
    for number, line in enumerate(shown):
        label = f"round {number}" if number else "first token"
        lines.append(f"{label:>11}  " + "<wbr>".join(_span(*token) for token in line))
    tokens = [token for _, new in rounds for token in new]
    ending = "ended by itself" if tokens[-1] in codec.stop_tokens else "was cut off at its budget of tokens"
    lines.append(f"Tokens: {len(tokens)}. Passes of the target: {len(rounds)}. The answer {ending}.")
    return panel(lines)


def _word(ax: Any, x: float, y: float, text: str, colour: str) -> None:
    ax.add_patch(Rectangle((x + 0.03, y - 0.42), 0.94, 0.84, fc=tint(colour), ec=colour))
    ax.text(x + 0.5, y, literal(text.strip(" ") or "␣"), ha="center", va="center", fontsize=9)


def two_caches(rounds: Iterable[Round], codec: Codec, first: int = 4) -> Figure:
    """What each cache holds after the target's pass, in the first rounds of a decoder that has only a draft."""
    opening, *shown = _shown(islice(rounds, first + 1), codec)
    figure, ax = canvas(height=1 + 0.85 * len(shown), width=9.5)
    text = [token.text for token in opening]
    held = {"draft": 0, "target": 0}
    widest = 6
    for number, line in enumerate(shown):
        guesses = [token for token in line if token.kind != "target"]
        words = text + [guess.text for guess in guesses]
        good = len(text) + sum(guess.kind != "rejected" for guess in guesses)
        # The draft never reads its own last guess.
        lengths = {"draft": len(words) - 1 if guesses else held["draft"], "target": len(words)}
        ax.text(-1.1, 2.6 * number + 0.5, f"round {number + 1}", ha="right", va="center", weight="bold")
        for row, (model, length) in enumerate(lengths.items()):
            y = 2.6 * number + row
            ax.text(-0.1, y, model, ha="right", va="center")
            for x, word in enumerate(words[:length]):
                if x >= good:
                    _word(ax, x, y, f"{word} {MARKS['rejected']}", COLOURS["rejected"])
                else:
                    _word(ax, x, y, word, COLOURS["plain" if x < held[model] else model])
            held[model] = min(length, good)
        text += [token.text for token in line if token.kind != "rejected"]
        widest = max(widest, len(words))
    key = {
        "plain": "already in the cache",
        "draft": "fed to the draft",
        "target": "fed to the target",
        "rejected": "fed, rejected, and rewound next",
    }
    handles = [Patch(fc=tint(COLOURS[kind]), ec=COLOURS[kind], label=label) for kind, label in key.items()]
    figure.legend(handles=handles, loc="outside upper center", ncols=4, frameon=False)
    ax.set(xlim=(-2.3, widest), ylim=(2.6 * max(len(shown), 1) - 1, -0.6))
    ax.axis("off")
    return figure


def priced_round(rounds: Iterable[Round], codec: Codec, worth: Callable[[Any], float], price: float) -> Figure:
    """The last of these rounds: what each guess was worth, beside its price, and what the target made of it."""
    rounds = list(rounds)
    shown = _shown(rounds, codec)[-1]
    guesses = rounds[-1][0]
    worths = [worth(guesses[:n]) for n in range(len(guesses) + 1)]
    labels = [f"“{literal(token.text.strip(' '))}”\n{token.kind}" for token in shown[: len(guesses)]]
    colours = [COLOURS[token.kind] for token in shown[: len(guesses)]]
    figure, ax = canvas(height=3)
    bars = ax.bar(range(len(worths)), worths, 0.6, color=[*colours, "white"], edgecolor=[*colours, COLOURS["plain"]])
    ax.bar_label(bars, fmt="%.2f", padding=2, bbox={"fc": "white", "ec": "none", "pad": 0.5})
    ax.axhline(price, color="black", linestyle="--", linewidth=1)
    ax.annotate(f"price: {price:.2f}", (1, price), (4, 0), ("axes fraction", "data"), "offset points", va="center")
    ax.set_xticks(range(len(worths)), [*labels, "one more\nnot drafted"])
    ax.set(xlabel="the round's guesses, in order", ylabel="worth (tokens)", ylim=(0, 1.2 * max(*worths, price)))
    ax.grid(False)
    return figure
