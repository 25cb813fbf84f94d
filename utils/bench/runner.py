"""Run methods against each other: warmed up, taking turns, and saved row by row."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from ..decoding.generation import check_room
from ..devices import describe_machine, resolve_device
from ..errors import DraftlabError, check_number
from ..models import LocalPair, Pair, find_pair
from ..runtimes import Codec, npu
from ..versions import library_versions
from .conversation import Prompt
from .lineup import definition, line_up, ordinary_models
from .methods import METHODS, OwnMethod, check_name, choose_methods
from .pipelines import Pipelines
from .report import Report
from .results import describe_pair, open_results
from .turns import WARM_UP, Plan, Prompts, Run, check_plan, take_turns

__all__ = ["METHODS", "WARM_UP", "Peer", "benchmark"]

# Another program: (prompt ids, budget) -> the fields of a row. A dict in its `definition` is saved with the set-up.
Peer = Callable[[list[int], int], dict[str, Any]]


def _check_options(plan: Plan, batched: bool, peers: Mapping[str, Peer], memory_gb: float | None) -> None:
    if batched and peers:
        raise DraftlabError("peers serve one user at a time. Leave out users or peers.")
    if batched or peers:
        plan.refuse_later_turns("users" if batched else "peers")
    if batched and any(prompt.schema is not None for prompt in plan.prompts):
        raise DraftlabError("Schemas are timed for one user at a time. Leave out users, or measure a server.")
    if memory_gb is not None:
        check_number("memory_gb", memory_gb, 0, above=True)
    for name in peers:
        check_name(name)


def _check_room(plan: Plan, codec: Codec) -> None:
    for prompt in plan.prompts:
        earlier_answers = len(prompt.later) * plan.budget
        check_room(len(codec.encode(prompt.without_answers())) + earlier_answers, plan.budget, codec.context)


def _run_peer(peer: Peer, codec: Codec, budget: int, prompts: list[Prompt]) -> list[dict[str, Any]]:
    texts = [codec.encode(prompt.messages) for prompt in prompts]
    return [{"engine": "peer", "prompt_tokens": len(ids), **peer(ids, budget)} for ids in texts]


def benchmark(
    pair: str | Path | Pair | LocalPair,
    prompts: Prompts = None,
    *,
    methods: Sequence[str | OwnMethod] | None = None,
    repeats: int = 3,
    max_new_tokens: int = 64,
    device: str = "CPU",
    precision: str = "fastest",
    out: str | Path | None = None,
    peers: Mapping[str, Peer] | None = None,
    memory_gb: float | None = None,
    users: Sequence[int] | int | None = None,
) -> Report:
    """If `out` holds rows of the same set-up, only the missing ones are run.

    A prompt is a string, a list of messages, a `Prompt`, or a dict like a row of a prompt file.
    `precision` is the format of the target that plain, auto and k1, k2, ... use; a `LocalPair` is run as it is
    unless a format is named. Pipelines are unloaded to keep those in memory within `memory_gb`.
    With `users`, GenAI's methods run on its batching pipeline, with that many prompts at once.
    """
    batched, peers = users is not None, peers or {}
    plan = check_plan(prompts, repeats, max_new_tokens, 1 if users is None else users)
    _check_options(plan, batched, peers, memory_gb)
    given = pair if isinstance(pair, LocalPair) else find_pair(pair)
    pair, device = given.pair if isinstance(given, LocalPair) else given, resolve_device(device)
    ours = choose_methods(methods, has_draft=given.draft is not None, batched=batched)
    precision = "ordinary" if isinstance(given, LocalPair) and precision == "fastest" else precision
    if not isinstance(given, LocalPair):
        with_draft = any(method.settings.how.uses_draft and not method.draft for method in ours.values())
        npu.check_before_download(pair, device, device if with_draft else None)
    machine = {"hardware": describe_machine(device), "libraries": library_versions()}

    with open_results(out) as results, closing(Pipelines(device, memory_gb, batched)) as pipelines:
        results.require(plan.setup | machine | {"pair": describe_pair(pair), "batched": batched})
        models = ordinary_models(given, results)
        _check_room(plan, codec := Codec(models))
        used = line_up(ours, models, device, precision, results)
        results.define(
            {name: definition(method, used[name]) for name, method in ours.items()}
            | {name: {"engine": "peer", **getattr(peer, "definition", {})} for name, peer in peers.items()}
        )
        profiles = [pipelines.profile(used[name]) for name, method in ours.items() if method.engine == "numpy"]
        if profiles:  # all are made now, while nothing else is loaded
            results.content["profile"] = profiles[0].to_dict() | {"text": str(profiles[0])}
        runs: dict[str, Run] = {name: partial(pipelines.run, ours[name], used[name], plan.budget) for name in ours}
        runs |= {name: partial(_run_peer, peer, codec, plan.budget) for name, peer in peers.items()}
        take_turns(results, runs, plan)
    rows = [row for row in results.rows if row["method"] in runs and row["users"] in plan.users]
    return Report({**results.content, "rows": rows}, results.path)
