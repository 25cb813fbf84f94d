"""How far a quantised model's predictions are from a reference model's."""

import difflib
import inspect
import textwrap
from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import pandas as pd

from ..decoding.model import Array, Model
from ..errors import DraftlabError, check_count
from ..progress import bar
from ..runtimes import FULL_PRECISION, Codec, StatefulModel

WINDOW = 256


def mixed_text(codec: Codec, tokens: int) -> list[list[int]]:
    """Windows that add up to `tokens` predictions: model-written passages, with Python's manual and source between."""
    check_count("tokens", tokens)
    size = min(WINDOW, codec.context - 1, max(tokens // 6, 16))
    passages = Path(__file__).with_name("passages.txt").read_text("utf-8").split("\n---\n")
    manual = [topics[name] for name in sorted(topics) if len(topics[name]) > 2000]
    code = [
        inspect.getsource(part) for part in (textwrap.TextWrapper._wrap_chunks, difflib.unified_diff, inspect.getmodule)
    ]
    code += [inspect.getsource(f) for _, f in inspect.getmembers(difflib.SequenceMatcher, inspect.isfunction)]
    windows: list[list[int]] = []
    left = tokens
    for text in (text for group in zip_longest(passages, code, manual) for text in group if text):
        window = codec.tokenize(text[: 12 * size], add_special_tokens=True)[: min(size, left) + 1]
        windows.append(window)
        if (left := left - len(window) + 1) == 0:
            return windows
    raise DraftlabError(f"tokens must be at most {tokens - left:,}, which is all the text there is; got {tokens:,}.")


def reference_model(folder: Path) -> Model:
    """In f32 on the CPU. Rounding in the reference itself would count against every model that is compared with it."""
    return StatefulModel(folder, "CPU", FULL_PRECISION)


def _log_probabilities(model: Model, window: list[int]) -> Array:
    model.rewind(0)
    logits = model.feed(window[:-1], rows=len(window) - 1)
    logits -= logits.max(axis=1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def measure_quality(models: Mapping[str, Model], codec: Codec, tokens: int = 4000) -> pd.DataFrame:
    """Each model against the first: KL divergence, perplexity, and how often the top token is the same."""
    totals = {name: np.zeros(3) for name in models}
    windows = mixed_text(codec, tokens)
    for window in bar("Quality", len(windows), iterable=windows, unit="passage"):
        reference = None
        for name, model in models.items():
            log_p = _log_probabilities(model, window)
            reference = log_p if reference is None else reference
            totals[name] += [
                (np.exp(reference) * (reference - log_p)).sum(),
                -log_p[np.arange(len(log_p)), window[1:]].sum(),
                (log_p.argmax(axis=1) == reference.argmax(axis=1)).sum(),
            ]
    kl, loss, same = np.array(list(totals.values())).T / tokens
    columns = {
        "KL (nats)": kl.round(4),
        "perplexity": np.exp(loss).round(2),
        "perplexity change (%)": (100 * np.expm1(loss - loss[0])).round(2),
        "same top token (%)": (100 * same).round(1),
    }
    return pd.DataFrame(columns, index=list(models))
