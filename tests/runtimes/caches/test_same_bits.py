"""On the integer target, at default settings, no way of reading a text changes one bit of its logits."""

import json
import platform
import shutil
from dataclasses import replace

import numpy as np
import pytest

from utils.decoding.model import lineage
from utils.models import fetch, prepare
from utils.runtimes import NumpyEngine, OpenCacheModel, Settings, calibrate, compare_text
from utils.runtimes.caches.attention import BLOCK
from utils.runtimes.caches.loading import Loading
from utils.runtimes.caches.opening import ARCHITECTURES
from utils.runtimes.profile.passes import logit_drift

pytestmark = pytest.mark.skipif(
    platform.machine().lower() in ("arm64", "aarch64"), reason="the order of ARM's sums has not been checked"
)


def random_text(length):
    return np.random.default_rng(0).integers(1, 250, length).tolist()


def in_passes(model, text, width):
    pieces = (text[start : start + width] for start in range(0, len(text), width))
    return np.concatenate([model.feed(piece, len(piece)) for piece in pieces])


def in_trees(model, text, rng):
    """Each true token follows some wrong siblings. Half of the trees are given in two calls."""
    rows = []
    while text:
        depth = int(rng.integers(1, 6))
        tokens, parents, true = [], [], -1
        for token in text[:depth]:
            siblings = [*rng.integers(1, 250, rng.integers(0, 4)).tolist(), token]
            tokens += siblings
            parents += [true] * len(siblings)
            true = len(tokens) - 1
        cut = int(rng.integers(0, len(tokens))) if rng.random() < 0.5 else 0
        calls = [part for part in (slice(cut), slice(cut, None)) if tokens[part]]
        logits = np.concatenate([model.branch(tokens[part], parents[part]) for part in calls])
        path = lineage(parents, true)
        model.keep(path)
        rows.append(logits[path])
        text = text[depth:]
    return np.concatenate(rows)


def test_every_architecture_gives_the_same_bits_in_chains_trees_and_prefills(architecture):
    if json.loads((architecture / "config.json").read_text())["model_type"] not in ARCHITECTURES:
        pytest.skip("its cache is not opened")
    model = OpenCacheModel(fetch(architecture, "integer"), taps=(0, -1))
    text = random_text(3 * BLOCK + 20)
    alone = in_passes(model, text, 1)
    hidden = model.hidden.copy()
    for width in (2, 3, 7, 17, BLOCK - 1, BLOCK, 150, len(text)):
        model.rewind(0)
        np.testing.assert_array_equal(in_passes(model, text, width), alone, f"in passes of {width}")
    model.rewind(0)
    np.testing.assert_array_equal(in_trees(model, text, np.random.default_rng(1)), alone)
    np.testing.assert_array_equal(model.hidden, hidden)


@pytest.fixture(scope="module")
def roomy(miniatures, tmp_path_factory):
    """An integer model with room for a long text, and a draft that often agrees with it."""
    folder = shutil.copytree(miniatures / "llama", tmp_path_factory.mktemp("roomy") / "llama")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 8192}))
    return prepare(f"{folder},{folder}", precision="integer")


@pytest.mark.parametrize("length", [1000, 2030, 4200])
def test_a_long_text_gives_the_same_bits(roomy, length):
    model = OpenCacheModel(roomy.target)
    text = random_text(length + 80)
    whole = model.feed(text, 80)
    model.rewind(0)
    in_passes(model, text[:length], 111)
    for read in (lambda rest: in_passes(model, rest, 1), lambda rest: in_trees(model, rest, np.random.default_rng(1))):
        model.rewind(length)
        np.testing.assert_array_equal(read(text[length:]), whole)


def test_a_peek_gives_the_bits_of_a_chain_across_the_end_of_a_block(roomy):
    model = OpenCacheModel(roomy.target)
    text = random_text(BLOCK + 3)
    chain = model.feed(text, 6)
    model.rewind(BLOCK - 3)
    model.branch([5, 6, 7, 8], [-1, -1, 0, 0])
    np.testing.assert_array_equal(model.peek(text[-6:], np.tri(6), range(BLOCK - 3, BLOCK + 3)), chain)


@pytest.mark.parametrize("sampling", [{}, {"temperature": 0.7, "seed": 5}], ids=["greedy", "seeded"])
@pytest.mark.parametrize("method", ["static", "dynamic", "lookup", "auto"])
def test_a_cached_conversation_has_the_text_and_the_logits_of_a_fresh_plain_one(roomy, method, sampling):
    engine, fresh = NumpyEngine(roomy), NumpyEngine(roomy)
    settings = Settings(method=method, threshold=0.001, max_new_tokens=40, **sampling)
    messages = [{"role": "user", "content": "count to twenty"}]
    for turn in range(4):
        result = engine.generate(messages, settings)
        fresh.target.rewind(0)
        assert result.token_ids == fresh.generate(messages, replace(settings, method="plain")).token_ids
        assert (result.reused_tokens > 0) == (turn > 0)
        length = len(result.prompt_ids) + len(result.token_ids) - 1
        for model in (engine.target, fresh.target):
            model.rewind(length)
        np.testing.assert_array_equal(engine.target.feed([7]), fresh.target.feed([7]))
        messages += [{"role": "assistant", "content": result.text}, {"role": "user", "content": "and the dog"}]


def test_the_check_tells_ordered_attention_from_quick_sums(miniatures):
    folder = miniatures / "llama"
    assert logit_drift(OpenCacheModel(fetch(folder, "integer"))) == 0
    assert logit_drift(OpenCacheModel(folder, least_width=2)) > 0


@pytest.mark.parametrize("loading", [Loading("stateful", ""), Loading("open", "", {"KV_CACHE_PRECISION": "bf16"})])
def test_unordered_sums_promise_nothing_even_if_they_pass_the_check(roomy, loading):
    """With AVX-512, a small stateful model does pass it."""
    profile = replace(calibrate(roomy), target_loading=loading, logit_drift=0.0)
    assert not profile.same_bits and "can differ at a near tie" in str(profile)


@pytest.mark.parametrize("spoiled", ["narrow", "wide", "tree"])
def test_the_check_finds_a_fault_in_any_kind_of_pass(roomy, monkeypatch, spoiled):
    model = OpenCacheModel(roomy.target)
    real = model._pass

    def one_bit_off(tokens, *rest):
        logits = real(tokens, *rest)
        kind = {1: "alone", 4: "narrow", 6: "tree"}.get(len(tokens), "wide")
        return np.nextafter(logits, np.inf) if kind == spoiled else logits

    monkeypatch.setattr(model, "_pass", one_bit_off)
    assert 0 < logit_drift(model) < 1e-5


def test_where_the_profile_promises_one_text_no_tie_excuses_another(roomy):
    profile = calibrate(roomy)
    assert profile.same_bits and "the same with any method or cache" in str(profile)
    plain = NumpyEngine(roomy).generate("the fox", Settings(max_new_tokens=60))
    text = plain.prompt_ids + plain.token_ids
    logits = OpenCacheModel(roomy.target).feed(text[:-1], len(plain.token_ids))
    second, first = np.sort(logits)[:, -2:].T
    closest = int(np.argmin(first - second))
    other = replace(plain, token_ids=[*plain.token_ids[:closest], int(np.argsort(logits[closest])[-2])])
    assert compare_text(plain, other, roomy, profile=replace(profile, logit_drift=0.1)).explained
    found = compare_text(plain, other, roomy)
    assert not found.explained and "rounding does not explain it" in str(found)
