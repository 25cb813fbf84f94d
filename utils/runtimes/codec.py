"""Between text and tokens: a pair's prompt format, tokenizer and stop tokens."""

from collections.abc import Callable, Sequence
from functools import cached_property

import openvino_genai as genai

from ..decoding.stream import TextStream
from ..errors import DraftlabError, one_line
from ..models import LocalPair
from ..models.store import context_length, read_config
from .settings import check_prompt


class Codec:
    def __init__(self, models: LocalPair) -> None:
        self._models = models
        self.context = context_length(models.target)
        try:
            self.tokenizer = genai.Tokenizer(models.target)
        except RuntimeError as error:
            raise DraftlabError(
                f"Could not load the tokenizer in {models.target}: {one_line(error)}. Export the model again."
            ) from error

    @property
    def _is_chat(self) -> bool:
        return self._models.pair.template is None and bool(self.tokenizer.chat_template)

    def format(self, prompt: str) -> str:
        """The prompt as the model was trained to see it."""
        check_prompt(prompt)
        if self._is_chat:
            return self.tokenizer.apply_chat_template([{"role": "user", "content": prompt}], True)
        return (self._models.pair.template or "{prompt}").replace("{prompt}", prompt)

    def encode(self, prompt: str) -> list[int]:
        """Format the prompt, then tokenize it. A chat template brings its own special tokens."""
        return self.tokenize(self.format(prompt), add_special_tokens=not self._is_chat)

    def tokenize(self, text: str, add_special_tokens: bool = False) -> list[int]:
        return list(self.tokenizer.encode(text, add_special_tokens=add_special_tokens).input_ids.data[0].tolist())

    def decode(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode([int(token) for token in tokens]) if len(tokens) else ""

    def piece(self, token: int) -> str:
        """One token as text, special tokens and any leading space included."""
        anchor = self.tokenizer.decode(self._anchor, skip_special_tokens=False)
        return self.tokenizer.decode([*self._anchor, int(token)], skip_special_tokens=False)[len(anchor) :]

    @cached_property
    def _anchor(self) -> list[int]:
        return self.tokenize("a")  # some tokenizers drop the space that opens a text

    @cached_property
    def stop_tokens(self) -> set[int]:
        found = {self.tokenizer.get_eos_token_id()}
        for name in ("config.json", "generation_config.json"):
            ids = read_config(self._models.target, name).get("eos_token_id")
            found.update(ids if isinstance(ids, list) else [ids])
        if markers := self._models.pair.stop:
            vocab = self.tokenizer.get_vocab()
            found.update(vocab.get(marker.encode(), -1) for marker in markers)
        return {token for token in found if token is not None and token >= 0}

    def stream(self, stop: Sequence[str] = (), on_text: Callable[[str], object] | None = None) -> TextStream:
        """The pair's end markers stop the text too, in case the model spells one out in ordinary tokens."""
        return TextStream(self.decode, (*stop, *self._models.pair.stop), on_text)
