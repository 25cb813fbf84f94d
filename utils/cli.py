"""The command line: choose a command, and turn what goes wrong into one line and an exit status."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from .commands import bench, chat, generate, serve, small
from .errors import DraftlabError, one_line

PROGRAM = "draftlab" if __package__ == "draftlab" else f"python -m {__package__}"
# Each one's line of help, the function that adds its flags, and the function that runs it.
COMMANDS = {
    "generate": (generate.__doc__, generate.add_arguments, generate.run),
    "chat": (chat.__doc__, chat.add_arguments, chat.run),
    "serve": (serve.__doc__, serve.add_arguments, serve.run),
    "models": (small.run_models.__doc__, small.models_arguments, small.run_models),
    "profile": (small.run_profile.__doc__, small.profile_arguments, small.run_profile),
    "bench": (bench.__doc__, bench.add_arguments, bench.run),
    "handoff": (small.run_handoff.__doc__, small.handoff_arguments, small.run_handoff),
    "quality": (small.run_quality.__doc__, small.quality_arguments, small.run_quality),
    "lab": (small.run_lab.__doc__, small.lab_arguments, small.run_lab),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise DraftlabError(f"{message}. See {self.prog} --help.")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        import tomllib
        from importlib.metadata import version

        project = Path(__file__).parents[1] / "pyproject.toml"
        in_checkout = __package__ != "draftlab" and project.is_file()
        number = tomllib.loads(project.read_text("utf-8"))["project"]["version"] if in_checkout else version("draftlab")
        print("draftlab", number)
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog=PROGRAM, description="Speculative decoding with OpenVINO.", allow_abbrev=False)
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (about, add_arguments, run) in COMMANDS.items():
        sub = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        sub.set_defaults(run=run, parser=sub)
        add_arguments(sub)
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
    except KeyboardInterrupt as stop:
        print(f"\n{str(stop) or 'Interrupted.'}", file=sys.stderr)
        return 130
    return 0
