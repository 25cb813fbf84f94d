"""Every exercise of the notebooks: its starter, its solution, and a typical mistake."""

import ast
import re
import subprocess
import sys
from itertools import pairwise

import nbformat
import numpy as np
import pytest
from support.shell import ROOT

from tools.tidy import code_cells, tags
from utils import DraftlabError
from utils.exercises import check
from utils.exercises.answers import EXERCISES

# For each exercise: a part of the notebook's solution, a slip to put in its place, and words of the hint.
SLIPS = {
    "fewest_rounds": ("(tokens + k) // (k + 1)", "(tokens + k - 1) // k", "bonus token"),
    "thrown_away": ("len(guesses) - misses[0]", "len(misses)", "even if it matches"),
    "break_even_chance": ("t2 + draft_step", "t2", "step of the draft"),
    "checking_mask": ("cached + new, cached)", "cached + new)", "all of the cached"),
    "rejected_guesses": ("[*hits[:k], False].index(False)", "hits[:k].count(True)", "after a miss"),
    "end_to_end": ("(prefill_s + decoding_s) /", "decoding_s /", "pays for the prefill"),
    "chances_of_surviving": ("np.cumprod", "np.minimum.accumulate", "multiply"),
    "guesses_to_make": ("doubtful[0] + 1", "doubtful[0]", "already paid for"),
    "chance_of_a_match": ("(p_target * p_draft)", "np.minimum(p_target, p_draft)", "our rule's chance"),
    "output_with_favourite": ("owed / owed.sum()", "p_target", "from the residual"),
    "cache_lengths": ("min(kept, k - 1)", "kept", "its own last guess"),
    "chance_of_keeping_all": ("min(1, chance * ratio)", "chance * min(1, ratio)", "token-by-token"),
    "acceptance_rate": ("(sum(accepted) + misses)", "(k * len(accepted))", "accepted over drafted"),
    "ceiling": ("enumerate(times, 1)", "[(len(times), times[-1])]", "widest pass"),
    "least_chance": ("rate * (t2 - t1)", "t2 / t1 - 1", "rate is high"),
    "output_when_dropping": ("p_draft[1] * p_target", "p_draft[1] * np.array([0, 1])", "ought to be"),
    "tokens_a_second": ("k * draft_step_s", "draft_step_s", "for every guess"),
    "round_to_8_bits": ("np.rint(vector / step)", "(vector / step).astype(int)", "nearest level"),
    "mean_speedup": ("np.exp(np.mean(np.log(ratios)))", "sum(ratios) / len(ratios)", "do not cancel"),
    "most_possible": ("total_s / first", "(total_s + first_token_s) / first", "already includes"),
    "kl_divergence": ("p_target * np.log(p_target / p_draft)", "p_draft * np.log(p_draft / p_target)", "weighted by"),
    "gain_from_free_steps": ("k * draft_step_s", "draft_step_s", "for every guess"),
    "next_k": ("max(k - 1, 1)", "k - 1", "never fall to 0"),
    "slowest_useful_draft": ("(gained - 1) / k", "gained / k", "pays for the target's pass"),
    "tree_positions": ("start if parent < 0 else found[parent] + 1", "start + len(found)", "same position"),
    "second_chance": ("owed / owed.sum()", "p_target", "the residual"),
    "second_guess_mask": ("np.eye", "np.tri", "other rounds"),
    "highest_alpha": ("np.isin(answer,", "np.isin(list(set(answer)),", "each time"),
    "most_users": ("(k + 1)", "k", "newest token"),
    "gigabytes_a_pass": ("weights_gb + users * cache_gb", "users * (weights_gb + cache_gb)", "share one reading"),
    "unmasked_acceptance": (" / (p_target * allowed).sum()", "", "sum to 1"),
    "passes_needed": ("options[1:-1])) + 1", "options[1:]))", "a pass of their own"),
}


def exercises():
    """By name: the starter's code, the solution's up to its check, the notebook's cells, and the solution's cell."""
    found = {}
    for path in sorted((ROOT / "notebooks").glob("*.ipynb")):
        cells = code_cells(nbformat.read(path, 4))
        for starter, answer in pairwise(cells):
            if "exercise" in tags(starter):
                name = re.search(r"check\((\w+)\)", starter.source)[1]
                opening = ast.unparse(ast.parse(answer.source.split(f"check({name})")[0]))
                found[name] = starter.source, opening, cells, answer
    return found


FOUND = exercises()


@pytest.mark.parametrize("name", FOUND)
def test_a_solution_needs_no_other_solution_or_starter(name):
    cells, answer = FOUND[name][2:]
    lesson = [cell.source for cell in cells if not {"exercise", "solution"} & set(tags(cell))]
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select=F821", "--output-format=concise", "-"]
    found = subprocess.run(command, input="\n".join([*lesson, answer.source]).encode(), capture_output=True)
    assert found.returncode == 0, found.stdout.decode()


def test_every_check_belongs_to_a_notebook():
    assert FOUND.keys() == EXERCISES.keys() == SLIPS.keys()


@pytest.mark.parametrize("name", FOUND)
def test_the_starter_the_solution_and_a_slip(name, capsys):
    def said(code):
        exec(code, {"np": np})
        return capsys.readouterr().out

    (starter, answer), (part, slip, hint) = FOUND[name][:2], SLIPS[name]
    assert said(starter).startswith("Not tried yet")
    assert said(f"{answer}\ncheck({name})").startswith("Right")
    assert part in answer
    wrong = said(f"{answer.replace(part, slip)}\ncheck({name})")
    assert wrong.startswith("Not yet") and hint in wrong and "Look again at" in wrong


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return 1 / 0", "most_users(295, 3) raised ZeroDivisionError"),
        ("return 'many'", "gave 'many', and should give 73."),
        ("return [73, [2]]", "should give 73."),
        ("return [73, 73]", "gave [73, 73], and should give 73."),
        ("return 73", "most_users(8, 1) gave 73, and should give 4.\nLook again"),
    ],
)
def test_any_other_answer_is_described_and_raises_nothing(body, words, capsys):
    exec(f"def most_users(flat, k): {body}\ncheck(most_users)", {"check": check})
    assert words in capsys.readouterr().out


@pytest.mark.parametrize("given", [lambda: 1, 73])
def test_only_a_starters_function_is_taken(given):
    with pytest.raises(DraftlabError, match="starter's function"):
        check(given)
