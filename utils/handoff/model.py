"""What a server needs to know of a model, read from its small files alone."""

import re
from pathlib import Path

from ..errors import DraftlabError
from ..models import Pair, checks, store
from ..models.sources import Source


def names_of(pair: Pair) -> list[str]:
    """The target and the draft, with folders made absolute."""
    if pair.draft is None:
        raise DraftlabError(f"{pair.name} has no draft to hand to a server. Write TARGET,DRAFT to give it one.")
    return [str(Source(name, "int8").local or name) for name in (pair.target, pair.draft)]


class Model:
    def __init__(self, name: str, precision: str) -> None:
        self.name, self.precision, self.source = name, precision, Source(name, precision)

    @property
    def is_openvino(self) -> bool:
        if re.fullmatch(r"OpenVINO/.*-ov", self.name):  # this needs no word with the Hub
            return True
        if folder := self.source.ready():
            return folder in (self.source.local, self.source.folder("published"))
        return not self.source.needs_export

    def _file(self, name: str) -> Path | None:
        if folder := self.source.ready() or (None if self.source.listing else self.source.checkpoint()):
            return folder / name if (folder / name).is_file() else None
        listing = self.source.listing
        return listing.download_file(name) if listing and name in listing.files else None

    def chat_template(self) -> str:
        if path := self._file("chat_template.jinja"):
            return path.read_text("utf-8", "replace")
        path = self._file("tokenizer_config.json")
        return str(path and store.read_config(path.parent, path.name).get("chat_template") or "")


def check_checkpoints(server: str, *models: Model) -> None:
    for model in models:
        if model.is_openvino:
            raise DraftlabError(
                f"{server} cannot load {model.name}, which is in OpenVINO's format. Hand it to ovms, "
                "or give the checkpoints that it was made from as TARGET,DRAFT."
            )


def check_vocabularies(server: str, target: Model, draft: Model, slack: int | None) -> None:
    """`slack` is by how much the server lets the two `vocab_size` differ, if it cares."""
    if (ours := target.source.vocabulary()) and (theirs := draft.source.vocabulary()):
        checks.compare(ours, theirs, target.name, draft.name)
    first, second = (model.source.config().get("vocab_size") for model in (target, draft))
    if slack is not None and first and second and abs(first - second) > slack:
        raise DraftlabError(
            f"{server} refuses a draft whose vocab_size differs from the target's{f' by over {slack}' * bool(slack)}, "
            f"even by padding: {target.name} has {first:,} and {draft.name} has {second:,}. "
            "Choose another draft, or hand this pair to ovms."
        )
