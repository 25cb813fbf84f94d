import gc
from itertools import product

import pytest

from utils import DraftlabError, storage
from utils.models import prepare
from utils.runtimes import GenAIEngine, Settings
from utils.with_torch import corpus
from utils.with_torch.corpus import target_answers
from utils.with_torch.prompts import KINDS, make_prompts

PROMPTS = ["fox", "the lazy dog", "one"]


@pytest.mark.parametrize(
    ("kind", "most", "most_held_out"), [("prose", 1564, 154), ("code", 405, 45), ("functions", 81, 9)]
)
def test_held_out_prompts_share_no_wording_or_subject(kind, most, most_held_out):
    parts = {wording.format(subject): {wording, subject} for wording, subject in product(*KINDS[kind])}
    lessons, tests = make_prompts(kind, most), make_prompts(kind, most_held_out, held_out=True)
    taught, tested = ({part for prompt in prompts for part in parts[prompt]} for prompts in (lessons, tests))
    assert len({*lessons, *tests}) == most + most_held_out
    assert not taught & tested
    with pytest.raises(DraftlabError, match=f"are {most} such"):
        make_prompts(kind, most + 1)


def test_answers_are_the_engines_own_and_the_finished_ones_outlast_an_interrupt(mini_pair, tmp_path, monkeypatch):
    models, save = prepare(mini_pair), storage.save

    def save_and_stop(*args):
        save(*args)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match="had finished are kept"):
        patch.setattr(storage, "save", save_and_stop)
        target_answers(models, "CPU", PROMPTS, 3, tmp_path / "a.json")
    assert list(storage.load(tmp_path / "a.json", "answers")["answers"]) == ["fox"]
    engine = GenAIEngine(models)
    alone = {prompt: engine.generate(prompt, Settings(max_new_tokens=3)).token_ids for prompt in PROMPTS}
    assert target_answers(models, "CPU", PROMPTS, 3, tmp_path / "a.json") == alone


def test_saved_answers_serve_only_their_own_target_and_length(miniatures, empty_home, monkeypatch):
    asked = []

    def answer(engine, prompts, length):
        asked.extend(prompts)
        yield dict.fromkeys(prompts, [7] * length)

    monkeypatch.setattr(corpus, "_answer", answer)
    for name, length, times_asked in [("llama", 2, 1), ("llama", 2, 1), ("llama", 3, 2), ("phi3", 3, 3)]:
        assert target_answers(prepare(miniatures / name), "CPU", ["fox"], length) == {"fox": [7] * length}
        assert len(asked) == times_asked


@pytest.mark.paging
def test_an_interrupted_batch_leaks_no_blocks(mini_pair, tmp_path, monkeypatch, capfd, ctrl_c):
    open_batching = GenAIEngine.open_batching

    class Interrupted:
        def __init__(self, pipe):
            self.pipe, self.steps = pipe, 0

        def __getattr__(self, name):
            return getattr(self.pipe, name)

        def step(self):
            self.pipe.step()
            self.steps += 1
            if self.steps == 2:
                ctrl_c()

    monkeypatch.setattr(GenAIEngine, "open_batching", lambda *a, **k: Interrupted(open_batching(*a, **k)))
    with pytest.raises(KeyboardInterrupt):
        target_answers(prepare(mini_pair), "CPU", PROMPTS, 20, tmp_path / "a.json")
    gc.collect()
    assert "leaked" not in "".join(capfd.readouterr())


@pytest.mark.parametrize("prompts", [[], "fox"])
def test_prompts_must_be_a_list(mini_pair, prompts):
    with pytest.raises(DraftlabError, match="must be a list"):
        target_answers(prepare(mini_pair), "CPU", prompts, 3)
