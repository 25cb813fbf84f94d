"""The site, built from a small project. CI builds the real one."""

import pytest
from bs4 import BeautifulSoup
from support.small_site import small_project

build = pytest.importorskip("tools.site", reason="needs requirements-site.txt", exc_type=ModuleNotFoundError).build


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    build(small_project(tmp_path_factory.mktemp("project")), folder)
    return folder


def read(path):
    return BeautifulSoup(path.read_text("utf-8"), "html.parser")


@pytest.fixture(scope="module")
def lesson(site):
    return read(site / "notebooks" / "01_first.html").article


def test_the_sidebar_has_the_parts_and_the_docs_in_the_order_of_the_readme(site):
    parts = read(site / "index.html").select(".sidebar-tree > ul")
    assert [[link.text for link in part.select("a")] for part in parts] == [
        ["Notebook 01"],
        ["Notebook 07"],
        ["Notebook 12"],
        ["Zebras", "Ants", "Changelog"],
    ]


def test_outputs_are_the_stored_ones_and_stay_text(lesson):
    assert lesson.select(".stream")[-1].text.strip() == "<b>stored</b>"


def test_only_the_set_up_cell_and_the_answer_are_folded(lesson):
    set_up, answer = lesson.select("details:not([open])")
    assert "set_up(" in set_up.text
    assert answer.pre.text.strip() == "answer = 42"


def test_widgets_have_stills(lesson):
    assert "smollm2" in lesson.find(string="Pair \N{NO-BREAK SPACE}").parent.text
    assert lesson.select_one(".still").find_parent(class_="cell_output").img


def test_formulas_are_mathml_and_prices_are_not(lesson):
    inline, block = lesson.select("math")
    assert inline.text == "a<b"
    assert "α" in block.mfrac.text
    assert "$4 or $2" in lesson.text


def test_a_link_leads_to_a_source_file_or_a_download(site, lesson):
    def target(words):
        return site / "notebooks" / lesson.find(string=words).find_parent("a")["href"]

    assert read(target("the decoder")).article.pre.text.strip() == 'END = "<end>"'
    assert target("the data").read_text() == "{}"


def test_a_stamped_notebook_links_to_colab_and_no_page_loads_from_another_host(site, lesson):
    assert lesson.select_one(".colab").parent["href"].endswith("/owner/draftlab/blob/main/notebooks/01_first.ipynb")
    for path in site.rglob("*.html"):
        assert read(path).select('[src*="//"], link[href*="//"]') == []


def test_every_kind_of_broken_link_is_named_and_nothing_is_written(tmp_path, capsys):
    project = small_project(tmp_path / "project")
    faults = {
        "02_renamed": "[a](../notebooks/02_renamed.ipynb)",
        "what-they-drink": "[b](ants.md#what-they-drink)",
        "no-such-section": "[c](#no-such-section)",
        "gone.py": "[d](../examples/gone.py)",
        "lost.png": "![e](lost.png)",
        "alhpa": r"$\alhpa$",
    }
    (project / "docs" / "zebras.md").write_text("\n\n".join(["# Zebras", *faults.values()]))
    with pytest.raises(SystemExit, match="not written"):
        build(project, tmp_path / "site")
    listed = capsys.readouterr().err
    assert [name for name in faults if name not in listed] == []
    assert not (tmp_path / "site").exists()
