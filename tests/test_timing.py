import numpy as np
import pandas as pd
import pytest

from utils import DraftlabError, devices, finding, interleave, time_prompts
from utils.runtimes import Result
from utils.timing import Ratio


def at(speed):
    return Result(text="", token_ids=[1, 2], prompt_ids=[], times=[1, 1 + 1 / speed])


def test_runs_take_turns_in_one_order_and_then_the_other():
    ticks = iter(range(4))
    assert interleave({"plain": ticks.__next__, "b": ticks.__next__}, repeats=2) == {"plain": [0, 3], "b": [1, 2]}


def test_answers_of_one_token_are_compared_from_start_to_finish(capsys):
    seconds = {"plain": 1, "b": 2}
    results = {name: [Result(text="", token_ids=[1], prompt_ids=[], times=[s])] for name, s in seconds.items()}
    assert "0.50x" in finding(results)
    assert "include the time to read the prompt" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("speeds", "cause"), [({"a": [1]}, "No run is named"), ({"plain": [1], "b": [1, 2]}, "same number")]
)
def test_results_that_cannot_be_compared(speeds, cause):
    with pytest.raises(DraftlabError, match=cause):
        finding({name: [at(speed) for speed in each] for name, each in speeds.items()})


def test_two_identical_methods_differ_one_time_in_twenty():
    trials = np.random.default_rng(0).lognormal(2, 0.2, (2000, 2, 3))  # three repeats of each
    said = [finding({"plain": list(map(at, first)), "b": list(map(at, second))}) for first, second in trials]
    assert 0.035 <= np.mean(["cannot be told" not in sentence for sentence in said]) <= 0.06


@pytest.mark.parametrize(
    ("prompts", "repeats", "by_prompt", "by_repeat"), [(2, 3, 0.3, 0.05), (3, 3, 0.02, 0.2), (1, 4, 0, 0.1)]
)
def test_the_interval_holds_the_truth_95_times_in_100(prompts, repeats, by_prompt, by_repeat):
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([range(prompts), range(repeats)], names=["prompt_index", "repeat"])
    errors = rng.normal(0, by_prompt, (1000, prompts, 1)) + rng.normal(0, by_repeat, (1000, prompts, repeats))
    limits = (Ratio.over_prompts(pd.Series(np.log(1.5) + error.ravel(), index)).limits for error in errors)
    assert 0.93 <= np.mean([low < 1.5 < high for low, high in limits]) <= 0.97


@pytest.mark.parametrize(
    ("value", "limits", "pays"),
    [
        (1.06, (1.02, 1.10), True),
        (1.046, (1.02, 1.07), True),  # it is printed as 1.05
        (1.04, (1.02, 1.06), False),
        (0.7, (0.5, 0.98), False),
        (1.3, (0.9, 1.9), None),
        (1.0, (0.8, 1.25), None),
        (2.0, None, None),
    ],
)
def test_a_gain_pays_if_it_is_sure_and_large_enough(value, limits, pays):
    assert Ratio(value, limits).pays is pays


@pytest.mark.parametrize(
    ("brand", "numbers", "flags", "line"),
    [
        ("AMD EPYC", ("AuthenticAMD", 25, 17, 1), "avx512_vnni avx512_bf16", "AMD EPYC (Zen 4), 2 cores, VNNI, bf16"),
        ("AMD EPYC", ("AuthenticAMD", 25, 1, 1), "avx2", "AMD EPYC (Zen 3), 2 cores, no VNNI, bf16 or AMX"),
        ("Intel(R) Xeon(R)", ("GenuineIntel", 6, 85, 7), "avx512vnni", "Intel Xeon (Cascade Lake), 2 cores, VNNI"),
        ("Future", ("GenuineIntel", 19, 1, 0), "avx_vnni amx_bf16", "Future, 2 cores, VNNI, bf16, AMX"),
        ("Core", ("GenuineIntel", 6, 151, 2), "avx2 avx_vnni", "Core, 2 cores, VNNI"),
        ("Neoverse-V1", ("ARM", 0, 0, 0), "asimd bf16 svebf16", "Neoverse-V1, 2 cores, ARM"),
    ],
)
def test_the_machine_is_named(monkeypatch, brand, numbers, flags, line):
    info = dict(zip(("vendor_id_raw", "family", "model", "stepping"), numbers, strict=True))
    monkeypatch.setattr(devices, "_info", lambda: info | {"brand_raw": brand, "flags": flags.split()})
    monkeypatch.setattr(devices.psutil, "cpu_count", lambda logical=True: 2)
    monkeypatch.setattr(devices.platform, "machine", lambda: "aarch64" if "asimd" in flags else "x86_64")
    monkeypatch.setattr(devices.platform, "system", lambda: "Linux")
    assert devices.machine() == line


def test_ways_are_warmed_up_and_take_turns_on_each_prompt():
    calls = []
    ways = {name: lambda prompt, name=name: calls.append(name + prompt[0]) or at(1) for name in "ab"}
    results = time_prompts(ways, ["1", "2"])
    assert calls == ["aS", "bS", "a1", "b1", "b2", "a2"] and [len(runs) for runs in results.values()] == [2, 2]
    for prompts in ([], "one prompt"):
        with pytest.raises(DraftlabError, match="at least one prompt"):
            time_prompts(ways, prompts)


def test_a_list_of_tokens_is_timed_from_start_to_finish(monkeypatch, capsys):
    monkeypatch.setattr("utils.timing.perf_counter", iter([0, 4, 10, 11]).__next__)
    results = time_prompts({"plain": lambda prompt: [1, 2], "b": lambda prompt: [1]}, ["x"])
    assert finding(results) == "b ran at 2.00x the speed of plain, but one run cannot tell which is faster."
    assert "ended with" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("speeds", "words"),
    [
        ([2, 2.2, 1.8], "b was faster than plain: 1.99x (95% interval 1.55 to 2.56, from 3 prompts)."),
        ([0.5, 0.55, 0.45], "b was slower than plain: 0.50x"),
        ([1.1, 1.2, 3], "b cannot be told from plain: 1.58x"),
    ],
)
def test_a_finding_rests_on_the_interval(speeds, words):
    assert words in finding({"plain": [at(1)] * 3, "b": [at(speed) for speed in speeds]})


@pytest.mark.parametrize(
    ("predicted", "words"),
    [(1.5, "1.50x is below"), (1.549, "1.55x is inside"), (2.4, "agrees with the clock"), (2.6, "too hopeful")],
)
def test_a_finding_says_whether_it_bears_out_a_prediction(predicted, words):
    results = {"plain": [at(1)] * 3, "b": [at(2), at(2.2), at(1.8)], "c": [at(1), at(2), at(3)]}
    _, judged, _ = finding(results, expected={"b": predicted}).splitlines()
    assert words in judged


def test_a_wide_interval_confirms_no_prediction_and_one_shown_from_1_claims_no_win():
    wide = finding({"plain": [at(1)] * 3, "b": [at(1), at(2), at(3)]}, expected={"b": 2})
    assert "too wide to test it" in wide and "agrees" not in wide
    barely = finding({"plain": [at(1)] * 2, "b": [at(1.003), at(1.0031)]})
    assert "cannot be told" in barely and "1.00 to 1.00" in barely
