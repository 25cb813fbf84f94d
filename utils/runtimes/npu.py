"""What GenAI's pipelines need when a model runs on an NPU."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import DraftlabError
from ..models import Pair
from ..models.sources import Source

GRAPH = "openvino_model.xml"
_ASYMMETRIC = re.compile(rb'element_type="u4"|<mode value="int[48]_asym"')


def is_npu(*devices: str) -> bool:
    """Whether any of these is one."""
    return any(device.startswith("NPU") for device in devices)


def check_not_npu(*devices: str) -> None:
    if is_npu(*devices):
        raise DraftlabError("The numpy engine needs dynamic shapes, which the NPU lacks. Choose CPU or GPU.")


def beside_npu(properties: Mapping[str, Any], device: str) -> dict[str, Any]:
    """The properties for one model of a pipeline that has a model on an NPU."""
    if is_npu(device):
        return dict(properties)
    npu_only = ("NPU", "MAX_PROMPT_LEN", "MIN_RESPONSE_LEN")
    kept = {name: value for name, value in properties.items() if not name.startswith(npu_only)}
    if device.startswith("GPU"):  # this pipeline copies the cache to drop a guess, and cannot read a compressed one
        kept.setdefault("KV_CACHE_PRECISION", "f16")
    return kept


def _refusal(name: str) -> DraftlabError:
    return DraftlabError(
        f"An NPU needs symmetric weights, and those of {name} are not. Use CPU or GPU, or give a folder made by "
        "optimum-cli export openvino --weight-format int4 --sym --ratio 1.0 --group-size 128."
    )


def check_graph(graph: Path, name: str) -> None:
    """Asymmetric weights can end the process inside the NPU's compiler."""
    if _ASYMMETRIC.search(graph.read_bytes()):
        raise _refusal(name)


def _check_source(source: Source) -> None:
    if folder := source.ready():
        check_graph(folder / GRAPH, source.name)
    elif source.listing and source.listing.is_openvino:
        check_graph(source.listing.download_file(GRAPH), source.name)
    elif source.precision != "fp16":  # the converter never compresses symmetrically
        raise _refusal(source.name)


def check_before_download(pair: Pair, device: str, draft_device: str | None, precision: str = "ordinary") -> None:
    """It fetches no weights. `draft_device` is None if the draft will not run."""
    if is_npu(device):
        _check_source(Source(pair.target, pair.target_precision if precision in ("ordinary", "fastest") else precision))
    if pair.draft and draft_device and is_npu(draft_device):
        _check_source(Source(pair.draft, pair.draft_precision))
