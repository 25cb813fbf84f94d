"""Whether the integer target is worth having on this device."""

from ..errors import DraftlabError
from ..models import LocalPair
from ..progress import say
from ..runtimes import calibrate
from ..runtimes.profile.profile import WORTH_IT


def integer_gain(models: LocalPair, device: str) -> float:
    """How many times faster the integer target's passes are. Measured once, and kept in the profile."""
    profile = calibrate(models, device)
    if profile.integer_gain is None and profile.target_format != "integer":
        say(
            "Timing the integer target, which is the faster one on some CPUs. Making it can take minutes, once. "
            'To skip that, add --precision ordinary, or precision="ordinary".'
        )
        profile = calibrate(models, device, with_integer=True)
    return profile.integer_gain or 1.0


def resolve_precision(models: LocalPair, device: str, precision: str = "fastest") -> str:
    """Turn "fastest" into "integer" or "ordinary", and say which."""
    if precision != "fastest":
        return precision
    if device != "CPU":
        return "ordinary"
    try:
        gain = integer_gain(models, device)
    except DraftlabError as error:
        say(f"Using the ordinary target, because the integer one could not be made. {error}")
        return "ordinary"
    if gain < WORTH_IT:
        say(f"Using the ordinary target: the integer one runs at {gain:.2f}x its speed here.")
        return "ordinary"
    say(
        f"Using the integer target, whose passes are {gain:.2f}x as fast here. It is a quantisation, and changes the "
        'model slightly. The precision "ordinary" turns it off.'
    )
    return "integer"
