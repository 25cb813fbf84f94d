"""Record the race that notebook 01 replays and the README shows: python -m tools.record [PROMPT]"""

import argparse
import json
import shlex
import sys
from functools import partial
from pathlib import Path
from typing import Any

from utils import DraftlabError, interleave, machine
from utils.bench import resolve_precision
from utils.models import LocalPair, prepare
from utils.runtimes import NumpyEngine, Result, Settings
from utils.storage import write_whole
from utils.ui.figures.recorded import RECORDING, STAMP, animate

from .tidy import ROOT

PROMPT = "Write a Python function that checks whether a number is prime."
MAX_GIF_BYTES = 500_000


def _stored(result: Result) -> dict[str, Any]:
    stored: dict[str, Any] = {"ids": result.token_ids, "times": [round(time, 4) for time in result.times]}
    if result.trace and result.trace.prefill:
        stored["rounds"] = [
            {"position": r.position, "guesses": r.guesses, "settled": r.settled, "parents": r.parents}
            | {name: round(getattr(r, name), 4) for name in ("draft_s", "target_s", "total_s")}
            for r in (result.trace.prefill, *result.trace.rounds)
        ]
    return stored


def record(models: LocalPair, precision: str, prompt: str, tokens: int, repeats: int, k: int) -> dict[str, Any]:
    """Time plain and auto in turns, and keep the repeat with the median speed-up, or the lower of two."""
    engine = NumpyEngine(models.with_target(precision), "CPU")
    runs = {
        method: partial(engine.generate, prompt, Settings(method=method, max_new_tokens=tokens))
        for method in ("plain", "auto")
    }
    static = engine.generate(prompt, Settings(method="static", k=k, max_new_tokens=tokens))
    for warm_up in runs.values():
        warm_up()
    results = interleave(runs, repeats)
    races = sorted(zip(*results.values(), strict=True), key=lambda race: race[0].total_s / race[1].total_s)
    plain, auto = races[(repeats - 1) // 2]
    if not plain.token_ids == auto.token_ids == static.token_ids:
        raise DraftlabError("The texts part at a near tie. Try another prompt, or --precision ordinary.")
    stored = {"plain": _stored(plain), "auto": _stored(auto), "static": _stored(static)}
    seen = {*plain.token_ids}
    seen |= {t.id for run in stored.values() for r in run.get("rounds", ()) for t in r["guesses"] + r["settled"]}
    return {
        "pair": models.pair.name,
        "target": Path(models.pair.target).name,
        "precision": precision,
        "cpu": machine(),
        "prompt": prompt,
        "speedups": [round(a.total_s / b.total_s, 3) for a, b in races],  # of every repeat, from start to finish
        "pieces": {str(token): engine.codec.piece(token) for token in sorted(seen)},
        "stop_tokens": sorted(engine.codec.stop_tokens),
        "runs": stored,
    }


def main(words: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default=PROMPT)
    parser.add_argument("-k", type=int, default=4, help="guesses a round in the trace")
    parser.add_argument("--max-new-tokens", type=int, default=64)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--precision", default="ordinary", help="the format of the target")
    parser.add_argument("--pair", default="smollm2")
    parser.add_argument("--to", type=Path, help="write both files to this folder, and not into the project")
    args = parser.parse_args(words)
    models = prepare(args.pair)
    precision = resolve_precision(models, "CPU", args.precision)
    recording = STAMP | {"command": shlex.join(["python", "-m", "tools.record", *words])}
    recording |= record(models, precision, args.prompt, args.max_new_tokens, args.repeats, args.k)
    path, gif = (args.to / RECORDING.name, args.to / "race.gif") if args.to else (RECORDING, ROOT / "docs" / "race.gif")
    picture = animate(recording, "gif")
    if len(picture) > MAX_GIF_BYTES:
        raise DraftlabError(f"The GIF would take {len(picture):,} bytes, over {MAX_GIF_BYTES:,}. Record fewer tokens.")
    write_whole(path, json.dumps(recording, separators=(",", ":")) + "\n")
    gif.write_bytes(picture)
    print(f"auto over plain in each repeat, from start to finish: {recording['speedups']}")
    print(f"Wrote {path} and {gif} ({len(picture) / 1000:.0f} kB)")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except DraftlabError as error:
        raise SystemExit(f"error: {error}") from None
