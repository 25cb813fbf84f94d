import pandas as pd
import pytest

from utils import DraftlabError, devices, finding, interleave, speedups, time_prompts, verdict
from utils.runtimes import Result


def at(speed):
    return Result(text="", token_ids=[1, 2], prompt_ids=[], times=[1, 1 + 1 / speed])


def table(speeds, **options):
    return speedups({name: [at(speed) for speed in each] for name, each in speeds.items()}, **options)


def test_runs_take_turns_and_are_compared_within_a_repeat():
    order, speeds = [], iter([2, 8, 4, 4])

    def run(name):
        order.append(name)
        return at(next(speeds))

    found = speedups(interleave({"plain": lambda: run("plain"), "b": lambda: run("b")}, repeats=2))
    assert order == ["plain", "b", "b", "plain"]
    assert found.loc["b", ["lowest", "speed-up", "highest"]].tolist() == [1, 2, 4]


@pytest.mark.parametrize("speeds", [{"plain": [3, 3.83, 9], "b": [3.1, 3.68, 9.9]}, {"plain": [0.504], "b": [1.996]}])
def test_the_speed_up_is_the_ratio_of_the_printed_speeds(speeds):
    found = table(speeds)
    assert found["speed-up"]["b"] == round(found["tokens/s"]["b"] / found["tokens/s"]["plain"], 2)
    assert found["lowest"]["b"] <= found["speed-up"]["b"] <= found["highest"]["b"]
    assert found.notna().all(axis=None)


def test_answers_of_one_token_are_compared_from_start_to_finish(capsys):
    found = speedups(
        {n: [Result(text="", token_ids=[1], prompt_ids=[], times=[s])] for n, s in (("plain", 1), ("b", 2))}
    )
    assert found["speed-up"].tolist() == [1, 0.5]
    assert "include the time to read the prompt" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("speeds", "cause"), [({"a": [1]}, "No run is named"), ({"plain": [1], "b": [1, 2]}, "same number")]
)
def test_results_that_cannot_be_compared(speeds, cause):
    with pytest.raises(DraftlabError, match=cause):
        table(speeds)


@pytest.mark.parametrize(
    ("speeds", "sentence"),
    [
        ({3: [13.1, 13.1], 8: [7, 9]}, "K=3 was fastest here, at 1.31x; K=8 lost."),
        ({1: [11, 11], "auto": [20, 20]}, "auto was fastest here, at 2.00x; K=1 also won."),
        ({1: [11, 11], 2: [9, 40]}, "K=1 was the best sure win here, at 1.10x; K=2 cannot be told from plain."),
        ({1: [9, 9], 2: [8, 8], 3: [7, 7]}, "Nothing beat plain here; K=1, K=2 and K=3 lost."),
        ({1: [10, 10]}, "Nothing clearly beat plain here; K=1 cannot be told from plain."),
    ],
)
def test_verdicts(speeds, sentence):
    assert verdict(table({"plain": [10, 10], **speeds}), "K") == sentence


def test_verdicts_on_one_repeat_and_on_joined_tables():
    assert verdict(table({"stock": [2], "b": [1]}, baseline="stock")) == (
        "Nothing beat stock here; b lost. With one repeat, the spread is unknown."
    )
    joined = pd.concat({"code": table({"plain": [1, 1], 3: [2, 2]}), "chat": table({"plain": [2, 2], 3: [1, 1]})})
    assert verdict(joined, "K") == "code K=3 was fastest here, at 2.00x; chat K=3 lost."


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
