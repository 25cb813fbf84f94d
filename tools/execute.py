"""Re-run notebooks from fresh kernels and tidy them for commit: python -m tools.execute [NUMBER ...]"""

import argparse
import os
import threading
import time
from contextlib import suppress
from pathlib import Path

import nbformat
import psutil
from nbclient import NotebookClient

from .tidy import NOTEBOOKS, problems, tidy


def _watch_memory(peak: list[int], done: threading.Event) -> None:
    while not done.wait(1):
        with suppress(psutil.Error):
            peak[0] = max(peak[0], sum(child.memory_info().rss for child in psutil.Process().children(recursive=True)))


def execute(path: Path, out: Path) -> list[str]:
    """The file is written only if every cell ran. Returns what still stands in the way of a commit."""
    notebook = nbformat.read(path, 4)
    peak, done, began = [0], threading.Event(), time.monotonic()
    threading.Thread(target=_watch_memory, args=(peak, done), daemon=True).start()
    try:
        NotebookClient(
            notebook, timeout=None, record_timing=False, resources={"metadata": {"path": path.parent}}
        ).execute()
    finally:
        done.set()
    tidy(notebook)
    notebook.metadata["draftlab"] |= {"pair": os.environ["DRAFTLAB_PAIR"], "quick": "DRAFTLAB_QUICK" in os.environ}
    nbformat.write(notebook, out)
    print(f"{path.name}: {(time.monotonic() - began) / 60:.1f} minutes, {peak[0] / 1e9:.1f} GB", flush=True)
    return problems(out)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", type=int, help="default: all")
    parser.add_argument("--to", type=Path, default=NOTEBOOKS, help="write the executed copies to this folder")
    args = parser.parse_args()
    os.environ.setdefault("DRAFTLAB_PAIR", "smollm2")  # not whichever pair was last chosen in a dropdown
    os.environ.setdefault("DRAFTLAB_DEVICE", "CPU")
    args.to.mkdir(parents=True, exist_ok=True)
    paths = [
        p for p in sorted(NOTEBOOKS.glob("[0-9][0-9]_*.ipynb")) if not args.numbers or int(p.name[:2]) in args.numbers
    ]
    found = [f"{path.name}: {problem}" for path in paths for problem in execute(path, args.to / path.name)]
    print(*found, sep="\n")
    return bool(found)


if __name__ == "__main__":
    raise SystemExit(main())
