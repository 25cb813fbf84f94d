"""Where draftlab keeps things, and the versioned JSON files that it keeps there."""

import json
import os
import uuid
from pathlib import Path
from typing import Any

from .errors import DraftlabError

VERSIONS = {"model": 1, "choices": 1, "costs": 1, "results": 1, "answers": 1}  # docs/formats.md describes each


def home() -> Path:
    return Path(os.environ.get("DRAFTLAB_HOME") or "~/.cache/draftlab").expanduser().resolve()


def models_home() -> Path:
    """Models can live apart from the rest, on a mounted drive for example."""
    return Path(os.environ.get("DRAFTLAB_MODELS") or home() / "models").expanduser().resolve()


def write_whole(path: Path, text: str) -> None:
    """Replace `path` in one step, so that an interruption leaves the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}")
    try:
        partial.write_text(text, encoding="utf-8", newline="\n")
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def save(path: Path, kind: str, content: dict[str, Any]) -> None:
    stamped = {"format": f"draftlab-{kind}", "format_version": VERSIONS[kind], **content}
    write_whole(path, json.dumps(stamped, indent=1) + "\n")


class NewerFormatError(DraftlabError):
    pass


def load(path: Path, kind: str) -> dict[str, Any]:
    try:
        content = json.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise DraftlabError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except ValueError:
        content = None
    stamped = isinstance(content, dict) and isinstance(content.get("format_version"), int)
    if not stamped or content.get("format") != f"draftlab-{kind}":
        raise DraftlabError(f"{path} is not a draftlab {kind} file. Choose another path.")
    if content["format_version"] > VERSIONS[kind]:
        raise NewerFormatError(f"{path} was written by a newer draftlab. Upgrade draftlab to open it.")
    return dict(content)


def load_cached(path: Path, kind: str) -> dict[str, Any] | None:
    """For what can be made again: None if the file is missing or damaged."""
    try:
        return load(path, kind)
    except NewerFormatError:
        raise
    except DraftlabError:
        return None
