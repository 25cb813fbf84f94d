"""From a name to a folder: pairs, download, conversion and compatibility."""

from .sources import LocalPair, fetch, prepare
from .pairs import PAIRS, Pair, find_pair

__all__ = ["PAIRS", "LocalPair", "Pair", "fetch", "find_pair", "prepare"]
