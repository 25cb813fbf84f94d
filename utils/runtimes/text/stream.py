"""Tokens in, text out: whole characters only, and nothing at or past a stop string."""

import re
from collections.abc import Callable, Sequence

from ...decoding.model import shared_prefix

INCOMPLETE = "\N{REPLACEMENT CHARACTER}"
# Some detokenizers close up " ." or " n't". An ending that could begin one of those waits for the next token.
UNSETTLED = re.compile(r" (n'?|'[vr]?)?\Z")
SPACE = " \t\r\n"


class TextStream:
    """`tokens` ends with the one that completed a stop string; `text` ends just before that string.

    A text that opens with `marker`, after any white space, is a tool call, which no stop string cuts.
    """

    def __init__(
        self,
        detokenize: Callable[[list[int]], str],
        stop: Sequence[str] = (),
        on_text: Callable[[str], object] | None = None,
        marker: str = "",
    ) -> None:
        self.detokenize = detokenize
        self.stop = stop
        self._on_text = on_text
        self._marker = marker
        self.tokens: list[int] = []
        self.text = ""
        self.stopped = False
        self._held = ""  # decoded, but possibly the start of a stop string
        self._anchor = self._done = 0  # tokens[_anchor:_done] is context: spacing can depend on the token before

    def push(self, token: int) -> None:
        if self.stopped:
            return
        self.tokens.append(token)
        fresh = self._fresh()
        whole = fresh.rstrip(INCOMPLETE)
        settled = whole == fresh and not UNSETTLED.search(fresh)
        if whole and (settled or any(stop in self._held + whole for stop in self.stop)):
            self._anchor, self._done = self._done, len(self.tokens)
            self._release(whole, final=False)

    def close(self) -> None:
        """Release what was held back."""
        if not self.stopped:
            self._release(self._fresh(), final=True)
            self._done = len(self.tokens)

    def _fresh(self) -> str:
        """If a later token rewrites what is out already, the new wording follows it. No letter is lost."""
        known = self.detokenize(self.tokens[self._anchor : self._done])
        now = self.detokenize(self.tokens[self._anchor :])
        return now[shared_prefix(known, now) :]

    def _release(self, fresh: str, final: bool) -> None:
        text = self._held + fresh
        if self._marker:
            opening = text.lstrip(SPACE)
            if opening.startswith(self._marker):
                self.stop = ()
            elif self._marker.startswith(opening) and not final:
                self._held = text
                return
            self._marker = ""
        hits = [text.index(stop) for stop in self.stop if stop in text]
        self.stopped = bool(hits)
        if hits or final:
            cut = min(hits, default=len(text))
        else:
            starts = (i for i in range(len(text)) if any(stop.startswith(text[i:]) for stop in self.stop))
            cut = next(starts, len(text))
        self.text += text[:cut]
        self._held = text[cut:]
        if cut and self._on_text:
            self._on_text(text[:cut])
