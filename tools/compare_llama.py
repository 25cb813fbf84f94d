"""The benchmark, with llama.cpp servers taking their turns too: python -m tools.compare_llama --help"""

import argparse
import json
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import psutil

from utils.bench import benchmark, standard_prompts
from utils.bench.runner import Peer

CONFIGS = {
    "llama-plain": "",
    "llama-ngram": "--spec-type ngram-simple --spec-ngram-simple-size-n 4 --spec-ngram-simple-size-m 8",
    "llama-draft": "--spec-type draft-simple --spec-draft-n-max 7 --spec-draft-p-min 0.6",
}


@contextmanager
def serve(command: list[str]) -> Iterator[Peer]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", "1024", "--parallel", "1", "--cache-ram", "0"]
    server = psutil.Popen([*command, *options], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def complete(ids: list[int], budget: int) -> dict[str, Any]:
        body = {"prompt": ids, "n_predict": budget, "temperature": 0, "cache_prompt": False, "return_tokens": True}
        request = Request(f"http://127.0.0.1:{port}/completion", json.dumps(body).encode())
        with build_opener(ProxyHandler({})).open(request) as response:
            answer = json.load(response)
        timings = answer["timings"]  # the clock for decoding starts at the first token, as ours does
        return {
            "text": answer["content"],
            "token_ids": answer["tokens"],
            "ttft_s": timings["prompt_ms"] / 1000,
            "total_s": (timings["prompt_ms"] + timings["predicted_ms"]) / 1000,
            "decode_tokens_per_s": 1000 * (timings["predicted_n"] - 1) / timings["predicted_ms"],
            "drafted": timings.get("draft_n", 0),
            "accepted": timings.get("draft_n_accepted", 0),
            "peak_memory_gb": server.memory_info().rss / 1e9,
        }

    try:
        while True:
            if server.poll() is not None:
                raise SystemExit(f"error: the server stopped. Run it yourself to see why: {' '.join(command)}")
            with suppress(OSError):
                complete([100, 200, 300], 4)  # once it answers, it is warm too
                break
            time.sleep(1)
        yield complete
    finally:
        server.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("server", help="a native build of llama-server")
    parser.add_argument("target", help="the smollm2 target as a Q8_0 GGUF file")
    parser.add_argument("draft", help="its draft, likewise")
    parser.add_argument("--configs", nargs="*", choices=CONFIGS, default=list(CONFIGS))
    parser.add_argument("--methods", nargs="+", default=["plain", "auto"])
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--out", default="results.json")
    args = parser.parse_args()
    with ExitStack() as servers:
        peers = {}
        for name in args.configs:
            command = [
                args.server,
                "-m",
                args.target,
                "-t",
                str(psutil.cpu_count(logical=False)),
                *CONFIGS[name].split(),
            ]
            peers[name] = servers.enter_context(serve(command + (["-md", args.draft] if "draft" in name else [])))
        prompts = standard_prompts(per_workload=1)
        print(benchmark("smollm2", prompts, methods=args.methods, repeats=args.repeats, out=args.out, peers=peers))


if __name__ == "__main__":
    main()
