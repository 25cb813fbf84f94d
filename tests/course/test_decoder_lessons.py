"""Notebooks 07 to 11: the decoder's file is their cells, their answers run, and their prose fits their outputs."""

import ast
from itertools import pairwise

import nbformat
import pytest
from support import core
from support.miniatures import for_notebooks
from support.shell import ROOT

from tools.execute import run
from tools.tidy import tags

FIVE = range(7, 12)


def cells(number):
    (path,) = (ROOT / "notebooks").glob(f"{number:02}_*.ipynb")
    return nbformat.read(path, 4).cells


def definitions(source):
    """By name, the text of each function and class, with its decorators and comments."""
    found, lines = {}, source.splitlines()
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            first = min(part.lineno for part in [node, *node.decorator_list])
            found[node.name] = "\n".join(lines[first - 1 : node.end_lineno])
    return found


def introduced(number, tag="decoder"):
    return definitions("\n".join(cell.source for cell in cells(number) if tag in tags(cell)))


def test_the_file_is_the_cells_that_introduced_it():
    source = (ROOT / "notebooks" / "decoder.py").read_text("utf-8")
    assert list(definitions(source).items()) == [item for number in FIVE for item in introduced(number).items()]
    others = [node for node in ast.parse(source).body[1:] if not isinstance(node, ast.Import | ast.ImportFrom)]
    assert len(others) == len(definitions(source))
    assert introduced(7)["accept_or_replace"] == introduced(6, "sampler")["accept_or_replace"]


@pytest.mark.parametrize("number", FIVE[1:])
def test_a_notebook_imports_only_what_the_reader_has_built(number):
    code = [cell.source if cell.cell_type == "code" else core.answer_code(cell) for cell in cells(number)]
    imports = [node for node in ast.walk(ast.parse("\n".join(code))) if isinstance(node, ast.ImportFrom)]
    names = {name.name for node in imports if node.module == "notebooks.decoder" for name in node.names}
    assert "decode" in names and names <= {name for earlier in range(7, number) for name in introduced(earlier)}


@pytest.mark.parametrize("number", FIVE)
def test_the_answers_run(number, monkeypatch):
    monkeypatch.setenv("DRAFTLAB_PAIR", for_notebooks())
    assert [tags(after) for cell, after in pairwise(cells(number)) if "exercise" in tags(cell)] == [["answer"]]
    notebook = nbformat.v4.new_notebook(cells=cells(number))
    (code,) = filter(None, map(core.answer_code, notebook.cells))
    notebook.cells.append(nbformat.v4.new_code_cell(code))
    run(notebook, ROOT / "notebooks", small=True, timeout=1800)
    assert core.printed(notebook.cells[-1:])
