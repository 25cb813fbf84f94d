"""What `serve` costs in decode speed and in memory: python -m tools.serve_speed"""

import argparse
from collections.abc import Sequence
from itertools import cycle, islice
from time import perf_counter

import numpy as np
import openai
import pandas as pd
import psutil

from utils import DraftlabError, machine
from utils.bench import standard_prompts
from utils.commands import PRECISIONS
from utils.models import prepare
from utils.progress import bar
from utils.runtimes import NumpyEngine, Result, Settings
from utils.serving import serve
from utils.timing import Ratio


def ask(client: openai.OpenAI, model: str, prompt: str, budget: int, cache: bool) -> tuple[str, int, float]:
    """A streamed answer's text, its tokens, and the seconds from its first chunk to its last, at the client."""
    text = ""
    tokens = 0
    times = []
    for chunk in client.chat.completions.create(
        model=model,
        messages=[{"role": "user", "content": prompt}],
        max_tokens=budget,
        stream=True,
        stream_options={"include_usage": True},
        extra_body={"cache_prompt": cache},
    ):
        if chunk.usage:
            tokens = chunk.usage.completion_tokens
        else:
            times.append(perf_counter())
            text += chunk.choices[0].delta.content or ""
    return text, tokens, times[-1] - times[0]


def first_chunk(engine: NumpyEngine, result: Result) -> int:
    """How many tokens it takes to make the first text. Both clocks start there."""
    stream = engine.codec.stream()
    for count, token in enumerate(result.token_ids, 1):
        stream.push(token)
        if stream.text:
            return count
    return len(result.token_ids)


def speeds(
    engine: NumpyEngine, settings: Settings, client: openai.OpenAI, prompts: Sequence[str], repeats: int
) -> pd.DataFrame:
    """Tokens a second by prompt and repeat. One engine runs both, from an empty cache, and they swap places."""
    rows = {}
    name = engine.models.pair.name
    turns = [(index, repeat) for repeat in range(repeats) for index in range(len(prompts))]
    for index, repeat in bar("Timing", len(turns), iterable=turns, leave=False):
        for through_server in (False, True) if (index + repeat) % 2 else (True, False):
            if through_server:
                text, tokens, seconds = ask(client, name, prompts[index], settings.max_new_tokens, cache=False)
            else:
                result = engine.generate(prompts[index], settings)
        first = first_chunk(engine, result)
        if min(tokens, len(result.token_ids)) > first:
            direct = (len(result.token_ids) - first) / (result.total_s - result.times[first - 1])
            rows[index, repeat] = {"direct": direct, "served": (tokens - first) / seconds, "same": text == result.text}
    if not rows:
        raise DraftlabError("Every answer came in one piece, so there is no decode speed. Raise --max-new-tokens.")
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(["prompt_index", "repeat"])


def memory(client: openai.OpenAI, model: str, prompts: Sequence[str], requests: int, budget: int) -> pd.Series:
    """Resident megabytes of this process, which holds the engine, the server and the client, after each request."""
    sizes = []
    for prompt in bar("Requests", requests, iterable=islice(cycle(prompts), requests), leave=False):
        ask(client, model, prompt, budget, cache=True)
        sizes.append(psutil.Process().memory_info().rss / 1e6)
    return pd.Series(sizes, range(1, requests + 1))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pair", default="smollm2")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--precision", choices=PRECISIONS, default="ordinary")
    parser.add_argument("--prompts", type=int, default=12, help="how many of the benchmark's, spread over them")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--max-new-tokens", type=int, default=64)
    parser.add_argument("--requests", type=int, default=200, help="for the memory")
    parser.add_argument("--request-tokens", type=int, default=8, help="the budget of each of those")
    args = parser.parse_args(argv)
    engine = NumpyEngine(prepare(args.pair).with_target(args.precision))
    settings = Settings(method=args.method, max_new_tokens=args.max_new_tokens)
    name = engine.models.pair.name
    room = engine.codec.context - max(args.max_new_tokens, args.request_tokens)
    prompts = [prompt.text for prompt in standard_prompts() if len(engine.codec.encode(prompt.text)) <= room]
    prompts = prompts[:: max(len(prompts) // args.prompts, 1)][: args.prompts]
    print(f"{name}, {args.method}, {args.precision} target, {len(prompts)} prompts; {machine()}")
    with serve(engine, settings) as url, openai.OpenAI(base_url=url, api_key="none") as client:
        ask(client, name, "Hello", 8, cache=False)
        table = speeds(engine, settings, client, prompts, args.repeats)
        logs = np.log(table["served"] / table["direct"])
        means = np.exp(np.log(table[["direct", "served"]]).mean())
        print(f"Decode: {means['direct']:.2f} tokens/s directly, and {means['served']:.2f} through the server.")
        print(f"Ratio: {Ratio.over_prompts(logs)}.")
        print(f"The text was the same in {table['same'].sum()} of {len(table)} pairs of runs.", flush=True)
        sizes = memory(client, name, prompts, args.requests, args.request_tokens)
    for count in sorted({1, *(max(args.requests * tenth // 10, 1) for tenth in range(1, 11))}):
        print(f"Resident after request {count}: {sizes[count]:.1f} MB")


if __name__ == "__main__":
    main()
