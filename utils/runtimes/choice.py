"""Which engine runs a generation. GenAI does wherever it is exact, and the numpy engine does the rest."""

import platform
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import openvino_genai as genai

from ..errors import DraftlabError
from ..models import LocalPair
from .npu import check_not_npu, is_npu
from .settings import Settings
from .text.codec import load_tokenizer
from .text.grammar import Lark

_PROBE = "Could you please tell me something about OpenVINO.GenAI?"  # the text on which GenAI compares tokenizers


@cache
def refusal() -> str:
    """GenAI refuses a scheduler that it lacks before it looks for a model, so the question needs none."""
    try:
        genai.LLMPipeline(Path(__file__).with_name("no model"), "CPU", scheduler_config=genai.SchedulerConfig())
    except RuntimeError as error:
        return str(error)
    return ""


def genai_speculates() -> bool:
    """Whether GenAI takes `draft_model`, `prompt_lookup` and `scheduler_config` here. Its builds for ARM do not."""
    return "requires PagedAttention" not in refusal()  # GenAI has no other way to ask, and one type for every error


def no_paging(verb: str = "speculate") -> str:
    return f"GenAI cannot {verb} here, because its build for {platform.machine()} has no paged attention"


def lacks_paging(settings: Settings) -> bool:
    """Whether this is one of GenAI's own methods, which its build for this machine cannot run."""
    return settings.how.pipeline is not None and settings.how.speculates and not genai_speculates()


def genai_objection(settings: Settings) -> str | None:
    """Why GenAI cannot run these settings, if it cannot."""
    if settings.how.pipeline is None:
        return f"GenAI has no method {settings.method}"
    if isinstance(settings.schema, Lark):
        return "Tool calls are not passed to GenAI"
    if lacks_paging(settings):
        return no_paging()
    if settings.sampling.greedy or not settings.how.speculates:
        return None
    if settings.how.uses_draft:
        return "GenAI's sampling with a draft model does not keep the target's distribution"
    return "GenAI's prompt lookup is used for greedy decoding only"


def draft_objection(models: LocalPair) -> str | None:
    """Why GenAI would refuse this draft. It is GenAI's own test, whose refusal does not say what differs."""
    if models.draft is None:
        return None
    tokenizers = load_tokenizer(models.target), load_tokenizer(models.draft)
    for name in ("eos", "bos", "pad"):
        target, draft = (getattr(tokenizer, f"get_{name}_token_id")() for tokenizer in tokenizers)
        if target != draft:
            return f"GenAI needs one {name.upper()} id, but the target's is {target} and the draft's is {draft}"
    target, draft = (tokenizer.encode(_PROBE).input_ids.size for tokenizer in tokenizers)
    if target != draft:
        return f"GenAI needs equal tokenizers, but a text is {target} tokens to the target and {draft} to the draft"
    return None


def choose_engine(
    settings: Settings, devices: Sequence[str] = (), wanted: str | None = None, models: LocalPair | None = None
) -> str:
    """Either "genai" or "numpy". A `wanted` engine is never swapped for the other: it runs, or is refused.

    Without `models`, this is what can be known before they are fetched.
    """
    objection = None if wanted == "numpy" else genai_objection(settings)
    if wanted != "numpy" and not objection and models and settings.how.uses_draft:
        objection = draft_objection(models)
    if wanted == "genai" and objection:
        raise DraftlabError(f"{objection}. Use --engine numpy.")
    prefers_numpy = settings.schema is not None and not is_npu(*devices)  # GenAI's grammar skips some keywords
    name = wanted or ("numpy" if objection or prefers_numpy else "genai")
    if name == "numpy":
        check_not_npu(*devices)
    return name
