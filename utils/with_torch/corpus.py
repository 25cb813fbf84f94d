"""Text to train a draft on: what Python ships for pre-training, and the target's own answers for alignment."""

import random
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import openvino_genai as genai

from .. import storage
from ..errors import DraftlabError
from ..models import LocalPair
from ..progress import bar
from ..runtimes import Codec, GenAIEngine, Settings, genai_speculates
from ..stopping import drop_signal_stack, stoppable

ANSWERS_KEPT = "The batches of answers that had finished are kept. Run this again to write the rest."
_ACTIONS = (
    "returns the sum of", "counts", "returns the largest of", "returns the smallest of", "returns the average of",
    "removes", "sorts", "doubles", "prints", "finds the positions of", "returns the product of",
    "reverses the order of",
)  # fmt: skip
_THINGS = (
    "the even numbers in a list", "the negative values in a dictionary", "the digits in a string",
    "the word lengths in a sentence", "the multiples of 3 below n", "the odd numbers in a matrix",
    "the repeated items in a list", "the line lengths in a file", "the values in a nested list",
    "the prices above a limit", "the squares below n", "the scores in a list of tuples",
)  # fmt: skip


def coding_prompts(train: int, held_out: int) -> tuple[list[str], list[str]]:
    """Model-written requests for small Python functions. A held-out request shares neither its action nor
    its subject with any training request.
    """
    groups = []
    for count, part in ((train, slice(3, None)), (held_out, slice(3))):
        prompts = [f"Write a Python function that {a} {b}." for a in _ACTIONS[part] for b in _THINGS[part]]
        if not 1 <= count <= len(prompts):
            raise DraftlabError(f"Ask for 1 to {len(prompts)} prompts, not {count}, or bring a list of your own.")
        groups.append(random.Random(0).sample(prompts, count))
    return groups[0], groups[1]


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


def _answer_together(pipe: Any, prompts: list[Any], config: genai.GenerationConfig, first_id: int) -> list[list[int]]:
    """Step by step, because a whole `generate` cannot be interrupted."""
    handles = [pipe.add_request(number, prompt, config) for number, prompt in enumerate(prompts, first_id)]
    while pipe.has_non_finished_requests():
        pipe.step()
    return [list(handle.read_all()[0].generated_ids) for handle in handles]


@stoppable(ANSWERS_KEPT)
def target_answers(
    models: LocalPair, device: str, prompts: Sequence[str], max_new_tokens: int, path: Path, batch: int = 16
) -> list[tuple[list[int], list[int]]]:
    """(prompt ids, greedy answer ids) for each prompt. Each finished batch is saved to `path`, and not run again."""
    engine = GenAIEngine(models, device)
    codec, answers = engine.codec, (storage.load_cached(path, "answers") or {}).get("answers", {})
    if todo := [prompt for prompt in prompts if prompt not in answers]:
        scheduler = genai.SchedulerConfig()
        scheduler.enable_prefix_caching = True  # the prompts begin alike, and nothing here is timed
        pipe = genai.ContinuousBatchingPipeline(models.target, scheduler, device) if genai_speculates() else None
        drop_signal_stack()
        config = genai.GenerationConfig(max_new_tokens=max_new_tokens)
        config.stop_token_ids = codec.stop_tokens
        finished = len(prompts) - len(todo)
        with bar("Answering", len(prompts), initial=finished, unit="prompt") as progress:
            while todo:
                size = batch if pipe and progress.n > finished else 1  # one prompt first, to fill the prefix cache
                group, todo = todo[:size], todo[size:]
                if pipe:
                    written = _answer_together(pipe, [codec.tensor(prompt) for prompt in group], config, progress.n)
                else:
                    written = [engine.generate(group[0], Settings(max_new_tokens=max_new_tokens)).token_ids]
                answers |= dict(zip(group, written, strict=True))
                storage.save(path, "answers", {"answers": answers})
                progress.update(len(group))
    return [(codec.encode(prompt), answers[prompt]) for prompt in prompts]
