"""From a name to a folder: pairs, download, conversion and compatibility."""

from .pairs import PAIRS, Pair, find_pair
from .sources import LocalPair, fetch, prepare

__all__ = ["PAIRS", "LocalPair", "Pair", "fetch", "find_pair", "prepare"]
