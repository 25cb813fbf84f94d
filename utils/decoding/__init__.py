"""Speculative decoding in numpy. Toy models and real ones go through the same loop, `decode`."""

from .auto import Auto
from .costs import Costs
from .drafters import Guess, ModelDrafter, SuffixDrafter
from .lookahead import Heuristic, Static, Threshold
from .loop import decode
from .sampling import Sampling
from .trace import Round, Token, Trace
from .verify import verify_block, verify_tokens

__all__ = [
    "Auto",
    "Costs",
    "Guess",
    "Heuristic",
    "ModelDrafter",
    "Round",
    "Sampling",
    "Static",
    "SuffixDrafter",
    "Threshold",
    "Token",
    "Trace",
    "decode",
    "verify_block",
    "verify_tokens",
]
