"""The target as a head's teacher: its own answers, and its hidden states along them."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.nn.utils.rnn import pad_sequence

from ... import storage
from ...decoding import logits_after
from ...devices import instructions
from ...errors import DraftlabError, check_count
from ...models import LocalPair
from ...models.store import read_config
from ...progress import bar
from ...runtimes import Codec, OpenCacheModel
from ...stopping import stoppable
from ..corpus import ANSWERS_KEPT, target_answers
from ..hardware import load

Example = tuple[list[int], list[int]]  # a prompt and its answer
LEAST_LAYERS = 10  # for GenAI to choose taps
KEPT_BYTES = 2e9  # of hidden states. Any beyond that are computed again in each epoch
AT_ONCE = 64  # answers


class Batch(NamedTuple):
    """Texts, padded at their ends. Each tensor begins (texts, places)."""

    tokens: Any
    hidden: Any  # the three taps, side by side
    last: Any  # the last layer's output, from which the target's logits follow
    in_answer: Any


def genai_taps(config: dict[str, Any]) -> list[int]:
    """The layers, counted from 0, whose outputs GenAI hands to a head. EAGLE's own code takes their inputs."""
    kind, layers = config.get("model_type"), config.get("num_hidden_layers", 0)
    if kind != "llama" or layers < LEAST_LAYERS:
        raise DraftlabError(
            f"This head needs a llama target of {LEAST_LAYERS} layers or more, not a {kind} of {layers}. "
            "Choose one such as HuggingFaceTB/SmolLM2-135M-Instruct."
        )
    return [2, layers // 2, layers - 3]


class Teacher:
    """`model` is the target in torch, frozen. On a CPU, OpenVINO does its work, at two to three times the speed."""

    def __init__(self, models: LocalPair, device: str = "CPU", torch_device: str = "cpu") -> None:
        self.taps = genai_taps(read_config(models.target))
        self.models, self.device, self.codec = models, device, Codec(models)
        self.model, self.tokenizer = load(models.pair.target, torch_device)
        self.model.requires_grad_(False)
        self.in_torch = torch_device != "cpu"
        self._kept: dict[tuple[int, ...], Any] = {}
        self._room = KEPT_BYTES

    def autocast(self) -> Any:
        """A context that computes in bf16 where the hardware can. Elsewhere that would be much slower than f32."""
        kind = self.model.device.type
        if kind == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = kind == "cpu" and "bf16" in instructions()
        return torch.autocast(kind, torch.bfloat16, enabled=native)

    def answers(self, prompts: Sequence[str], max_new_tokens: int, path: Path) -> list[Example]:
        """Greedy answers. Each finished batch is saved to `path`, and not run again."""
        check_count("max_new_tokens", max_new_tokens, least=2)
        if self.in_torch:
            self._answer_in_torch(prompts, max_new_tokens, path)
        return target_answers(self.models, self.device, prompts, max_new_tokens, path, AT_ONCE)

    @stoppable(ANSWERS_KEPT)
    def _answer_in_torch(self, prompts: Sequence[str], max_new_tokens: int, path: Path) -> None:
        answers = (storage.load_cached(path, "answers") or {}).get("answers", {})
        todo, stops = [prompt for prompt in prompts if prompt not in answers], sorted(self.codec.stop_tokens)
        starts, finished = range(0, len(todo), AT_ONCE), math.ceil((len(prompts) - len(todo)) / AT_ONCE)
        for start in bar("Answering", finished + len(starts), iterable=starts, initial=finished, unit="batch"):
            group = todo[start : start + AT_ONCE]
            texts = [torch.tensor(self.codec.encode(prompt), device=self.model.device) for prompt in group]
            ids = pad_sequence(texts, batch_first=True, padding_value=-1, padding_side="left")
            options = {"do_sample": False, "repetition_penalty": 1.0, "eos_token_id": stops, "pad_token_id": stops[0]}
            with self.autocast():
                output = self.model.generate(
                    ids.clamp(min=0), attention_mask=(ids >= 0).long(), max_new_tokens=max_new_tokens, **options
                )
            for prompt, new in zip(group, output[:, ids.shape[1] :].tolist(), strict=True):
                answers[prompt] = new[: next((i + 1 for i, token in enumerate(new) if token in stops), None)]
            storage.save(path, "answers", {"answers": answers})

    def batch(self, examples: Sequence[Example]) -> Batch:
        texts = [prompt + answer for prompt, answer in examples]
        tokens = pad_sequence([torch.tensor(text) for text in texts], batch_first=True).to(self.model.device)
        marks = [torch.arange(len(prompt) + len(answer)) >= len(prompt) for prompt, answer in examples]
        if self.in_torch:
            states = self._states_in_torch(tokens)
        else:
            states = pad_sequence([self._states(text) for text in texts], batch_first=True)
        hidden, last = states.float().tensor_split([-self.model.config.hidden_size], dim=-1)
        return Batch(tokens, hidden, last, pad_sequence(marks, batch_first=True).to(tokens.device))

    @cached_property
    def tapped(self) -> OpenCacheModel:
        """The target in OpenVINO, keeping the taps' outputs and the last layer's."""
        return OpenCacheModel(self.models.target, taps=[*self.taps, -1])

    def _states(self, text: list[int]) -> Any:
        if (states := self._kept.get(tuple(text))) is None:
            logits_after(self.tapped, text)
            states = torch.tensor(self.tapped.hidden).bfloat16()
            if states.nbytes <= self._room:
                self._kept[tuple(text)], self._room = states, self._room - states.nbytes
        return states

    def _states_in_torch(self, tokens: Any) -> Any:
        """By hooks, because the last of Transformers' own `hidden_states` has been through the final norm."""
        outputs, layers = [], self.model.base_model.layers
        hooks = [layers[i].register_forward_hook(lambda _, __, out: outputs.append(out)) for i in (*self.taps, -1)]
        try:
            with torch.no_grad(), self.autocast():
                self.model.base_model(tokens, use_cache=False)
        finally:
            for hook in hooks:
                hook.remove()
        return torch.cat(outputs, dim=-1)
