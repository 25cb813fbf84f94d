"""OpenVINO GenAI's pipelines, set up so that their methods can be compared."""

import secrets
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from queue import Empty, SimpleQueue
from time import perf_counter
from typing import Any

import numpy as np
import openvino as ov
import openvino_genai as genai

from ..decoding.loop import check_room
from ..errors import DraftlabError, one_line
from ..models.store import context_length
from .base import Engine
from .codec import Codec
from .collect import OnText, collect
from .result import Result
from .settings import Settings


class _Relay(genai.StreamerBase):
    """Hands tokens to the caller's thread. GenAI swallows what a streamer raises, Ctrl-C included."""

    def __init__(self) -> None:
        super().__init__()
        self.queue: SimpleQueue[tuple[int, float] | None] = SimpleQueue()
        self.began, self.wanted = perf_counter(), True

    def write(self, token: Any) -> genai.StreamingStatus:
        now = perf_counter() - self.began
        for one in token if isinstance(token, Sequence) else [token]:
            self.queue.put((int(one), now))
        return genai.StreamingStatus.RUNNING if self.wanted else genai.StreamingStatus.STOP

    def end(self) -> None:
        pass

    def arrivals(self) -> Iterator[tuple[int, float]]:
        while True:
            with suppress(Empty):  # on Windows, a wait without a timeout cannot be interrupted
                if (arrival := self.queue.get(timeout=0.2)) is None:
                    return
                yield arrival


def run_pipeline(
    pipe: genai.LLMPipeline,
    codec: Codec,
    prompt: str,
    config: genai.GenerationConfig,
    *,
    stop: Sequence[str] = (),
    on_text: OnText = None,
) -> Result:
    """`pipe.generate` on the formatted prompt, with each token timed. It can be interrupted."""
    ids = codec.encode(prompt)
    check_room(len(ids), config.max_new_tokens, codec.context)
    relay = _Relay()

    def arrivals() -> Iterator[tuple[int, float]]:
        for count, arrival in enumerate(relay.arrivals(), 1):
            yield arrival
            if count == config.max_new_tokens or (arrival[0] in config.stop_token_ids and not config.ignore_eos):
                return
        job.result()  # raises what the pipeline raised

    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(pipe.generate, ov.Tensor(np.array([ids], np.int64)), config, relay)
        job.add_done_callback(lambda _: relay.queue.put(None))
        try:
            result = collect(arrivals(), codec, ids, stop, on_text)
        finally:
            relay.wanted = False
    return _with_counts(result, job.result(), config)


def _with_counts(result: Result, output: Any, config: genai.GenerationConfig) -> Result:
    gained = list(output.perf_metrics.raw_metrics.m_batch_sizes)  # tokens from each target pass
    rounds = max(len(gained) - 1, 0)
    if hasattr(metrics := output.extended_perf_metrics, "get_num_draft_tokens"):
        drafted, accepted = metrics.get_num_draft_tokens(), metrics.get_num_accepted_tokens()
    elif config.max_ngram_size:  # lookup keeps no counts, and pads every round to K guesses
        room = [config.max_new_tokens - done - 1 for done in accumulate(gained[:-1])]
        drafted = sum(max(min(config.num_assistant_tokens, left), 0) for left in room)
        accepted = sum(gained[1:]) - rounds
    else:
        drafted = accepted = 0
    return replace(result, drafted=drafted, accepted=accepted, rounds=rounds)


def _config(settings: Settings, stop_tokens: set[int]) -> genai.GenerationConfig:
    """Explicit throughout: left alone, a plain pipeline and a draft pipeline start from different defaults."""
    config = genai.GenerationConfig(max_new_tokens=settings.max_new_tokens)
    config.stop_token_ids = stop_tokens
    if not settings.sampling.greedy:
        config.do_sample, config.temperature, config.top_p = True, settings.temperature, settings.top_p
        config.rng_seed = secrets.randbits(31) if settings.seed is None else settings.seed % 2**32
        if settings.top_k:
            config.top_k = settings.top_k
    if settings.method in ("static", "lookup"):
        config.num_assistant_tokens = min(settings.k, settings.max_new_tokens)
    if settings.method == "lookup":
        config.max_ngram_size = 3
    if settings.method == "dynamic":
        config.assistant_confidence_threshold = settings.threshold
        config.logprobs = 1  # without it, greedy decoding ignores the threshold
    return config


class GenAIEngine(Engine):
    """Holds one pipeline at a time, and frees it before loading another kind."""

    @cached_property
    def _loaded(self) -> dict[str, genai.LLMPipeline]:
        return {}

    @property
    def _on_npu(self) -> bool:
        return any(name.startswith("NPU") for name in (self.device, self.draft_device))

    def _pipeline(self, kind: str) -> genai.LLMPipeline:
        if kind not in self._loaded:
            self._loaded.clear()
            options = dict(self._properties)
            if not self._on_npu:
                options["scheduler_config"] = genai.SchedulerConfig()  # a new one has prefix caching off
            try:
                if kind == "draft":
                    options["draft_model"] = genai.draft_model(self.models.draft, self.draft_device, **self._properties)
                elif kind == "lookup":
                    options["prompt_lookup"] = True
                self._loaded[kind] = genai.LLMPipeline(self.models.target, self.device, **options)
            except RuntimeError as error:
                raise DraftlabError(
                    f"GenAI could not load {self.models.pair.name} on {self.device}: {one_line(error)}. "
                    "Try CPU, or the numpy engine."
                ) from error
        return self._loaded[kind]

    def generate(self, prompt: str, settings: Settings | None = None, on_text: OnText = None) -> Result:
        settings = settings or Settings()
        if objection := settings.genai_objection:
            raise DraftlabError(f"{objection}. Use the numpy engine.")
        if self._on_npu and settings.method in ("dynamic", "lookup"):
            raise DraftlabError("On an NPU, GenAI speculates with static K only. Use the method static, or CPU.")
        length = len(self.codec.encode(prompt))
        check_room(length, settings.max_new_tokens, self.codec.context)
        if settings.needs_draft:
            check_room(length, settings.max_new_tokens, context_length(self.models.draft), "draft")
        pipe = self._pipeline("draft" if settings.needs_draft else settings.method)
        config = _config(settings, self.codec.stop_tokens)
        return run_pipeline(pipe, self.codec, prompt, config, stop=settings.stop, on_text=on_text)
