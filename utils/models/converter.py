"""`optimum-cli export openvino`, in an environment of its own so that torch stays out of the kernel."""

import os
import shutil
import subprocess
import sys
import venv
from collections.abc import Sequence
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

from .. import storage
from ..errors import DraftlabError
from ..progress import bar, say
from .store import locked

DISK_BYTES = 6.5e9 if sys.platform == "linux" else 2.5e9  # on Linux, pip's torch brings the CUDA libraries


def environment() -> Path:
    return storage.home() / "converter"


def _requirements() -> list[str]:
    """The kernel's own OpenVINO release, so that the kernel can read what the converter writes."""
    return ["optimum-intel~=2.2.0", *(f"{name}=={version(name)}" for name in ("openvino", "openvino-tokenizers"))]


def _receipt() -> str:
    return "\n".join([f"python {sys.version_info.major}.{sys.version_info.minor}", *_requirements()])


def _python() -> Path:
    return environment() / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def is_installed() -> bool:
    receipt = environment() / "installed.txt"
    return _python().exists() and receipt.is_file() and receipt.read_text() == _receipt()


def run_logged(label: str, command: Sequence[str | Path]) -> None:
    """Run a long command behind a ticking clock. Its output goes to a log, whose last line explains a failure."""
    log = storage.home() / "logs" / f"{label.split()[0].lower()}-{os.getpid()}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "MPLBACKEND")}
    with log.open("wb") as out, bar(label, None) as clock:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=out, stderr=out, env=env | {"PYTHONUTF8": "1"}
        )
        try:
            while process.poll() is None:
                try:
                    process.wait(timeout=2)
                except subprocess.TimeoutExpired:
                    clock.refresh()
        finally:
            process.kill()
            process.wait()
    if process.returncode:
        lines = [line for line in log.read_text("utf-8", "replace").splitlines() if line.strip()]
        errors = [line for line in lines if "error" in line.lower()] or lines or ["no output"]
        cause = "it was killed, probably for lack of memory" if process.returncode < 0 else errors[-1].strip()[:300]
        raise DraftlabError(f"{label} failed: {cause}. See {log}, then run this again.")
    log.unlink()


def python() -> Path:
    """The converter's interpreter, installed on first need."""
    with locked(environment()):
        if not is_installed():
            say(
                f"Converting a model needs optimum-intel and torch. They go into {environment()}, apart from this "
                f"Python: once, about {DISK_BYTES / 1e9:g} GB and a few minutes. "
                "The command `models --remove-converter` gives the space back."
            )
            # Colab has pip but no ensurepip; an environment made by uv has it the other way round.
            has_pip = find_spec("pip") is not None
            venv.create(environment(), clear=True, symlinks=os.name != "nt", with_pip=not has_pip)
            pip: list[str | Path] = [_python(), "-m", "pip"]
            if has_pip:
                pip = [sys.executable, "-m", "pip", "--python", _python()]
            run_logged("Installing the converter", [*pip, "install", "--no-compile", *_requirements()])
            (environment() / "installed.txt").write_text(_receipt())
    return _python()


def remove() -> bool:
    with locked(environment()):
        if present := environment().exists():
            shutil.rmtree(environment())
    return present


def export(checkpoint: Path, out: Path, precision: str, name: str, trust_remote_code: bool = False) -> None:
    command: list[str | Path] = [python(), "-m", "optimum.commands.optimum_cli", "export", "openvino"]
    command += ["--model", checkpoint, "--task", "text-generation-with-past", "--weight-format", precision]
    if precision == "int4":
        command += ["--group-size", "128", "--group-size-fallback", "adjust"]  # some widths are no multiple of 128
    if trust_remote_code:
        command.append("--trust-remote-code")
    run_logged(f"Converting {name} to {precision}", [*command, out])
