"""Give a reader of the installed package their own copy of the notebooks."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from .errors import DraftlabError
from .progress import say
from .storage import write_whole

PACKAGE = Path(__file__).resolve().parent


def _for_installed_package(notebook: str) -> str:
    """The package is importable as it is, under its own name, and the docs lie beside the notebooks."""
    content = json.loads(notebook)
    for cell in content["cells"]:
        source = "".join(cell["source"])
        if "setup" in cell["metadata"].get("tags", ()):
            source = "import draftlab  # the installed package: there is nothing to set up"
        source = re.sub(r"\b(from|import) utils\b", r"\1 draftlab", source).replace("](../docs/", "](docs/")
        source = (
            source.replace("python -m utils", "draftlab")
            .replace("`utils.", "`draftlab.")
            .replace("`utils`", "`draftlab`")
        )
        cell["source"] = source.splitlines(keepends=True)
    return json.dumps(content, indent=1, ensure_ascii=False) + "\n"


def lay_out(folder: Path) -> None:
    """Write the notebooks and docs into `folder`. A file that is already there is never touched."""
    if PACKAGE.name != "draftlab":
        raise DraftlabError("lab is for the installed package. In a checkout, run: jupyter lab notebooks")
    if folder.exists() and not folder.is_dir():
        raise DraftlabError(f"{folder} is a file. Give a folder.")
    notebooks = sorted((PACKAGE / "notebooks").glob("*.ipynb"))
    missing = [path for path in notebooks if not (folder / path.name).exists()]
    for path in missing:
        write_whole(folder / path.name, _for_installed_package(path.read_text("utf-8")))
    (folder / "docs").mkdir(exist_ok=True)
    for path in (PACKAGE / "docs").glob("*.*"):
        if not (copy := folder / "docs" / path.name).exists():
            copy.write_bytes(path.read_bytes())
    say(f"Wrote {len(missing)} notebooks into {folder}; left {len(notebooks) - len(missing)} as they were.")


def open_lab(folder: Path) -> None:
    as_root = ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    if subprocess.call([sys.executable, "-m", "jupyterlab", *as_root], cwd=folder):
        raise DraftlabError(f"JupyterLab stopped with an error, shown above. The notebooks are in {folder}.")
