"""Install what a hosted notebook lacks, and nothing else. Run by the set-up cell; standard library only."""

import os
import re
import subprocess
import sys
import tempfile
from importlib import import_module, invalidate_caches, metadata
from pathlib import Path

from .errors import DraftlabError

PROJECT = Path(__file__).resolve().parents[1]


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def install_missing(requirements: str = "requirements.txt") -> None:
    """Every installed package is pinned for the install, so none is replaced and no restart is needed."""
    found = reversed(list(metadata.distributions()))  # of two copies, the first on the path wins
    installed = {_canonical(dist.name): dist.version for dist in found if dist.name}
    lines = (PROJECT / requirements).read_text("utf-8").splitlines()
    names = {line: _canonical(match[0]) for line in lines if (match := re.match(r"\w[\w.-]*", line))}
    missing = [line for line, name in names.items() if name not in installed and name != "jupyterlab"]
    if not missing:
        return
    print("Installing", ", ".join(missing), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        pins = Path(folder, "pins.txt")
        pins.write_text("".join(f"{name}==={version}\n" for name, version in installed.items()))
        command = [sys.executable, "-m", "pip", "install", "--quiet", "--constraint", str(pins), *missing]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        errors = " ".join(line for line in done.stderr.splitlines() if line.startswith("ERROR")) or done.stderr[-300:]
        raise DraftlabError(f"pip could not add {', '.join(missing)} beside the installed packages. {errors}")
    invalidate_caches()


def set_up(keep_models_in: str = "") -> None:
    """`keep_models_in` is a folder that outlasts the machine. One on Google Drive is mounted first."""
    install_missing()
    if folder := keep_models_in.strip():
        if folder.startswith("/content/drive/") and not Path("/content/drive/MyDrive").exists():
            import_module("google.colab.drive").mount("/content/drive")
        os.environ["DRAFTLAB_MODELS"] = folder
