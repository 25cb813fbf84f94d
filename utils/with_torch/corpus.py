"""Text to train a draft on: what Python ships for pre-training, and the target's own answers for alignment."""

import hashlib
import random
import sysconfig
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import openvino_genai as genai

from .. import storage
from ..errors import DraftlabError, check_count
from ..models import LocalPair
from ..models.store import fingerprint
from ..progress import bar
from ..runtimes import Codec, GenAIEngine, Settings, genai_speculates
from ..stopping import stoppable, unstoppable

AT_ONCE = 64  # answers in a batch


def python_text(codec: Codec, tokens: int) -> list[int]:
    """Passages of the standard library's source and of Python's manual, shuffled."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    texts = [*(file.read_text("utf-8", "replace") for file in files), *topics.values()]
    passages = [text[start : start + 2000] for text in texts for start in range(0, len(text), 2000)]
    random.Random(0).shuffle(passages)
    ids: list[int] = []
    for passage in passages:
        if len(ids) >= tokens:
            break
        ids += codec.tokenize(passage)
    return ids[:tokens]


def _finish(pipe: Any, handles: list[Any]) -> None:
    """Step by step, because a whole `generate` cannot be interrupted."""
    try:
        while pipe.has_non_finished_requests():
            pipe.step()
    except KeyboardInterrupt:
        with unstoppable():  # a pipeline that is freed with open requests reports their blocks as leaked
            for handle in handles:
                handle.cancel()
            pipe.step()
        raise


def _answer(engine: GenAIEngine, prompts: list[str], max_new_tokens: int) -> Iterator[dict[str, list[int]]]:
    """The answers of one batch after another. Without paged attention, a batch is one prompt."""
    if not genai_speculates():
        for prompt in prompts:
            yield {prompt: engine.generate(prompt, Settings(max_new_tokens=max_new_tokens)).token_ids}
        return
    pipe = engine.open_batching("plain", prefix_caching=True)
    config = genai.GenerationConfig(max_new_tokens=max_new_tokens)
    config.stop_token_ids = engine.codec.stop_tokens
    starts = [0, *range(1, len(prompts), AT_ONCE)]  # one prompt first, so that the opening which all share is cached
    for start, end in pairwise([*starts, len(prompts)]):
        batch = prompts[start:end]
        tensors = [engine.codec.tensor(prompt) for prompt in batch]
        handles = [pipe.add_request(number, tensor, config) for number, tensor in enumerate(tensors, start)]
        _finish(pipe, handles)
        written = [list(handle.read_all()[0].generated_ids) for handle in handles]
        yield dict(zip(batch, written, strict=True))


def _answers_path(models: LocalPair, max_new_tokens: int) -> Path:
    recipe = (fingerprint(models.target), models.pair, max_new_tokens)
    return storage.home() / "training" / hashlib.sha256(repr(recipe).encode()).hexdigest()[:12] / "answers.json"


@stoppable("The batches of answers that had finished are kept. Run this again to write the rest.")
def target_answers(
    models: LocalPair, device: str, prompts: Sequence[str], max_new_tokens: int, path: Path | None = None
) -> dict[str, list[int]]:
    """The tokens of the target's greedy answer to each prompt. A finished batch is saved, and not run again.

    Unless you give a `path`, each target and each length has a file of its own.
    """
    check_count("max_new_tokens", max_new_tokens)
    if isinstance(prompts, str) or not prompts:
        raise DraftlabError("prompts must be a list with at least one prompt in it.")
    path = path or _answers_path(models, max_new_tokens)
    answers = (storage.load_cached(path, "answers") or {}).get("answers", {})
    if todo := [prompt for prompt in prompts if prompt not in answers]:
        with bar("Answering", len(prompts), initial=len(prompts) - len(todo), unit="prompt") as progress:
            for written in _answer(GenAIEngine(models, device), todo, max_new_tokens):
                answers |= written
                with storage.writing(path):
                    storage.save(path, "answers", {"answers": answers})
                progress.update(len(written))
    return {prompt: answers[prompt] for prompt in prompts}
