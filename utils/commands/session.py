"""What `generate` and `chat` share: their flags, and the way from those to an engine."""

import argparse
import json
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import DraftlabError
from ..progress import say
from ..storage import expand, preferred
from . import PRECISIONS, add_pair_and_device

if TYPE_CHECKING:
    from ..models import LocalPair, Pair
    from ..runtimes import Settings
    from ..runtimes.base import Engine

SETTINGS = ("k", "threshold", "max_new_tokens", "stop", "temperature", "top_k", "top_p", "repetition_penalty", "seed")
MAX_SCHEMA_BYTES = 2_000_000  # room for the largest schema, however it is indented


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_pair_and_device(parser)
    add = parser.add_argument
    add("--method", help="plain, static, dynamic, lookup or auto (default: auto, unless another flag needs another)")
    add("--engine", choices=("genai", "numpy"), help="default: genai where it can run the method exactly, else numpy")
    add("-k", type=int, help="guesses a round, for static and lookup (default 5)")
    add("--threshold", type=float, help="confidence below which dynamic stops drafting (default 0.7)")
    add("--system", help="a system message, ahead of the prompt")
    add("--schema", type=Path, metavar="FILE", help="a JSON Schema that every answer has to follow")
    add("--thinking", action="store_true", help="let a model such as Qwen3 think aloud before it answers")
    add("--max-new-tokens", type=int, help="default 128")
    add("--stop", action="append", help="end before this string; may be repeated")
    add("--temperature", type=float, help="default 0, which is greedy")
    add("--top-k", type=int, help="sample from the k likeliest tokens (default 0: all)")
    add("--top-p", type=float, help="sample from the likeliest tokens that add up to p (default 1)")
    add("--repetition-penalty", type=float, help="above 1, tokens already in the text are less likely (default 1)")
    add("--seed", type=int, help="make sampling repeatable")
    add("--draft-device", help="default: the target's device")
    add("--precision", choices=("fastest", *PRECISIONS), default="ordinary", help="the target's format")
    add("--trust-remote-code", action="store_true", help="let conversion run code from the model's repository")


def opening(args: argparse.Namespace) -> list[dict[str, str]]:
    """The messages that come before the user's first."""
    if args.system is not None and not args.system.strip():
        raise DraftlabError("--system is empty. Give it a message, or leave it out.")
    return [{"role": "system", "content": args.system}] if args.system else []


def _read_schema(path: Path) -> dict[str, Any]:
    from ..runtimes.text.grammar import checked_schema

    try:
        with expand(path).open("rb") as file:
            data = file.read(MAX_SCHEMA_BYTES + 1)
    except OSError as error:
        raise DraftlabError(f"Cannot read {path}: {error.strerror}. Give --schema the path of a JSON file.") from error
    if len(data) > MAX_SCHEMA_BYTES:
        raise DraftlabError(f"{path} is over the limit of {MAX_SCHEMA_BYTES:,} bytes. Shorten the schema.")
    try:
        schema = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise DraftlabError(f"{path} is not JSON ({error}). Save the schema alone, in UTF-8.") from error
    return checked_schema(schema, f"The schema in {path}")


def _usual_method(args: argparse.Namespace, pair: "Pair", on_npu: bool) -> str:
    if args.threshold is not None:
        return "dynamic"
    if on_npu:
        return "static" if pair.draft else "plain"
    if args.k is not None or args.engine == "genai":
        return "static" if pair.draft else "lookup"
    return "auto"


def _settings(args: argparse.Namespace, pair: "Pair", on_npu: bool) -> "Settings":
    """A flag that the method would ignore is refused."""
    from ..runtimes import Settings
    from ..runtimes.settings import METHODS

    given = {name: getattr(args, name) for name in SETTINGS if getattr(args, name) is not None}
    if args.schema:
        given["schema"] = _read_schema(args.schema)
    settings = Settings(method=_usual_method(args, pair, on_npu) if args.method is None else args.method, **given)
    settings.check_pair(pair)
    if "k" in given and "threshold" in given:
        raise DraftlabError("-k and --threshold exclude each other. Use -k with static or lookup, else --threshold.")
    for name, flag in (("k", "-k"), ("threshold", "--threshold")):
        if name in given and settings.how.tuned_by != name:
            others = " or ".join(method for method, how in METHODS.items() if how.tuned_by == name)
            raise DraftlabError(f"The method {settings.method} ignores {flag}. Leave it out, or use --method {others}.")
    if settings.how.needs_draft and not pair.draft:
        raise DraftlabError(
            f"The method {settings.method} needs a draft, and {pair.name} has none. "
            "Give TARGET DRAFT, or use --method plain, lookup or auto."
        )
    if args.draft_device and not (pair.draft and settings.how.uses_draft):
        raise DraftlabError(f"The method {settings.method} runs no draft of {pair.name}. Leave --draft-device out.")
    return settings


def _pair(args: argparse.Namespace, own: Sequence[str]) -> "Pair":
    from ..models import find_pair
    from ..models.pairs import own_pair

    if own and args.pair:
        raise DraftlabError("Give either --pair or TARGET DRAFT, not both.")
    pair = own_pair(*own) if own else find_pair(args.pair or preferred("pair"))
    return replace(pair, thinking=pair.thinking or args.thinking)


def _fetch(args: argparse.Namespace, pair: "Pair", device: str, with_draft: bool) -> "LocalPair":
    from ..models import prepare

    if args.precision != "fastest":
        return prepare(pair, trust_remote_code=args.trust_remote_code, precision=args.precision, with_draft=with_draft)
    from ..bench import resolve_precision

    models = prepare(pair, trust_remote_code=args.trust_remote_code, with_draft=with_draft)
    return models.with_target(resolve_precision(models, device))


def start(args: argparse.Namespace, own: Sequence[str] = ()) -> tuple["Engine", "Settings"]:
    """Everything that can be refused without the models is refused before they are fetched."""
    from ..devices import resolve_device
    from ..runtimes import GenAIEngine, NumpyEngine, choice, npu

    pair = _pair(args, own)
    device = resolve_device(args.device or preferred("device"))
    draft_device = resolve_device(args.draft_device or device)
    devices = device, draft_device
    settings = _settings(args, pair, npu.is_npu(*devices))
    with_draft = settings.how.uses_draft

    settings.check_devices(*devices)
    choice.choose_engine(settings, devices, args.engine)
    npu.check_before_download(pair, device, draft_device if with_draft else None, args.precision)
    if not args.engine and choice.lacks_paging(settings):
        say(f"{choice.no_paging()}. Using the numpy engine.")

    models = _fetch(args, pair, device, with_draft)
    engine: Engine
    if choice.choose_engine(settings, devices, args.engine, models) == "genai":
        engine = GenAIEngine(models, *devices)
    else:
        engine = NumpyEngine(models, *devices)
        if settings.method == "auto" and engine.profile.suggests_integer:
            say(f"Tip: {engine.profile.format_reason}.")
    if args.thinking and (pair.template or "enable_thinking" not in engine.codec.tokenizer.chat_template):
        say(f"--thinking changes nothing: the prompt format of {pair.target} has no such switch.")
    return engine, settings


def show(text: str) -> None:
    print(text, end="", flush=True)


@contextmanager
def prompt_exit() -> Iterator[None]:
    """End the process if Ctrl-C has not unwound within a second. GenAI cannot stop while it reads a prompt."""

    def leave() -> None:
        print("\nInterrupted.", file=sys.stderr, flush=True)
        os._exit(130)

    def interrupted(*_: object) -> None:
        if timer.ident is None:
            timer.start()
        raise KeyboardInterrupt

    timer = threading.Timer(1, leave)
    in_main_thread = threading.current_thread() is threading.main_thread()
    ours = in_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if ours:
        signal.signal(signal.SIGINT, interrupted)
    try:
        yield
    finally:
        timer.cancel()
        if ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
