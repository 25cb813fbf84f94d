"""auto against plain where speculation has least to offer: python -m tools.stress {hard,long}"""

import argparse
from collections.abc import Sequence
from functools import partial
from pydoc_data.topics import topics

import numpy as np
import pandas as pd

from utils import interleave, speedups
from utils.bench import resolve_precision
from utils.bench.worker import Worker
from utils.decoding import ModelDrafter, SuffixDrafter
from utils.decoding.model import Array
from utils.models import LocalPair, prepare
from utils.runtimes import Codec, NumpyEngine, Settings, StatefulModel

STORY = "Write a strange story about a clockmaker."
FINNISH = "Kerro lyhyt tarina talvesta."


class Useless(StatefulModel):
    """The real draft, as costly and as confident, with every answer moved to the next token id."""

    def feed(self, tokens: Sequence[int], rows: int = 1) -> Array:
        return np.roll(super().feed(tokens, rows), 1, axis=1)


def hard(models: LocalPair, repeats: int) -> pd.DataFrame:
    engine = NumpyEngine(models)
    plain, auto = (Settings(method=method, max_new_tokens=64) for method in ("plain", "auto"))
    useless = [SuffixDrafter(min_match=1), ModelDrafter(Useless(models.draft))]
    for drafters in (None, useless):
        engine.generate("Hello", Settings(method="auto", max_new_tokens=6), drafters=drafters)
    experiments = {
        name: {"plain": partial(engine.generate, prompt, plain), "auto": partial(engine.generate, prompt, auto)}
        for name, prompt in (("story", STORY), ("Finnish", FINNISH))
    }
    experiments["story"]["auto, useless draft"] = partial(engine.generate, STORY, auto, drafters=useless)
    return pd.concat({name: speedups(interleave(runs, repeats)) for name, runs in experiments.items()})


def long(models: LocalPair) -> pd.DataFrame:
    codec, rows = Codec(models), {}
    manual = codec.tokenize(topics["types"][:12000])
    workers = {method: Worker("numpy", models, "CPU") for method in ("plain", "auto")}
    try:
        for method, worker in workers.items():
            worker.generate("Hello", Settings(method=method, max_new_tokens=6))
        for length in (200, 2000):
            prompt = f"{codec.decode(manual[: length - 40])}\n\nSummarise the text above."
            for method, worker in workers.items():
                rows[length, method] = worker.generate(prompt, Settings(method=method, max_new_tokens=48))
    finally:
        for worker in workers.values():
            worker.close()
    columns = ["prompt_tokens", "ttft_s", "decode_tokens_per_s", "total_s", "peak_memory_gb"]
    return pd.DataFrame.from_dict(rows, orient="index")[columns].round(2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=("hard", "long"), help="hard texts and a useless draft, or a long prompt")
    parser.add_argument("--pair", default="smollm2")
    parser.add_argument("--repeats", type=int, default=11, help="for the hard cases; the long prompt runs once")
    args = parser.parse_args()
    pair = prepare(args.pair)
    pair = pair.with_target(resolve_precision(pair, "CPU"))
    print((hard(pair, args.repeats) if args.case == "hard" else long(pair)).to_string())
