"""OpenVINO Model Server, on the folders that draftlab itself runs. Its own export script is not needed."""

from shlex import quote

from ..errors import DraftlabError
from ..models import LocalPair, Pair
from ..models.checks import check_convertible, check_rewinds
from ..runtimes.choice import draft_objection
from .script import HOST, SIDES, Script, ServedModel, ask, check_vocabularies, comment, compare, start

ENGINE = "genai"
STATUS = (
    "NOT RUN: the ovms commands were checked against the source of OpenVINO Model Server 2026.3, but never started. "
    "They need curl, and ovms on the PATH. "
    "This server is built on GenAI, whose sampled speculation is not exact: with a draft and a temperature above 0, "
    'it does not keep the target\'s distribution (notebook 06). Send "temperature": 0 with every request.'
)


def check(target: ServedModel, draft: ServedModel, device: str) -> None:
    if device == "NPU":
        raise DraftlabError("OpenVINO Model Server uses no draft on an NPU. Choose the device CPU or GPU.")
    for model in (target, draft):
        check_rewinds(model.source.config(), model.name)
        if not model.source.ready() and model.source.needs_export:
            check_convertible(model.source.config(), model.name)
    check_vocabularies("OpenVINO Model Server", target, draft, slack=None)
    first, second = target.source.ready(), draft.source.ready()
    if first and second:  # this needs the converted tokenizers
        models = LocalPair(Pair(target.name, target.name, draft.name), first, second)
        if objection := draft_objection(models):
            raise DraftlabError(f"OpenVINO Model Server cannot run this pair. {objection}. Choose another draft.")


def steps(script: Script) -> list[list[str]]:
    convert = [
        comment("Download or convert the models. The server looks for the draft inside the target's folder."),
        f"target={ask('sources', 'fetch', script.target.name, script.target.precision)}",
        f"draft={ask('sources', 'fetch', script.draft.name, script.draft.precision)}",
        f"mkdir -p {script.path('model/draft')}",
        f'cp -RL "$target/." {script.path("model")}',
        f'cp -RL "$draft/." {script.path("model/draft")}',
    ]
    servers = {
        side: f"ovms --task text_generation --model_path {script.path('model')} --model_name draftlab-{side} \\\n"
        f"    --rest_bind_address {HOST} --rest_port {script.port_of(side)} --target_device {quote(script.device)} "
        "--enable_prefix_caching false"
        for side in SIDES
    }
    servers["on"] += " --draft_source_model draft"
    notes = comment(
        f'K is 5 unless a request, or the target\'s generation_config.json, has "num_assistant_tokens": {script.k}. '
        "The server reports no cached tokens, and sends no text before its third token, so its first token looks late."
    )
    field = f"on:num_assistant_tokens={script.k}"
    return [convert, start(script, servers, "v3"), [notes, *compare(script, "v3", "--server-field", field)]]
