"""The command line. Heavy imports wait until a command needs them, so that mistakes are answered at once."""

import argparse
import io
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from .errors import DraftlabError, check_count, one_line

PROGRAM = "draftlab" if __package__ == "draftlab" else f"python -m {__package__}"
PRECISIONS = ("ordinary", "fp16", "int8", "int4", "integer")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise DraftlabError(f"{message}. See {self.prog} --help.")


def _generate(args: argparse.Namespace) -> None:
    from .choices import preferred
    from .devices import resolve_device
    from .models import find_pair, prepare
    from .models.pairs import own_pair
    from .runtimes import GenAIEngine, NumpyEngine, Settings
    from .runtimes.settings import check_prompt

    *own, prompt = args.words
    if len(own) not in (0, 2):
        raise DraftlabError(f"Expected PROMPT or TARGET DRAFT PROMPT, got {len(args.words)} words. Quote the prompt.")
    if own and args.pair:
        raise DraftlabError("Give either --pair or TARGET DRAFT, not both.")
    check_prompt(prompt)
    names = ("k", "threshold", "max_new_tokens", "stop", "temperature", "top_k", "top_p", "seed")
    given = {name: getattr(args, name) for name in names if getattr(args, name) is not None}
    settings = Settings(method=args.method or ("dynamic" if "threshold" in given else "static"), **given)
    if "k" in given and "threshold" in given:
        raise DraftlabError("-k and --threshold exclude each other. Use -k with static or lookup, else --threshold.")
    if args.engine == "genai" and settings.genai_objection:
        raise DraftlabError(f"{settings.genai_objection}. Use --engine numpy.")
    engine = NumpyEngine if args.engine == "numpy" or settings.genai_objection else GenAIEngine
    device = resolve_device(args.device or preferred("device"))
    draft_device = resolve_device(args.draft_device or device)
    pair = own_pair(*own) if own else find_pair(args.pair or preferred("pair"))

    models = prepare(pair, trust_remote_code=args.trust_remote_code).with_target(args.precision)
    show = None if args.json else lambda text: print(text, end="", flush=True)
    result = engine(models, device, draft_device).generate(prompt, settings, show)
    used = {"method": settings.method, "engine": "numpy" if engine is NumpyEngine else "genai"}
    print(json.dumps(result.to_dict() | used) if args.json else "", flush=True)
    print(result.summary(), file=sys.stderr)


def _models(args: argparse.Namespace) -> None:
    from . import storage
    from .models import PAIRS, converter, store
    from .models.sources import cached_variants

    if args.remove_converter:
        print("Removed the converter." if converter.remove() else "The converter is not installed.")
        return
    for pair in PAIRS.values():
        print(pair.label)
        for role, model in (("target", pair.target), ("draft", pair.draft)):
            cached = [
                f"{f.name.split('--')[-1]} ({store.weight_bytes(f) / 1e9:.2f} GB)" for f in cached_variants(model)
            ]
            print(f"  {role:6} {model}: {'cached as ' + ', '.join(cached) if cached else 'not cached'}")
    print(f"Models are kept in {storage.models_home()}")
    print(f"The converter is {'installed' if converter.is_installed() else 'not installed'}.")


def _bench(args: argparse.Namespace) -> None:
    from .bench import benchmark, read_prompts
    from .bench.runner import METHODS
    from .choices import preferred

    if args.csv and args.csv.resolve() in {path.resolve() for path in (args.out, args.prompts) if path}:
        raise DraftlabError(f"--csv would overwrite {args.csv}. Choose another file.")
    report = benchmark(
        args.pair or preferred("pair"),
        read_prompts(args.prompts) if args.prompts else None,
        methods=[name for word in args.methods for name in word.split(",") if name] if args.methods else METHODS,
        repeats=args.repeats,
        max_new_tokens=args.max_new_tokens,
        device=args.device or preferred("device"),
        precision=args.precision,
        out=args.out,
    )
    if args.csv:
        report.to_csv(args.csv)
    print(report, report.recommendation(), sep="\n\n")


def _quality(args: argparse.Namespace) -> None:
    from .bench import measure_quality
    from .choices import preferred
    from .devices import resolve_device
    from .models import prepare
    from .runtimes import Codec, StatefulModel

    check_count("--tokens", args.tokens)
    device, models = resolve_device(args.device or preferred("device")), prepare(args.pair or preferred("pair"))
    folders = {name: models.with_target(name).target for name in ("fp16", args.precision)}
    if folders["fp16"] == models.target and models.pair.target_precision != "fp16":
        folders = {"as published": folders.pop("fp16"), **folders}
    loaded = {name: StatefulModel(folder, device) for name, folder in folders.items()}
    print(measure_quality(loaded, Codec(models), args.tokens).to_string())


def _lab(args: argparse.Namespace) -> None:
    from .lab import lay_out, open_lab

    lay_out(args.dir)
    if not args.no_open:
        open_lab(args.dir)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog=PROGRAM, description="Speculative decoding with OpenVINO.", allow_abbrev=False)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, about: str, run: object, uses_models: bool = True) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        sub.set_defaults(run=run, parser=sub)
        if uses_models:
            sub.add_argument("--pair", help="a name from the command `models`, or TARGET,DRAFT")
            sub.add_argument("--device", help="CPU, GPU, GPU.1, NPU, ...")
        return sub

    add = command("generate", "stream an answer, then report its speed", _generate).add_argument
    add("words", nargs="+", metavar="[TARGET DRAFT] PROMPT", help="TARGET and DRAFT are Hub ids or folders")
    add("--method", choices=("plain", "static", "dynamic", "lookup", "auto"), help="default: static")
    add("--engine", choices=("genai", "numpy"), help="default: genai, or numpy where GenAI cannot do it exactly")
    add("-k", type=int, help="guesses a round, for static and lookup (default 5)")
    add("--threshold", type=float, help="confidence below which dynamic stops drafting (default 0.4)")
    add("--max-new-tokens", type=int, help="default 128")
    add("--stop", action="append", help="end before this string; may be repeated")
    add("--temperature", type=float, help="default 0, which is greedy")
    add("--top-k", type=int, help="sample from the k likeliest tokens (default 0: all)")
    add("--top-p", type=float, help="sample from the likeliest tokens that add up to p (default 1)")
    add("--seed", type=int, help="make sampling repeatable")
    add("--draft-device", help="default: the target's device")
    add("--precision", choices=PRECISIONS, default="ordinary", help="the target's format; it changes the text slightly")
    add("--trust-remote-code", action="store_true", help="let conversion run code from the model's repository")
    add("--json", action="store_true", help="print one JSON object instead of streaming")

    add = command("models", "list the pairs and what is cached", _models, uses_models=False).add_argument
    add("--remove-converter", action="store_true", help="delete the conversion environment and keep the models")

    add = command("bench", "compare methods on this machine", _bench).add_argument
    add("--out", type=Path, default=Path("results.json"), help="results file; an unfinished one is resumed")
    add("--prompts", type=Path, help="text, JSON Lines or CSV (default: twelve prompts in six workloads)")
    add("--methods", nargs="+", help="stock static dynamic lookup plain auto (the default), and k1, k2, ...")
    add("--repeats", type=int, default=3, help="default 3")
    add("--max-new-tokens", type=int, default=64, help="default 64")
    add("--precision", choices=("fastest", *PRECISIONS), default="fastest", help="the target of plain and auto")
    add("--csv", type=Path, help="also write the rows for a spreadsheet")

    add = command("quality", "compare a quantised target with the 16-bit one", _quality).add_argument
    add("--precision", choices=PRECISIONS[2:], default="integer", help="default: integer")
    add("--tokens", type=int, default=4000, help="default 4000")

    add = command("lab", "lay out the notebooks and open JupyterLab", _lab, uses_models=False).add_argument
    add("dir", nargs="?", type=Path, default=Path("draftlab-notebooks"), metavar="DIR", help="default: %(default)s")
    add("--no-open", action="store_true", help="only write the files")
    return parser


def _parse(argv: list[str]) -> argparse.Namespace:
    args, extra = _parser().parse_known_args(argv)
    if extra:  # flags between the words, as in `generate TARGET DRAFT -k 3 PROMPT`
        return argparse.Namespace(**vars(args.parser.parse_intermixed_args(argv[1:])))
    return args


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a console that is not UTF-8
    try:
        args = _parse(list(sys.argv[1:] if argv is None else argv))
        args.run(args)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (DraftlabError, OSError) as error:
        print("error:", *str(error).splitlines(), file=sys.stderr)
        return 2
    except RuntimeError as error:
        print(f"error: OpenVINO failed: {one_line(error)}. Try --device CPU or another --engine.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return 130
    return 0
