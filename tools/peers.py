"""llama.cpp's server, as a program that takes its turns in the benchmark."""

import json
import socket
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import psutil

from utils import DraftlabError


class LlamaServer:
    """On loopback, with one slot, and with nothing kept from one prompt to the next. `schemas` are by prompt."""

    def __init__(
        self,
        program: Path,
        target: Path,
        draft: Path | None,
        flags: list[str],
        context: int,
        schemas: Mapping[tuple[int, ...], Any] | None = None,
    ) -> None:
        self._schemas = schemas or {}
        files = [file for file in (target, draft) if file]
        self.definition = {"files": [[file.name, file.stat().st_size] for file in files], "flags": flags}
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        command = [program.resolve(), "-m", target, *(["-md", draft] if draft else [])]
        options = f"-t {psutil.cpu_count(logical=False)} --ctx-size {context} --parallel 1 --cache-ram 0".split()
        address = ["--host", "127.0.0.1", "--port", str(port)]
        self._process = psutil.Popen([*command, *options, *flags, *address], stdout=self._log, stderr=self._log)

    def warm_up(self, ids: list[int]) -> None:
        while self._process.poll() is None:
            with suppress(OSError):
                self._ask("health", None)
                break
            time.sleep(0.5)
        self(ids, 8)

    def _ask(self, route: str, body: dict[str, Any] | None) -> Any:
        request = Request(f"{self.url}/{route}", json.dumps(body).encode() if body else None)
        with build_opener(ProxyHandler({})).open(request) as response:
            return json.load(response)

    def __call__(self, ids: list[int], budget: int) -> dict[str, Any]:
        body = {"prompt": ids, "n_predict": budget, "temperature": 0, "cache_prompt": False, "return_tokens": True}
        if (schema := self._schemas.get(tuple(ids))) is not None:
            body["json_schema"] = schema
        try:
            answer = self._ask("completion", body)
        except OSError as error:
            self._log.seek(0)
            last = " | ".join(self._log.read().decode(errors="replace").strip().splitlines()[-4:])
            raise DraftlabError(f"llama.cpp's server failed ({error}). Its log ends: {last}") from error
        timings = answer["timings"]  # the clock for decoding starts at the first token, as ours does
        if timings["prompt_n"] != len(ids):
            raise DraftlabError(f"llama.cpp read {timings['prompt_n']} of {len(ids)} tokens. Turn its caching off.")
        return {
            "text": answer["content"],
            "token_ids": answer["tokens"],
            "ttft_s": timings["prompt_ms"] / 1000,
            "total_s": (timings["prompt_ms"] + timings["predicted_ms"]) / 1000,
            "decode_tokens_per_s": 1000 * (timings["predicted_n"] - 1) / timings["predicted_ms"],
            "drafted": timings.get("draft_n", 0),
            "accepted": timings.get("draft_n_accepted", 0),
            "peak_memory_gb": self._process.memory_info().rss / 1e9,
        }

    def close(self) -> None:
        with suppress(psutil.Error):
            self._process.kill()
        self._process.wait()
        self._log.close()
