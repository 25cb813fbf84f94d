"""Show what the numpy engine will run here, why, and what it should gain."""

import argparse
import json

from .flags import PRECISIONS, add_pair_and_device


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_pair_and_device(parser)
    add = parser.add_argument
    add("--precision", choices=("fastest", *PRECISIONS), default="ordinary", help="fastest also times the integer one")
    add("--json", action="store_true", help="print it as the file that Profile.load opens")
    add("--refresh", action="store_true", help="time everything again")


def run(args: argparse.Namespace) -> None:
    from ..bench import resolve_precision
    from ..devices import resolve_device
    from ..models import prepare
    from ..runtimes import calibrate
    from ..storage import preferred

    device, fastest = resolve_device(args.device or preferred("device")), args.precision == "fastest"
    models = prepare(args.pair or preferred("pair"), precision="ordinary" if fastest else args.precision)
    profile = calibrate(models, device, refresh=args.refresh)
    if fastest:
        chosen = resolve_precision(models, device)
        profile = calibrate(models.with_target(chosen), device, refresh=args.refresh and chosen != "ordinary")
    print(json.dumps(profile.to_dict(), indent=1) if args.json else profile)
