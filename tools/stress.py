"""auto against plain where speculation has least to offer: python -m tools.stress {hard,long}"""

import argparse
from collections.abc import Sequence
from functools import partial

import numpy as np

from utils import interleave
from utils.bench import benchmark, long_prompts, resolve_precision
from utils.decoding import ModelDrafter, SuffixDrafter
from utils.decoding.model import Array
from utils.models import LocalPair, prepare
from utils.runtimes import NumpyEngine, Settings, StatefulModel
from utils.timing import Ratio

STORY = "Write a strange story about a clockmaker."
FINNISH = "Kerro lyhyt tarina talvesta."


class Useless(StatefulModel):
    """The real draft, as costly and as confident, with every answer moved to the next token id."""

    def feed(self, tokens: Sequence[int], rows: int = 1) -> Array:
        return np.roll(super().feed(tokens, rows), 1, axis=1)


def hard(models: LocalPair, repeats: int) -> None:
    """Print decode speeds over plain's. Each interval is over the repeats of one prompt."""
    engine = NumpyEngine(models)
    plain = Settings(method="plain", max_new_tokens=64)
    auto = Settings(method="auto", max_new_tokens=64)
    useless = [SuffixDrafter(min_match=1), ModelDrafter(Useless(models.draft or models.target))]
    for drafters in (None, useless):
        engine.generate("Hello", Settings(method="auto", max_new_tokens=6), drafters=drafters)
    for text, prompt in ("story", STORY), ("Finnish", FINNISH):
        runs = {"plain": partial(engine.generate, prompt, plain), "auto": partial(engine.generate, prompt, auto)}
        if prompt == STORY:
            runs["auto with a useless draft"] = partial(engine.generate, prompt, auto, drafters=useless)
        speeds = {
            name: np.array([result.decode_tokens_per_s for result in results])
            for name, results in interleave(runs, repeats).items()
        }
        baseline = speeds.pop("plain")
        for name, speed in speeds.items():
            ratio = Ratio.of(np.log(speed / baseline))
            print(f"{text}: {name} {ratio.verdict} plain: {ratio}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=("hard", "long"), help="hard texts and a useless draft, or long prompts")
    parser.add_argument("--pair", default="smollm2")
    parser.add_argument("--repeats", type=int, default=11, help="for the hard cases; the long prompts run once")
    args = parser.parse_args()
    pair = prepare(args.pair)
    if args.case == "hard":
        hard(pair.with_target(resolve_precision(pair, "CPU")), args.repeats)
    else:
        summaries = [prompt for prompt in long_prompts() if prompt.workload == "summary"]
        print(benchmark(pair.pair, summaries, methods=["plain", "auto"], repeats=1, max_new_tokens=48))
