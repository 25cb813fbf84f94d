"""Progress goes to stderr as plain text, which terminals, notebooks and logs all show."""

import sys
from typing import Any

from tqdm import tqdm


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def bar(label: str, total: int | None, **options: Any) -> tqdm:
    if total is None:
        options["bar_format"] = "{desc}: {elapsed}{postfix}"
    return tqdm(desc=label, total=total, file=sys.stderr, ascii=True, ncols=100, mininterval=1, smoothing=0, **options)
