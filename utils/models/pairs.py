"""The model pairs on offer, and how each wants to be prompted."""

from dataclasses import dataclass

from ..errors import DraftlabError

DEFAULT_PAIR = "smollm2"


@dataclass(frozen=True)
class Pair:
    """`target` and `draft` are Hub ids or folders. Precisions apply to models that need converting."""

    name: str
    target: str
    draft: str
    target_precision: str = "int8"
    draft_precision: str = "int8"
    download_gb: float | None = None
    memory_gb: float | None = None  # the most it needs, conversion included
    template: str | None = None  # with "{prompt}" in it; None uses the model's chat template, if it has one
    stop: tuple[str, ...] = ()  # end markers besides those in the model's own configuration
    note: str = ""

    @property
    def label(self) -> str:
        if self.download_gb is None:
            return self.name
        return f"{self.name} ({self.download_gb:g} GB download, {self.memory_gb:g} GB memory)"


_DOLLY_TEMPLATE = (
    "Below is an instruction that describes a task. Write a response that appropriately completes the request.\n\n"
    "### Instruction:\n{prompt}\n\n### Response:\n"
)
_SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"

PAIRS = {
    pair.name: pair
    for pair in (
        Pair("smollm2", "HuggingFaceTB/SmolLM2-1.7B-Instruct", _SMALL, download_gb=3.7, memory_gb=7),
        Pair(
            "phi3-fastdraft",
            "OpenVINO/Phi-3-mini-4k-instruct-int4-ov",
            "OpenVINO/Phi-3-mini-FastDraft-50M-int8-ov",
            download_gb=2.5,
            memory_gb=6,
            stop=("<|end|>", "<|endoftext|>"),
            note="The draft has its own licence: https://huggingface.co/OpenVINO/Phi-3-mini-FastDraft-50M-int8-ov",
        ),
        Pair(
            "dolly",
            "OpenVINO/dolly-v2-7b-int8-ov",
            "OpenVINO/dolly-v2-3b-int4-ov",
            download_gb=9,
            memory_gb=14,
            template=_DOLLY_TEMPLATE,
            stop=("### End",),
        ),
        Pair("tiny", _SMALL, _SMALL, "int8", "int4", download_gb=0.3, memory_gb=2),
        Pair("gpt2", "openai-community/gpt2", "distilbert/distilgpt2", "fp16", "fp16", download_gb=0.9, memory_gb=2),
    )
}


def own_pair(target: str, draft: str) -> Pair:
    """The reader's own models. One that is also in `PAIRS` keeps the precision and prompt format it has there."""
    if not target.strip() or not draft.strip():
        raise DraftlabError("Your own pair needs both a target and a draft: give a Hub id or a folder for each.")
    target, draft = target.strip(), draft.strip()
    blank = Pair("", "", "")
    as_target = next((pair for pair in PAIRS.values() if pair.target == target), blank)
    as_draft = next((pair for pair in PAIRS.values() if pair.draft == draft), blank)
    precisions = as_target.target_precision, as_draft.draft_precision
    return Pair(f"{target},{draft}", target, draft, *precisions, template=as_target.template, stop=as_target.stop)


def find_pair(name: "str | Pair") -> Pair:
    """A name from `PAIRS`, or "TARGET,DRAFT"."""
    if isinstance(name, Pair):
        return name
    if name.strip().lower() in PAIRS:
        return PAIRS[name.strip().lower()]
    if name.count(",") == 1:
        return own_pair(*name.split(","))
    raise DraftlabError(f"There is no pair {name!r}. Choose from {', '.join(PAIRS)}, or write TARGET,DRAFT.")
