"""The commands of `cli.py`, and the flags that several of them have.

Heavy imports wait inside the commands' functions, so that mistakes are answered at once.
"""

import argparse

PRECISIONS = ("ordinary", "fp16", "int8", "int4", "integer")


def add_pair_and_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--pair", help="a name from the command `models`, TARGET,DRAFT, or a TARGET alone")
    parser.add_argument("--device", help="CPU, GPU, GPU.1, NPU, ...")
