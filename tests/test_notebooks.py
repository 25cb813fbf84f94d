"""The committed notebooks."""

import os
import re
import shutil
import subprocess
import sys
from fractions import Fraction

import nbformat
import numpy as np
import pytest
from support.exact import distribution
from support.shell import ROOT, copy_of_project, run
from support.toys import total_variation

from tools.lint import faults
from tools.rehearse import rehearse
from tools.stamp import stamp
from tools.tidy import code_cells, problems
from utils import DraftlabError

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
WITH_TORCH = ("15", "16", "17")
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def tagged(path, tag):
    return [cell.source for cell in nbformat.read(path, 4).cells if tag in cell.metadata.get("tags", ())]


@each_notebook
def test_committed_notebooks_are_tidy_and_alike(path):
    assert problems(path) == []
    assert tagged(path, "setup") == tagged(NOTEBOOKS[0], "setup") != []
    assert len(tagged(path, "answer")) == len(tagged(path, "exercise")) > 0
    code = "\n".join(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code")
    assert ("torch" in code) == path.name.startswith(WITH_TORCH)


def test_the_series_imports_few_of_our_names():
    code = "\n".join(cell.source for path in NOTEBOOKS for cell in code_cells(nbformat.read(path, 4)))
    imports = re.findall(r"^from utils\S* import (.*)", code, re.MULTILINE)
    names = {*", ".join(imports).split(", "), *re.findall(r"figures\.\w+", code)}
    assert "device_widget" in names and len(names) <= 60


@each_notebook
def test_the_code_keeps_the_rules(path):
    assert faults(path) == []


@pytest.mark.weekly
@pytest.mark.runs_notebook
@each_notebook
def test_cells_run_twice_and_out_of_order(path):
    rehearse(path)


def test_the_sampler_of_notebook_06_is_exact_on_other_models():
    names = {}
    exec("\n".join(tagged(NOTEBOOKS[5], "sampler")), names)
    target, draft = names["toy"]([[0, 3, 7], [5, 5, 0], [1, 1, 8]]), names["toy"]([[9, 1, 0], [2, 2, 6], [4, 3, 3]])

    names["PROMPT"] = [1]

    def texts(k, rule=names["accept_or_replace"]):
        def sampled(dice):
            return tuple(names["sample"](target, draft, 4, k, rule, lambda p: dice.pick(np.asarray(p))))

        return distribution(sampled)

    assert texts(0)[0, 2, 2, 2] == pytest.approx(float(Fraction(5 * 7 * 8 * 8, 10**4)))
    assert total_variation(texts(3), texts(0)) < 1e-12
    assert total_variation(texts(3, lambda x, p_target, p_draft, pick: x), texts(0)) > 0.05


@pytest.mark.parametrize(
    "path", [ROOT / "README.md", *(ROOT / "docs").glob("*.md"), *NOTEBOOKS], ids=lambda path: path.name
)
def test_relative_links_resolve(path):
    text = path.read_text("utf-8")
    if path.suffix == ".ipynb":
        text = "\n".join(cell.source for cell in nbformat.reads(text, 4).cells if cell.cell_type == "markdown")
        assert not re.findall(r"\]\((?!https?:)[^)]*\.md#", text)  # JupyterLab would open the page at its top
    links = re.findall(r"\]\((?!https?:)([^)#\s]+)[^)]*\)", re.sub(r"```.*?```", "", text, flags=re.S))
    assert [link for link in links if not (path.parent / link).exists()] == []


def test_stamping_from_the_remote(tmp_path):
    project = copy_of_project(tmp_path)
    with pytest.raises(DraftlabError, match="no remote"):
        stamp(project)
    run("git", "remote", "add", "origin", "git@github.com:first/name.git", cwd=project)
    stamp(project)
    run("git", "remote", "set-url", "origin", "https://me:secret@github.com/owner/lab.git", cwd=project)
    stamp(project)
    notebook = project / "notebooks" / NOTEBOOKS[0].name
    for text in (notebook.read_text("utf-8"), (project / "README.md").read_text("utf-8")):
        assert text.count("colab.research.google.com/github/owner/lab/blob/main/notebooks/01_install.ipynb") == 1
        assert "secret" not in text and "first/name" not in text
    assert 'PROJECT_URL = "https://github.com/owner/lab.git"' in tagged(notebook, "setup")[0]
    assert problems(notebook) == problems(NOTEBOOKS[0])


def test_nbval_shrinks_the_sizes_and_compares_the_cells_that_ask_for_it(tmp_path):
    def cell(code, tag, shown=None):
        outputs = [nbformat.v4.new_output("stream", text=f"{shown}\n")] if shown else []
        return nbformat.v4.new_code_cell(code, metadata={"tags": [tag]}, execution_count=1, outputs=outputs)

    cells = [cell("TOKENS = 48", "parameters"), cell("print(TOKENS)", "nbval-check-output", 8)]
    cells += [cell("print(2)", "deterministic", 3), cell("print(2)", "nbval-check-output", 3)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "n.ipynb")
    for name in ("conftest.py", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    command, env = [sys.executable, "-m", "pytest", "n.ipynb"], os.environ | {"PYTHONPATH": str(ROOT)}
    out = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, check=False).stdout
    assert "FAILED n.ipynb::Cell 3" in out and "1 failed, 3 passed" in out
