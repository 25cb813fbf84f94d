"""The quality of llama.cpp's files of a pair's target, beside our own formats. It needs llama-cpp-python."""

import argparse
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

import psutil

from utils import DraftlabError
from utils.bench.quality import WINDOW, measure_quality, reference_model
from utils.decoding.model import Array, Model
from utils.models import prepare
from utils.runtimes import Codec
from utils.runtimes.caches.loading import load_model


class GgufModel:
    def __init__(self, file: Path) -> None:
        if not file.is_file():
            raise DraftlabError(f"There is no file {file}. Check the path.")
        try:
            llama = import_module("llama_cpp").Llama
        except ImportError as error:
            raise DraftlabError("Reading GGUF files needs a library. Run: pip install llama-cpp-python") from error
        cores = psutil.cpu_count(logical=False)
        self.context = WINDOW
        self.tokens: list[int] = []
        self._llama = llama(str(file), n_ctx=WINDOW, n_threads=cores, logits_all=True, verbose=False)

    def feed(self, tokens: Sequence[int], rows: int = 1) -> Array:
        self._llama.n_tokens = len(self.tokens)  # eval drops whatever its cache holds beyond this
        self._llama.eval(tokens)
        self.tokens += tokens
        logits: Array = self._llama.scores[len(self.tokens) - rows : len(self.tokens)].copy()
        return logits

    def rewind(self, length: int) -> None:
        self.tokens = self.tokens[:length]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="the pair's target as GGUF files")
    parser.add_argument("--pair", default="smollm2")
    parser.add_argument("--tokens", type=int, default=4000)
    args = parser.parse_args()
    try:
        theirs: dict[str, Model] = {str(file): GgufModel(file) for file in args.files}
        pair = prepare(args.pair)
        ours = {"fp16": reference_model(pair.with_target("fp16").target)}
        ours |= {name: load_model(pair.with_target(name).target, "CPU", {}) for name in ("ordinary", "integer")}
        print(measure_quality({**ours, **theirs}, Codec(pair), args.tokens).to_string())
    except DraftlabError as error:
        raise SystemExit(f"error: {error}") from None


if __name__ == "__main__":
    main()
