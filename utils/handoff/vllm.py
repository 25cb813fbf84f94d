"""vLLM: on one GPU, on several, and on Gaudi."""

import json
from shlex import quote
from typing import Any

from .script import (
    HOST,
    SIDES,
    Script,
    ServedModel,
    check_checkpoints,
    check_vocabularies,
    comment,
    commented,
    compare,
    start,
)

ENGINE = None
STATUS = (
    "NOT RUN: the vllm commands were checked against the source of vLLM 0.36 and of its Gaudi plug-in, but never "
    "started. They need curl, and vllm on the PATH. vLLM loads the checkpoints as they are, with nothing to convert."
)
SHARE = "--gpu-memory-utilization 0.45"  # left alone, the first server takes all of the GPU's memory


def check(target: ServedModel, draft: ServedModel, device: str) -> None:
    check_checkpoints("vLLM", target, draft)
    check_vocabularies("vLLM", target, draft, slack=0)


def _heads(model: ServedModel) -> int:
    config = model.source.config()
    heads = config.get("num_attention_heads") or config.get("n_head")
    return heads if isinstance(heads, int) else 1


def _splits(model: ServedModel, cards: int) -> bool:
    """Heads are shared out whole. Key and value heads are too, or are copied if there are fewer than cards."""
    config = model.source.config()
    heads = _heads(model)
    shared = config.get("num_key_value_heads") or heads
    width = config.get("intermediate_size") or cards
    if not (isinstance(shared, int) and isinstance(width, int)):
        return False
    return heads % cards == width % cards == max(shared, cards) % min(shared, cards) == 0


def _servers(script: Script, flags: str, method: dict[str, Any], before: str = "") -> dict[str, str]:
    servers = {
        side: f"{before}vllm serve {quote(script.target.name)} --served-model-name draftlab-{side} \\\n"
        f"    --host {HOST} --port {script.port_of(side)} --no-enable-prefix-caching \\\n"
        f"    --enable-prompt-tokens-details {flags}"
        for side in SIDES
    }
    config = quote(json.dumps(method | {"num_speculative_tokens": script.k}))
    servers["on"] += f" \\\n    --speculative-config {config}"
    return servers


def _with_draft(script: Script, flags: str) -> dict[str, str]:
    servers = _servers(script, flags, {"method": "draft_model", "model": script.draft.name})
    servers["on"] += " \\\n    --per-request-spec-decode-metrics summary"  # refused without speculation
    return servers


def _several_gpus(script: Script) -> list[str]:
    if cards := next((n for n in (4, 2) if _splits(script.target, n) and _splits(script.draft, n)), None):
        servers = _with_draft(script, f"{SHARE} --tensor-parallel-size {cards}")
        return [
            comment(f"To split each layer over {cards} GPUs, start these instead:"),
            *map(commented, servers.values()),
        ]
    model = script.draft if _splits(script.target, 2) else script.target
    reason = f"the layers of {model.name}, with {_heads(model)} attention heads, do not split evenly over 2 or 4"
    return [comment(f"There is no command for several GPUs: {reason}.")]


def _gaudi(script: Script) -> list[str]:
    cards = next((n for n in (8, 4, 2) if _splits(script.target, n)), 1)
    lookup = {"method": "ngram", "prompt_lookup_min": 2, "prompt_lookup_max": 5}
    servers = _servers(script, f"--tensor-parallel-size {cards}", lookup, "PT_HPU_ENABLE_LAZY_COLLECTIVES=true ")
    note = (
        f"On {cards} Gaudi card{'s' * (cards > 1)}, start these instead. That plug-in takes no separate draft, "
        "so this is prompt lookup, for which K was not measured. Without cards for both servers, start one at a time, "
        "and give bench that server alone, with the same --out."
    )
    return [comment(note), *map(commented, servers.values())]


def steps(script: Script) -> list[list[str]]:
    return [
        start(script, _with_draft(script, SHARE), "v1"),
        _several_gpus(script),
        _gaudi(script),
        compare(script, "v1"),
    ]
