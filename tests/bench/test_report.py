import csv

import pytest
from support.shell import ROOT

from utils.bench import Report
from utils.bench.runner import _mark_matches


def report(speeds, pair="tiny"):
    """`speeds` gives each method's speed on each of two prompts."""
    rows = [
        {
            **{"workload": f"w{index}", "prompt_index": index, "method": method, "repeat": 0, "peak_memory_gb": 1},
            **{"engine": "genai" if method == "stock" else "numpy", "decode_tokens_per_s": speed, "ttft_s": 1},
            **{"total_s": 2, "text": "@SUM(A1)", "token_ids": [1, 2 + (method == "auto") * index]},
        }
        for method, per_prompt in speeds.items()
        for index, speed in enumerate(per_prompt)
    ]
    _mark_matches(rows)
    setup = {"pair": {"name": pair}, "precision": "ordinary", "hardware": {"device": "CPU"}}
    return Report({**setup, "prompts": [{"text": "=1+1"}, {"text": 'a,"b"\nc'}], "rows": rows})


def test_geometric_means_the_worst_prompt_and_matching_text():
    line = report({"stock": [10, 10], "plain": [10, 20], "auto": [80, 5]}).summary().loc["auto"]
    assert (line["decode"], line["worst prompt"], line["same text"]) == (2, 0.5, "1 of 2")


@pytest.mark.parametrize(("auto", "verdict"), [(10.2, "Use no draft"), (15, "Use the method auto: 1.50x")])
def test_the_recommendation_is_code_that_runs(mini_pair, capsys, auto, verdict):
    code = report({"stock": [10, 10], "auto": [auto, auto]}, mini_pair).recommendation()
    assert code.startswith(f"# {verdict}")
    exec(code, {})
    assert capsys.readouterr().out.strip()


def test_exported_text_is_not_a_formula(tmp_path):
    report({"stock": [1, 1]}).to_csv(tmp_path / "rows.csv")
    with open(tmp_path / "rows.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["prompt"], row["text"]) for row in rows] == [("'=1+1", "'@SUM(A1)"), ('a,"b"\nc', "'@SUM(A1)")]


def test_the_published_results_still_open():
    paths = sorted((ROOT / "docs").glob("results-*.json"))
    assert paths
    for path in paths:
        assert Report.load(path).summary()["decode"].gt(0).all()
