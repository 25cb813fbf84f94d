"""Compare methods on this machine."""

import argparse
import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import DraftlabError
from ..progress import say
from ..storage import expand, preferred
from . import PRECISIONS, add_pair_and_device

if TYPE_CHECKING:
    from ..bench import Report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_pair_and_device(parser)
    add = parser.add_argument
    add("--out", type=expand, help="results file to write or resume (default: results.json, results-2.json, ...)")
    which = parser.add_mutually_exclusive_group().add_argument
    which("--prompts", type=expand, help="text, JSON Lines or CSV (default: twelve prompts in six workloads)")
    which("--long", action="store_true", help="six prompts of about 1,000 and 2,000 tokens")
    which("--structured", action="store_true", help="eight prompts whose answers follow JSON Schemas")
    add("--all-turns", action="store_true", help="also time each later turn of --prompts, on a warm cache")
    add("--methods", nargs="+", help="stock static dynamic lookup plain auto (the default); static3 or k3 for any K")
    add("--repeats", type=int, default=3, help="default 3")
    add("--max-new-tokens", type=int, help="default 64, or 128 with --long or --structured")
    add("--precision", choices=("fastest", *PRECISIONS), default="fastest", help="the target of plain and auto")
    add("--memory-gb", type=float, help="unload pipelines to keep them within this much memory")
    add("--users", type=int, nargs="+", help="numbers of prompts to answer at once, with GenAI's methods or a server")
    add("--server", nargs="+", metavar="[NAME=]URL", help="run against OpenAI-compatible servers instead")
    add("--server-model", help="the model to ask a server for, if it has several")
    add("--server-field", action="append", metavar="[NAME:]KEY=JSON", help="add to every request, or to NAME's")
    add("--server-route", choices=("chat", "completions"), help="completions sends the prompts in the format of --pair")
    add("--report", type=expand, metavar="FILE.html", help="also write one web page to hand to a team")
    add("--csv", type=expand, help="also write the rows for a spreadsheet")


def _servers(args: argparse.Namespace) -> dict[str, str]:
    if args.device or args.methods or args.memory_gb or args.precision != "fastest":
        raise DraftlabError("--server runs no model here. Leave out the flags for device, methods and memory.")
    if args.pair and args.server_route != "completions":
        raise DraftlabError("--server runs no model here. Leave out --pair, or add --server-route completions.")
    named = [word.split("=", 1) if "=" in word.split("://")[0] else ["server", word] for word in args.server]
    if len(servers := dict(named)) < len(named):
        raise DraftlabError("Give each server a name of its own, as in --server off=URL on=URL.")
    return servers


def _fields(words: list[str]) -> dict[str, Any]:
    fields = {}
    for key, _, value in (word.partition("=") for word in words):
        try:
            fields[key] = json.loads(value)
        except (ValueError, RecursionError):
            raise DraftlabError(
                f"--server-field {key} needs a value in JSON, as in seed=1, ignore_eos=true or 'user=\"me\"'."
            ) from None
    return fields


def _check_files(args: argparse.Namespace) -> None:
    taken = {path.resolve() for path in (args.out, args.prompts) if path}
    for flag, path in ("--csv", args.csv), ("--report", args.report):
        if path is None:
            continue
        if path.is_dir() or path.resolve() in taken or re.fullmatch(r"results(-\d+)?\.json", path.name):
            raise DraftlabError(f"{flag} would overwrite {path}. Choose another file.")
        taken.add(path.resolve())
    if args.all_turns and not args.prompts:
        raise DraftlabError("--all-turns needs conversations. Add --prompts FILE, with a follow-up column or messages.")


def _benchmark(args: argparse.Namespace) -> Callable[..., "Report"]:
    """The call that the flags ask for, which still needs its `out`."""
    from ..bench import benchmark, benchmark_servers, long_prompts, read_prompts, structured_prompts

    ours = long_prompts() if args.long else structured_prompts() if args.structured else None
    prompts = read_prompts(args.prompts, all_turns=args.all_turns) if args.prompts else ours
    budget = (128 if ours else 64) if args.max_new_tokens is None else args.max_new_tokens
    common = {"prompts": prompts, "repeats": args.repeats, "max_new_tokens": budget}
    if args.server:
        return partial(
            benchmark_servers,
            _servers(args),
            model=args.server_model,
            users=args.users or 1,
            fields=_fields(args.server_field or []),
            route=args.server_route or "chat",
            pair=args.pair,
            **common,
        )
    if given := [name for name in ("model", "field", "route") if getattr(args, f"server_{name}")]:
        raise DraftlabError(f"--server-{given[0]} needs a server. Add --server URL, or use --pair.")
    return partial(
        benchmark,
        args.pair or preferred("pair"),
        methods=[name for word in args.methods for name in word.split(",") if name] if args.methods else None,
        device=args.device or preferred("device"),
        precision=args.precision,
        memory_gb=args.memory_gb,
        users=args.users,
        **common,
    )


def _run_in_free_file(benchmark: Callable[..., "Report"]) -> "Report":
    """In the first of results.json, results-2.json, ... that is new or holds this same set-up."""
    from ..bench.results import OccupiedError

    number = 1
    while True:
        try:
            return benchmark(out=Path("results.json" if number == 1 else f"results-{number}.json"))
        except OccupiedError:
            number += 1


def run(args: argparse.Namespace) -> None:
    from ..bench.results import saving

    _check_files(args)
    benchmark = _benchmark(args)
    report = benchmark(out=args.out) if args.out else _run_in_free_file(benchmark)
    say(f"The results are in {report.path}.")
    for path, write in (args.csv, report.to_csv), (args.report, report.to_html):
        if path:
            with saving(path):
                write(path)
    print(report, *report.recommendations(), sep="\n\n")
