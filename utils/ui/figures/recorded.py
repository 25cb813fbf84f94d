"""A real run, replayed with no model. `python -m tools.record` makes the recording."""

import io
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from IPython import display
from PIL import Image, ImageDraw, ImageFont

from ...decoding import Round, Token, Trace
from ...errors import DraftlabError
from .style import COLOURS, tint
from .tokens import rounds_html

RECORDING = Path(__file__).with_name("recording.json")
STAMP = {"format": "draftlab-recording", "format_version": 1}

_COLUMNS, _CHAR, _LINE, _MARGIN = 45, 9, 24, 14  # characters across a panel, then pixels
_PANEL = _COLUMNS * _CHAR + 2 * _MARGIN
_WIDTH = 2 * _PANEL + 3 * _MARGIN
_FRAME_MS, _PAUSE_MS = 100, 4000
_CLEAR = 63  # the palette's last colour, which leaves a pixel as it was


def load(path: Path | None = None) -> dict[str, Any]:
    path = path or RECORDING
    try:
        recording = json.loads(path.read_text("utf-8"))
    except (OSError, ValueError):
        recording = None
    if not isinstance(recording, dict) or not STAMP.items() <= recording.items():
        raise DraftlabError(f"{path} holds no recording that this release reads. Make one: python -m tools.record")
    return recording


def _rounds(run: dict[str, Any]) -> list[Round]:
    return [
        Round(**r | {name: [Token(*token) for token in r[name]] for name in ("guesses", "settled")})
        for r in run["rounds"]
    ]


def recorded_trace(upto: int | None = None) -> display.HTML:
    """The first `upto` rounds of the recorded prompt, with a fixed K."""
    recording = load()
    prefill, *rounds = _rounds(recording["runs"]["static"])
    trace = Trace(prefill=prefill, rounds=rounds[:upto])

    def piece(token: int) -> str:
        return str(recording["pieces"][str(token)])

    return rounds_html(trace, piece, recording["prompt"])


def _wrap(pieces: Sequence[str]) -> Iterator[tuple[int, int, int, str]]:
    """(token, line, column, text) for each stretch of a token that lies on one line."""
    line = column = 0
    for index, piece in enumerate(pieces):
        for breaks, text in enumerate(piece.expandtabs(4).split("\n")):
            if breaks:
                line, column = line + 1, 0
            for start in range(0, len(text), _COLUMNS):
                part = text[start : start + _COLUMNS]
                if column + len(part) > _COLUMNS:
                    line, column, part = line + 1, 0, part.removeprefix(" ")
                if part:
                    yield index, line, column, part
                column += len(part)


class _Race:
    def __init__(self, recording: dict[str, Any]) -> None:
        fonts = Path(matplotlib.get_data_path(), "fonts", "ttf")
        self.mono, self.mono_bold, self.bold, self.small = (
            ImageFont.truetype(fonts / f"DejaVu{name}.ttf", size, layout_engine=ImageFont.Layout.BASIC)
            for name, size in (("SansMono", 15), ("SansMono-Bold", 15), ("Sans-Bold", 16), ("Sans", 13))
        )
        self.recording = recording
        self.runs = plain, auto = [recording["runs"][name] for name in ("plain", "auto")]
        settled = [r.settled for r in _rounds(auto)]
        self.kinds = (
            ["plain"] * len(plain["ids"]),
            [token.kind.replace("plain", "corrected") for tokens in settled for token in tokens],
        )
        self.passes = range(len(plain["ids"]) + 1), [0, *(n for n, tokens in enumerate(settled, 1) for _ in tokens)]
        pieces = recording["pieces"] | dict.fromkeys(map(str, recording["stop_tokens"]), "")
        self.texts = [list(_wrap([pieces[str(token)] for token in run["ids"]])) for run in self.runs]
        self.bottom = 118 + _LINE * (1 + max((line for text in self.texts for _, line, _, _ in text), default=0))
        self.seconds = [run["times"][-1] for run in self.runs]

    def _token(self, pen: ImageDraw.ImageDraw, x: int, y: int, text: str, kind: str) -> None:
        box = (x, y - 1, x + _CHAR * len(text) - 2, y + 19)
        own = kind in ("corrected", "bonus")
        if kind == "accepted":
            pen.rectangle(box, tint(COLOURS[kind]))
            pen.rectangle((x, y + 18, *box[2:]), COLOURS[kind])
        elif own:
            pen.rectangle(box, tint(COLOURS["target"]))
        for i, character in enumerate(text):
            pen.text((x + _CHAR * i, y), character, "#111111", self.mono_bold if own else self.mono)

    def _fitted(self, text: str) -> str:
        text = " ".join(text.split())[:300]
        while self.small.getlength(text) > _WIDTH - 2 * _MARGIN:
            text = text[:-2] + "…"
        return text

    def frame(self, now: float) -> Image.Image:
        image = Image.new("RGB", (_WIDTH, self.bottom + 66), "white")
        pen = ImageDraw.Draw(image)
        pen.text((_MARGIN, 12), self._fitted(f"Prompt: {self.recording['prompt']}"), "#111111", self.small)
        for side, title in enumerate(("Autoregressive decoding", "Speculative decoding")):
            left, run = _MARGIN + side * (_PANEL + _MARGIN), self.runs[side]
            pen.rectangle((left, 40, left + _PANEL, self.bottom), outline="#BBBBBB")
            left += _MARGIN
            count, done = sum(time <= now for time in run["times"]), now >= self.seconds[side]
            state = f"{count} tokens, {self.passes[side][count]} target passes, {min(now, self.seconds[side]):.1f} s"
            if done:
                state += f": {self.seconds[0] / self.seconds[1]:.1f}x the speed" if side else ": finished"
            pen.text((left, 50), title, "#111111", self.bold)
            pen.text((left, 74), state, "#444444", self.small)
            for index, line, column, text in self.texts[side]:
                if index < count:
                    self._token(pen, left + _CHAR * column, 106 + _LINE * line, text, self.kinds[side][index])
        x = _MARGIN
        for kind, label in (
            ("accepted", "accepted draft token"),
            ("corrected", "the target's own token"),
        ):
            self._token(pen, x, self.bottom + 12, label, kind)
            x += _CHAR * (len(label) + 3)
        credit = "A real run, at its own speed: {target} on {cpu}".format(**self.recording)
        pen.text((_MARGIN, self.bottom + 42), self._fitted(credit), "#444444", self.small)
        return image


def animate(recording: dict[str, Any], kind: str) -> bytes:
    """The race as a "gif" or an animated "png". It opens on the finish, which a viewer that shows stills keeps."""
    race = _Race(recording)
    finish = race.frame(math.inf)
    palette = finish.quantize(_CLEAR, Image.Quantize.FASTOCTREE)
    colours = (palette.getpalette() or [])[: 3 * _CLEAR]
    colours = [255 if channel > 250 else channel for channel in colours]
    steps = math.ceil(1000 * max(race.seconds) / _FRAME_MS)
    frames, before = [], None
    for now in (math.inf, *(step * _FRAME_MS / 1000 for step in range(steps)), math.inf):
        pixels = np.asarray(race.frame(now).quantize(palette=palette, dither=Image.Dither.NONE))
        frames.append(Image.fromarray(pixels if before is None else np.where(pixels == before, _CLEAR, pixels)))
        frames[-1].putpalette(colours + [0] * (3 * (_CLEAR + 1) - len(colours)))
        before = pixels
    buffer = io.BytesIO()
    over = {"blend": 1} if kind == "png" else {"disposal": 1, "optimize": False}
    durations = [_FRAME_MS] * (steps + 1) + [_PAUSE_MS]
    frames[0].save(
        buffer, kind, save_all=True, append_images=frames[1:], duration=durations, loop=0, transparency=_CLEAR, **over
    )
    return buffer.getvalue()


def recorded_race() -> display.Image:
    """Plain and speculative decoding side by side, at their recorded speed. It moves wherever a PNG can be shown."""
    return display.Image(animate(load(), "png"), format="png")
