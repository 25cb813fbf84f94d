"""Notebooks 07 to 11: the decoder's file is their cells, their answers run, and their prose fits their outputs."""

import ast
import re
from collections import defaultdict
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


def stored_rounds(number, marker):
    """The stored trace of the cell that holds `marker`, as plain text with a line for each round."""
    (cell,) = [cell for cell in cells(number) if cell.cell_type == "code" and marker in cell.source]
    lines = re.sub(r"<[^>]+>", "", cell.outputs[0].data["text/html"].replace("<br>", "\n")).splitlines()
    return [line for line in lines if line.lstrip().startswith("round")]


def stored_speedups(number):
    """By method, the worst and the best repeat of each row that it has on the notebook's scoreboards."""
    outputs = [output for cell in cells(number) for output in cell.get("outputs", ())]
    page = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    found = defaultdict(list)
    for name, worst, best in re.findall(r"<th>([^<]+)</th>\s*<td>[\d.]+</td>\s*<td>([\d.]+)x to ([\d.]+)x", page):
        found[name].append((float(worst), float(best)))
    return found


@pytest.mark.parametrize(
    ("number", "name"), [(7, "K = 3"), (8, "copier"), (8, "forced"), (8, "forced, then draft"), (9, "priced")]
)
def test_the_stored_wins_hold_in_every_repeat_and_keep_the_text(number, name):
    assert min(worst for worst, _ in stored_speedups(number)[name]) > 1
    assert "did not always write" not in core.printed(cells(number))


def test_08_the_copier_is_misled_and_then_silent_and_json_takes_three_rounds():
    edit = stored_rounds(8, "for_edit =")
    assert [number for number, line in enumerate(edit, 1) if "✗" in line] == [2]
    assert [number for number, line in enumerate(edit, 1) if "✓" not in line] == [5, 6]
    assert len(stored_rounds(8, "for_json =")) == 3


def test_09_a_large_k_loses_on_the_story():
    on_code, on_story = stored_speedups(9)["K = 8"]
    assert on_code[0] > 1 > on_story[1]


def test_10_the_k_that_lost_now_wins():
    _, with_integer = stored_speedups(10)["K = 3"]
    assert with_integer[0] > 1 and "On the ordinary target, nothing beat" in core.printed(cells(10))


def test_11_the_logits_become_equal_and_the_stories_become_one():
    differing = re.findall(r"([\d,]+) of [\d,]+ logits differ", core.printed(cells(11)))
    assert [count == "0" for count in differing] == [False, True]
    stories = re.findall(r"passes: (.*)", core.printed(cells(11)))
    assert len(set(stories[:3])) == 3 and len(set(stories[3:9])) == 1
