import json
import platform
import shutil
import subprocess
import sys

import numpy as np
import openvino as ov
import pytest
from support import matrix
from support.shell import ROOT

from utils import DraftlabError, storage
from utils.decoding import Drafter, decode
from utils.decoding.model import lineage
from utils.models import fetch
from utils.models.store import MANIFEST
from utils.runtimes import FULL_PRECISION, OpenCacheModel, StatefulModel
from utils.runtimes.caches import loading, pages
from utils.runtimes.caches.loading import load_model
from utils.runtimes.caches.opening import ARCHITECTURES, merge_layers


@pytest.mark.parametrize("draft", [False, True])
def test_the_matrix_gives_transformers_tokens_or_falls_back_with_a_notice(architecture, draft, capsys):
    model = load_model(architecture, "CPU", FULL_PRECISION, draft=draft)
    opens = json.loads((architecture / "config.json").read_text())["model_type"] in ARCHITECTURES
    assert isinstance(model, OpenCacheModel) == opens != ("keeps its own cache" in capsys.readouterr().err)
    assert matrix.wrong_cases(model, architecture) == []


@pytest.mark.parametrize("least_width", [1, 3])
@pytest.mark.parametrize("name", ["phi3", "llama", "gpt2", "neox"])
def test_trees_feeds_and_rewinds_give_the_stateful_models_logits(miniatures, name, least_width):
    model = OpenCacheModel(miniatures / name, FULL_PRECISION, least_width=least_width)
    fresh, rng = StatefulModel(miniatures / name, "CPU", FULL_PRECISION), np.random.default_rng(0)

    def check(logits, text):
        fresh.rewind(0)
        np.testing.assert_allclose(logits, fresh.feed(text)[0], atol=5e-3)

    for _ in range(30):
        model.rewind(min(max(len(model.tokens) - int(rng.integers(0, 4)), 0), model.context - 16))
        check(model.feed(rng.integers(1, 280, rng.integers(1, 8)).tolist())[0], model.tokens)
        tokens, parents = rng.integers(1, 280, 6).tolist(), [int(rng.integers(-1, i)) for i in range(6)]
        logits = [*model.branch(tokens[:4], parents[:4]), *model.branch(tokens[4:], parents[4:])]
        for node in (2, 5):
            check(logits[node], model.tokens + [tokens[i] for i in lineage(parents, node)])
        model.keep(lineage(parents, 5))
    assert len(model.tokens) > 70  # past the window, and past the first buffers


def test_an_integer_model_opens(miniatures, empty_home):
    folder = fetch(miniatures / "phi3", "integer")
    ours, theirs = (
        kind(folder, properties=FULL_PRECISION).feed(range(5, 35), 9) for kind in (OpenCacheModel, StatefulModel)
    )
    assert np.linalg.norm(ours - theirs) / np.linalg.norm(theirs) < 0.03


@pytest.mark.parametrize(("least_width", "step"), [(1, 64), (2, 48)])
def test_the_cache_follows_the_texts_length(miniatures, least_width, step):
    model = OpenCacheModel(miniatures / "llama", least_width=least_width)
    model.feed(range(230))
    assert 230 <= model.capacity < 230 + step
    model.rewind(3)
    model.feed([1])
    assert model.capacity == step


def test_memory_levels_off_over_prompts_of_different_lengths(miniatures):
    """In a process of its own, whose heap has no holes for the growth to hide in. Without limits it is over 200 MB."""
    script = """
import sys, numpy, psutil
from utils.runtimes import OpenCacheModel

model = OpenCacheModel(sys.argv[1])
for lengths in numpy.split(numpy.random.default_rng(0).permutation(250) + 1, [110]):
    before = psutil.Process().memory_info().rss
    for length in lengths:
        model.rewind(0)
        model.feed([5] * length)
print(psutil.Process().memory_info().rss - before)
"""
    assert int(subprocess.check_output([sys.executable, "-c", script, miniatures / "phi3"], cwd=ROOT)) < 50e6


@pytest.mark.skipif(sys.platform != "linux", reason="only glibc keeps them")
def test_a_cache_that_grows_gives_the_heaps_holes_back(miniatures):
    script = """
import sys, psutil
from utils.runtimes import OpenCacheModel

model = OpenCacheModel(sys.argv[1])
buffers = [b"x" * 100_000 for _ in range(2000)]
pinned = buffers[::50]  # so that the heap cannot just shrink
del buffers
before = psutil.Process().memory_info().rss
model.pretend(600)
print(before - psutil.Process().memory_info().rss)
"""
    assert int(subprocess.check_output([sys.executable, "-c", script, miniatures / "phi3"], cwd=ROOT)) > 100e6


def test_a_cache_on_pages_of_its_own_gives_the_same_logits(miniatures, monkeypatch):
    def logits():
        model = OpenCacheModel(miniatures / "llama")
        return np.concatenate([model.feed(range(start, start + 30), 30) for start in (0, 30, 60)])

    on_the_heap = logits()
    monkeypatch.setattr(pages, "LARGE_BYTES", 1)
    assert not pages.zeros((2, 3)).flags.owndata
    np.testing.assert_array_equal(logits(), on_the_heap)


def test_a_drafter_hears_one_hidden_state_for_each_token_read(miniatures):
    class Curious(Drafter):
        wants_hidden = True

        def guess(self, text):
            return None

        def learn(self, text, accepted, hidden):
            self.text, self.hidden = text, hidden.copy()

    model, curious = OpenCacheModel(miniatures / "llama", FULL_PRECISION, taps=(0, -1)), Curious()
    list(decode(model, [5, 6, 7], 6, drafters=[curious]))
    model.rewind(0)
    model.branch([9, *curious.text[:-1]], [-1, -1, *range(1, 8)])
    model.keep(range(1, 9))
    np.testing.assert_allclose(curious.hidden, model.hidden, atol=1e-3)
    first, last = np.split(curious.hidden, 2, axis=1)
    assert len(first) == 8 and not np.allclose(first, last, atol=1e-3)


def test_bad_arguments(miniatures):
    with pytest.raises(DraftlabError, match="taps must be layers from 0 to 1"):
        OpenCacheModel(miniatures / "llama", taps=[2])
    model = OpenCacheModel(miniatures / "gpt2")
    with pytest.raises(DraftlabError, match="97 tokens exceed the context of 96"):
        model.feed([1] * 97)
    with pytest.raises(DraftlabError, match="earlier node or -1"):
        model.branch([1, 2], [-1, 1])
    model.branch([1, 2], [-1, -1])
    with pytest.raises(DraftlabError, match="one branch"):
        model.keep([0, 1])


def test_an_unknown_architecture_keeps_its_own_cache(miniatures, tmp_path, capsys):
    folder = shutil.copytree(miniatures / "llama", tmp_path / "own")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "olmo"}))
    assert isinstance(load_model(folder, "CPU", {}), StatefulModel)
    assert "'olmo'" in capsys.readouterr().err


def test_a_peek_under_a_trees_mask_gives_its_logits_and_changes_nothing(miniatures):
    model = OpenCacheModel(miniatures / "llama", FULL_PRECISION)
    model.feed([5, 6, 7])
    wanted = model.branch([8, 9, 10], [-1, -1, 0])
    mask = [[1, 0, 0], [0, 1, 0], [1, 0, 1]]
    np.testing.assert_allclose(model.peek([8, 9, 10], mask, [3, 3, 4]), wanted, atol=1e-4)
    assert np.abs(model.peek([8, 9, 10], np.tri(3), [3, 3, 4]) - wanted).max() > 0.01
    model.keep([0, 2])
    after = model.feed([11])
    model.rewind(0)
    np.testing.assert_allclose(model.feed([5, 6, 7, 8, 10, 11]), after, atol=5e-3)
    with pytest.raises(DraftlabError, match="mask of 2 by 2"):
        model.peek([8, 9], mask, [3, 4])


@pytest.mark.parametrize(
    ("name", "arithmetic", "given", "expected"),
    [
        ("phi3", "bf16", {}, (64, "bf16")),
        ("phi3", "bf16", {"KV_CACHE_PRECISION": "f32"}, (64, "f32")),
        ("phi3", "bf16", {"INFERENCE_PRECISION_HINT": "f32"}, (64, "f32")),
        ("phi3", "bf16", FULL_PRECISION, (0, "f32")),
        ("phi3", "VNNI", {}, (64, "f32")),
        ("phi3", "f32", {}, (None, "f32")),
        ("neox", "bf16", {}, (None, "f32")),  # 4-bit weights have groups of their own
    ],
)
def test_activations_and_the_cache_are_coarser_only_where_that_pays(
    miniatures, tmp_path, monkeypatch, name, arithmetic, given, expected
):
    folder = shutil.copytree(miniatures / name, tmp_path / name)
    storage.save(folder / MANIFEST, "model", {"precision": {"phi3": "int8", "neox": "int4"}[name], "files": {}})
    monkeypatch.setattr(loading, "default_precision", lambda: "bf16" if arithmetic == "bf16" else "f32")
    monkeypatch.setattr(
        loading, "instructions", lambda: {"bf16": ["VNNI", "bf16"], "VNNI": ["VNNI"]}.get(arithmetic, [])
    )
    model = load_model(folder, "CPU", given)
    assert (model.group, model.cache_type) == expected
    exact = StatefulModel(folder, "CPU", FULL_PRECISION).feed(range(5, 25), 9)
    assert np.std(model.feed(range(5, 25), 9) - exact) < 0.2 * np.std(exact)


@pytest.mark.parametrize("least_width", [1, 4])
@pytest.mark.parametrize("name", ["phi3", "llama", "gpt2", "neox"])
def test_a_bf16_cache_follows_the_f32_one_through_trees_rewinds_and_growth(miniatures, name, least_width):
    def logits(cache):
        model = OpenCacheModel(
            miniatures / name, FULL_PRECISION | {"KV_CACHE_PRECISION": cache}, least_width=least_width
        )
        rows = [model.feed(range(5, 45), 3), model.branch([8, 9, 10], [-1, -1, 1])]
        model.keep([1, 2])
        rows.append(model.feed([11]))
        model.rewind(30)
        return np.concatenate([*rows, model.feed(range(50, 95), 3)])

    exact = logits("f32")
    errors = np.std(logits("bf16") - exact, axis=1) / np.std(exact)
    assert 0 < errors.max() < 0.1


def test_a_small_drafts_layers_are_merged(tiny):
    def products(model):
        return sum(node.get_type_name() == "MatMul" for node in model.get_ops())

    for folder, saved in ((tiny.target, 90), (tiny.draft, 0)):  # q, k and v, and gate and up; 4 bits are left alone
        model = ov.Core().read_model(folder / "openvino_model.xml")
        before = products(model)
        merge_layers(model)
        assert before - products(model) == saved


@pytest.mark.skipif(
    platform.machine().lower() in ("arm64", "aarch64"),
    reason="ARM's kernels for 8-bit weights leave the logits 0.02 from those in f32, merged or not",
)
def test_merged_layers_give_the_same_logits(tiny):
    merged, apart = (OpenCacheModel(tiny.target, FULL_PRECISION, least_width=width) for width in (4, 1))
    for tokens in (range(5, 25), [7]):
        np.testing.assert_allclose(merged.feed(tokens), apart.feed(tokens), atol=2e-3)
