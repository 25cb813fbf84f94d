"""Generations as coloured text. Model output is escaped, so it stays text."""

import math
from collections.abc import Callable, Sequence
from html import escape

from IPython.display import HTML

from ...decoding import Trace
from .style import COLOURS, MARKS, tint

# Explicit colours read the same in light and dark themes. The classes keep MathJax away from dollar signs.
_PANEL = (
    '<pre class="tex2jax_ignore mathjax_ignore" style="background:#fff;color:#111;margin:0;padding:8px 12px;'
    "border:1px solid #ccc;font-family:monospace;line-height:1.9;white-space:pre-wrap;overflow-wrap:anywhere;"
    '">{}</pre>'
)
# GitHub strips styles, and keeps these.
_TAGS = {"accepted": "mark", "rejected": "s"}


def as_text(text: str) -> str:
    """Each dollar sign gets an element of its own: JupyterLab looks for pairs of them within one."""
    return escape(text).replace("$", "<span>$</span>")


def panel(lines: Sequence[str]) -> HTML:
    return HTML(_PANEL.format("<br>".join(lines)))


def marked(text: str, colour: str, tag: str, mark: str) -> str:
    body = as_text(text.replace("\n", "↵") if text.strip(" ") else "␣" * len(text))
    style = f"background:{tint(colour)};border-bottom:2px solid {colour};margin-right:2px"
    return f'<span style="{style}"><{tag} style="color:inherit;background:none">{body}</{tag}><sup>{mark}</sup></span>'


def rounds_html(
    trace: Trace, piece: Callable[[int], str], prompt: str, confidences: Sequence[Sequence[float]] = ()
) -> HTML:
    """Chains of draft tokens, a pass to a line. With `confidences`, each draft token carries its own."""

    def drafted(text: str, kind: str, confidence: float | None = None) -> str:
        note = "" if confidence is None else f"{math.floor(100 * confidence)}%"
        return marked(text, COLOURS[kind], _TAGS[kind], MARKS[kind] + note)

    def own(text: str) -> str:
        return marked(text, COLOURS["target"], "b", "")

    key = [drafted(f"{kind} draft token", kind) for kind in ("accepted", "rejected")] + [own("the target's own token")]
    lines = [f"Prompt: {as_text(prompt)}", "  ".join(key)]
    if trace.prefill:
        lines.append("first token  " + "".join(own(piece(token.id)) for token in trace.prefill.settled))
    for number, r in enumerate(trace.rounds, 1):
        notes = confidences[number - 1] if confidences else [None] * len(r.guesses)
        spans = [drafted(piece(token.id), token.kind, note) for token, note in zip(r.guesses, notes, strict=False)]
        spans += [own(piece(token.id)) for token in r.settled[r.accepted :]]
        lines.append(f"{f'round {number}':>11}  {'<wbr>'.join(spans)}")
    return panel(lines)
