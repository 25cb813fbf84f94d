"""The folded answers of the notebooks that need torch."""

import nbformat
import pytest
from support.core import answer_code, printed
from support.shell import ROOT

from tools.execute import run

WORDS = {
    "15_training_a_draft": "with pre-training, and",
    "16_hidden_states": "Without layer 27",
    "17_transformers": "rounds with the schedule",
}


@pytest.mark.weekly
@pytest.mark.runs_notebook
@pytest.mark.parametrize("name", WORDS)
def test_the_answer_runs(name):
    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)
    notebook.cells = [nbformat.v4.new_code_cell(code) if (code := answer_code(c)) else c for c in notebook.cells]
    run(notebook, ROOT / "notebooks", small=True, timeout=1800)
    assert WORDS[name] in printed(notebook.cells)
