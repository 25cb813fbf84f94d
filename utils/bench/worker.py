"""Each pipeline runs in a process of its own, so that its memory can be measured and a crash loses no results."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import psutil

from ..errors import DraftlabError
from ..models import LocalPair, Pair
from ..runtimes import GenAIEngine, NumpyEngine, Settings


class Worker:
    def __init__(self, engine: str, models: LocalPair, device: str) -> None:
        root = str(Path(__file__).resolve().parents[2])
        start = f"import sys; sys.path.insert(0, {root!r}); from {__name__} import serve; serve()"
        self._process = subprocess.Popen(
            [sys.executable, "-c", start], stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8"
        )
        self._reader = ThreadPoolExecutor(1)
        self._send([engine, asdict(models.pair), str(models.target), str(models.draft), device])

    def _send(self, message: object) -> None:
        with suppress(OSError):  # a dead worker is reported when its answer is due
            print(json.dumps(message), file=self._process.stdin, flush=True)

    def _memory(self) -> int:
        with suppress(psutil.Error):
            process = psutil.Process(self._process.pid)  # on Windows, a virtual environment's python is a launcher
            family = [process, *(process.children() if os.name == "nt" else [])]
            return sum(member.memory_info().rss for member in family)
        return 0

    def generate(self, prompt: str, settings: Settings) -> dict[str, Any]:
        assert self._process.stdout is not None
        self._send([prompt, asdict(settings)])
        answer, peak = self._reader.submit(self._process.stdout.readline), 0
        while not answer.done():
            wait([answer], timeout=0.25)
            peak = max(peak, self._memory())
        if not answer.result():
            raise DraftlabError(
                f"The process running the method {settings.method} stopped (exit status {self._process.wait()}), "
                "perhaps for lack of memory. Finished rows are saved: run again with fewer methods."
            )
        row = json.loads(answer.result())
        if "error" in row:
            raise DraftlabError(row["error"])
        return {**row, "peak_memory_gb": peak / 1e9}

    def close(self) -> None:
        self._process.kill()
        self._reader.shutdown()
        with suppress(OSError), self._process:
            pass  # leaving the block closes the pipes and waits


def serve() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what the libraries print must not mix with the answers
    with suppress(KeyboardInterrupt):
        kind, pair, target, draft, device = json.loads(input())
        engine = None
        for line in sys.stdin:
            prompt, settings = json.loads(line)
            try:
                models = LocalPair(Pair(**pair), Path(target), Path(draft))
                engine = engine or (NumpyEngine if kind == "numpy" else GenAIEngine)(models, device)
                row = engine.generate(prompt, Settings(**settings)).to_dict()
            except DraftlabError as error:
                row = {"error": str(error)}
            print(json.dumps(row), file=answers, flush=True)
