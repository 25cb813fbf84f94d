"""auto where it has least to offer, and memory over many lengths: python -m tools.stress {hard,lengths}"""

import argparse
from collections.abc import Sequence
from functools import partial

import numpy as np
import psutil

from utils import interleave
from utils.bench import resolve_precision
from utils.decoding import ModelDrafter, SuffixDrafter
from utils.decoding.model import Array
from utils.models import LocalPair, prepare
from utils.runtimes import GenAIEngine, NumpyEngine, Settings, StatefulModel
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


def lengths(engine: NumpyEngine | GenAIEngine, prompts: int) -> None:
    """Print the resident memory, as prompts of ever new lengths are answered."""
    settings = Settings(method="auto" if engine.name == "numpy" else "plain", max_new_tokens=4)
    for count, words in enumerate(np.random.default_rng(0).permutation(prompts) + 1, 1):
        engine.generate("the" + " fox" * words, settings)
        if count == 1 or count % max(prompts // 6, 1) == 0:
            print(f"After prompt {count}: {psutil.Process().memory_info().rss / 1e6:.0f} MB", flush=True)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("case", choices=("hard", "lengths"), help="hard texts and a useless draft, or prompts of many lengths")
    add("--pair", default="smollm2")
    add("--repeats", type=int, default=11, help="of each hard case")
    add("--prompts", type=int, default=300, help="how many lengths")
    add("--engine", choices=("numpy", "genai"), default="numpy", help="for the lengths")
    args = parser.parse_args(argv)
    models = prepare(args.pair)
    if args.case == "hard":
        hard(models.with_target(resolve_precision(models, "CPU")), args.repeats)
    else:
        lengths((NumpyEngine if args.engine == "numpy" else GenAIEngine)(models), args.prompts)


if __name__ == "__main__":
    main()
