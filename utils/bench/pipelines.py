"""Our methods' pipelines: loaded in workers as memory allows, warmed up, and emptied before each run."""

from dataclasses import replace
from functools import cache, partial
from typing import Any

import psutil

from ..decoding.theory import priced_speedup
from ..models import LocalPair
from ..models.checks import memory_limit
from ..models.store import weight_bytes
from ..progress import say
from ..runtimes import GenAIEngine, NumpyEngine, Settings, calibrate
from .conversation import Messages, Prompt
from .crowd import BatchingEngine
from .methods import OwnMethod
from .turns import WARM_UP, warm_up
from .worker import Worker

MEMORY_PER_WEIGHT_BYTE = 2.2  # a pipeline's size, until it has been measured


def _forget(engine: Any, method: OwnMethod, options: dict[str, Any]) -> None:
    """An engine empties its caches for a string. For messages it keeps them."""
    if method.engine == "genai":  # its prefix cache lasts as long as the pipeline
        engine.unload()
        engine.generate(Prompt(WARM_UP).messages, replace(method.settings, max_new_tokens=8))
        return
    if "drafters" in options:
        drafts = [drafter.model for drafter in options["drafters"] if hasattr(drafter, "model")]
    else:
        drafts = [engine.draft] if engine.models.draft and (method.settings.how.uses_draft or options) else []
    for model in [engine.target, *drafts]:
        if hasattr(model, "rewind"):
            model.rewind(0)


def _converse(engine: Any, method: OwnMethod, settings: Settings, prompt: Prompt) -> list[dict[str, Any]]:
    is_priced = method.engine == "numpy" and settings.method == "static" and not method.parts
    options, settings = method.options(engine), replace(settings, schema=prompt.schema)

    def ask(messages: Messages, turn: int) -> dict[str, Any]:
        result = engine.generate(messages if prompt.is_conversation else prompt.text, settings, **options)
        row: dict[str, Any] = result.to_dict() | {"times": [round(time, 3) for time in result.times]}
        if is_priced and result.rounds:
            halfway = len(result.prompt_ids) + len(result.token_ids) // 2
            row["predicted_speedup"] = priced_speedup(result.trace, engine.costs.at(halfway))
        return row

    if prompt.is_conversation:
        _forget(engine, method, options)
    return prompt.converse(ask)


def _generate(method: OwnMethod, prompts: list[Prompt], budget: int, engine: Any) -> list[dict[str, Any]]:
    """In the worker."""
    settings = replace(method.settings, max_new_tokens=budget)
    if isinstance(engine, BatchingEngine):
        results = engine.generate_together([prompt.messages for prompt in prompts], settings)
        return [result.to_dict() | dict.fromkeys(("drafted", "accepted", "rounds")) for result in results]
    return [row for prompt in prompts for row in _converse(engine, method, settings, prompt)]


class Pipelines:
    """Keeps as many loaded as memory allows, and always one. Methods that can share loaded models do."""

    def __init__(self, device: str, memory_gb: float | None, batched: bool) -> None:
        self.device, self.batched = device, batched
        self.limit = min(memory_limit(), (memory_gb or float("inf")) * 1e9)
        self.running: dict[Any, tuple[Worker, set[str]]] = {}  # with the methods that are warm in each
        self.sizes: dict[Any, float] = {}
        self.has_unloaded = False
        self.profile = cache(partial(calibrate, device=device))

    def run(self, method: OwnMethod, models: LocalPair, budget: int, prompts: list[Prompt]) -> list[dict[str, Any]]:
        how = method.settings.how
        key = (how.pipeline if method.engine == "genai" else "numpy", models)
        if key not in self.running:
            folders = [models.target, models.draft if how.uses_draft or method.engine == "numpy" else None]
            self.sizes.setdefault(key, MEMORY_PER_WEIGHT_BYTE * sum(weight_bytes(f) for f in folders if f))
            self._make_room(self.sizes[key])
            engine = NumpyEngine if method.engine == "numpy" else BatchingEngine if self.batched else GenAIEngine
            profile = self.profile(models) if method.engine == "numpy" else None
            self.running[key] = Worker(partial(engine, models, self.device, profile=profile)), set()
        worker, warm = self.running[key]
        if method.engine == "genai" and not self.batched and prompts[0].is_conversation:
            warm.clear()  # this run loads and warms a pipeline of its own
        elif method.name not in warm:
            worker.run(partial(_generate, method, [warm_up(prompts[0])], 8), method.name)
            warm.add(method.name)
        rows = worker.run(partial(_generate, method, prompts, budget), method.name)
        self.sizes[key] = max(self.sizes[key], worker.peak)
        return [{"engine": method.engine, **row, "peak_memory_gb": worker.peak / 1e9} for row in rows]

    def _make_room(self, size: float) -> None:
        while self.running and (
            psutil.virtual_memory().available < size
            or size + sum(map(self.sizes.__getitem__, self.running)) > self.limit
        ):
            if not self.has_unloaded:
                say("The pipelines do not all fit in memory, so they are loaded in turn. Loading is not timed.")
            self.has_unloaded = True
            _, (worker, _) = self.running.popitem()
            worker.close()

    def close(self) -> None:
        for worker, _ in self.running.values():
            worker.close()
