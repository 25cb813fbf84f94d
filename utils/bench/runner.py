"""Run methods against each other: warmed up, taking turns, and saved row by row."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from .. import storage
from ..decoding.loop import check_room
from ..decoding.model import shared_prefix
from ..devices import describe_machine, library_versions, resolve_device
from ..errors import DraftlabError, check_count
from ..models import LocalPair, Pair, find_pair, prepare
from ..models.resources import memory_limit
from ..models.store import weight_bytes
from ..progress import bar, say
from ..runtimes import Codec, Settings
from .choose import resolve_precision
from .prompts import Prompt, standard_prompts
from .report import Report, reference_for
from .worker import Worker

METHODS = ("stock", "static", "dynamic", "lookup", "plain", "auto")
WARM_UP = "Repeat this three times: the quick brown fox jumps over the lazy dog."
Peer = Callable[[list[int], int], dict[str, Any]]  # another program: (prompt ids, budget) -> the fields of a row


@dataclass(frozen=True)
class Method:
    engine: str
    settings: Settings

    @property
    def process(self) -> str:
        """Methods that can share loaded models do."""
        if self.engine == "numpy":
            return "numpy"
        return "draft" if self.settings.needs_draft else self.settings.method


def find_method(name: str) -> Method:
    if name in METHODS:
        engine = "numpy" if name in ("plain", "auto") else "genai"
        return Method(engine, Settings(method="plain" if name == "stock" else name))
    if re.fullmatch(r"k[1-9][0-9]?", name):
        return Method("numpy", Settings(method="static", k=int(name[1:])))
    raise DraftlabError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}, or k1, k2, ...")


class _Workers:
    """Keeps as many pipelines loaded as memory allows."""

    def __init__(self, models: Mapping[str, LocalPair], device: str) -> None:
        self.models, self.device = models, device
        self.running: dict[str, Worker] = {}
        self.warm: set[Method] = set()

    def generate(self, method: Method, prompt: str, budget: int) -> dict[str, Any]:
        models = self.models[method.engine]
        if method.process not in self.running:
            self._make_room(2.2 * (weight_bytes(models.target) + weight_bytes(models.draft)))
            self.running[method.process] = Worker(method.engine, models, self.device)
        worker = self.running[method.process]
        if method not in self.warm:
            worker.generate(WARM_UP, replace(method.settings, max_new_tokens=8))
            self.warm.add(method)
        return worker.generate(prompt, replace(method.settings, max_new_tokens=budget))

    def _make_room(self, size: float) -> None:
        while self.running and (
            psutil.virtual_memory().available < size or (len(self.running) + 1) * size > memory_limit()
        ):
            name, worker = self.running.popitem()
            worker.close()
            self.warm = {method for method in self.warm if method.process != name}

    def close(self) -> None:
        for worker in self.running.values():
            worker.close()


def _check_same(out: Path, stored: Mapping[str, Any], fresh: Mapping[str, Any]) -> None:
    if changed := [key for key, value in fresh.items() if stored.get(key) != value]:
        raise DraftlabError(
            f"{out} holds a run that differs in: {', '.join(changed)}. Choose another output file, or delete that one."
        )


def _mark_matches(rows: list[dict[str, Any]]) -> None:
    """Compare each row's tokens with plain decoding of the same model, once that has run."""
    texts = {(row["method"], row["prompt_index"]): row["token_ids"] for row in reversed(rows)}
    for row in rows:
        plain = texts.get((reference_for(row), row["prompt_index"]))
        row["text_matched"] = None if plain is None else plain == row["token_ids"]
        differs = plain is not None and not row["text_matched"]
        row["first_difference"] = shared_prefix(plain or [], row["token_ids"]) if differs else None


def benchmark(
    pair: str | Pair,
    prompts: Sequence[Prompt] | None = None,
    *,
    methods: Sequence[str] = METHODS,
    repeats: int = 3,
    max_new_tokens: int = 64,
    device: str = "CPU",
    precision: str = "fastest",
    out: str | Path | None = None,
    peers: Mapping[str, Peer] | None = None,
) -> Report:
    """If `out` holds rows of the same set-up, only the missing ones are run.

    `precision` is the format of the target that plain, auto and k1, k2, ... use.
    """
    check_count("repeats", repeats)
    check_count("max_new_tokens", max_new_tokens)
    pair, device, peers = find_pair(pair), resolve_device(device), peers or {}
    prompts = standard_prompts() if prompts is None else prompts
    ours = {name: find_method(name) for name in methods}
    if not prompts or not ours:
        raise DraftlabError("A benchmark needs at least 1 prompt and 1 method.")
    setup = {
        "pair": {"name": pair.name, "target": pair.target, "draft": pair.draft},
        "max_new_tokens": max_new_tokens,
        "prompts": [asdict(prompt) for prompt in prompts],
        "hardware": describe_machine(device),
        "libraries": library_versions(),
    }
    path = Path(out).expanduser() if out else None
    stored = storage.load(path, "results") if path and path.exists() else {}
    if path and stored:
        _check_same(path, stored, setup)

    models = prepare(pair)
    codec = Codec(models)
    ids = [codec.encode(prompt.text) for prompt in prompts]
    check_room(max(map(len, ids)), max_new_tokens, codec.context)
    chosen, fast = stored.get("precision"), models
    if any(method.engine == "numpy" for method in ours.values()):
        chosen = chosen if chosen and precision == "fastest" else resolve_precision(models, device, precision)
        if path and stored.get("precision"):
            _check_same(path, stored, {"precision": chosen})
        fast = models.with_target(chosen)

    rows: list[dict[str, Any]] = stored.get("rows", [])
    content = {**setup, "precision": chosen, "rows": rows}
    done = {(row["repeat"], row["prompt_index"], row["method"]) for row in rows}
    names = [*ours, *peers]
    turns = [
        (repeat, index, names[(repeat + index + turn) % len(names)])  # each prompt starts with a different method
        for repeat in range(repeats)
        for index in range(len(prompts))
        for turn in range(len(names))
    ]
    todo = [turn for turn in turns if turn not in done]
    if path:
        storage.save(path, "results", content)
    if done:
        say(f"Resuming: {len(turns) - len(todo)} of {len(turns)} runs are done.")
    workers = _Workers({"genai": models, "numpy": fast}, device)
    try:
        for repeat, index, name in bar("Benchmark", len(todo), iterable=todo, unit="run"):
            if name in ours:
                measured = {
                    "engine": ours[name].engine,
                    **workers.generate(ours[name], prompts[index].text, max_new_tokens),
                }
            else:
                measured = {"engine": "peer", **peers[name](ids[index], max_new_tokens)}
            rows.append(
                {
                    "workload": prompts[index].workload,
                    "prompt_index": index,
                    "method": name,
                    "repeat": repeat,
                    **measured,
                }
            )
            _mark_matches(rows)
            if path:
                storage.save(path, "results", content)
    finally:
        workers.close()
    return Report(content)
