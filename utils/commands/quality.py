"""Compare a quantised target with the 16-bit one."""

import argparse

from ..errors import check_count
from .flags import PRECISIONS, add_pair_and_device


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_pair_and_device(parser)
    add = parser.add_argument
    add("--precision", choices=PRECISIONS[2:], default="integer", help="default: integer")
    add("--tokens", type=int, default=4000, help="default 4000")


def run(args: argparse.Namespace) -> None:
    from ..bench.quality import measure_quality, reference_model
    from ..devices import resolve_device
    from ..models import prepare
    from ..runtimes import Codec
    from ..runtimes.caches.loading import load_model
    from ..runtimes.caches.stateful import converted_as
    from ..storage import preferred

    check_count("--tokens", args.tokens)
    device = resolve_device(args.device or preferred("device"))
    models = prepare(args.pair or preferred("pair"), precision="fp16", with_draft=False)
    reference, quantised = models.target, models.with_target(args.precision).target
    name = "fp16" if converted_as(reference, "fp16") else "as published"
    loaded = {name: reference_model(reference), args.precision: load_model(quantised, device, {})}
    print(measure_quality(loaded, Codec(models), args.tokens).to_string())
