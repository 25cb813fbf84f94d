"""Sphinx's settings for tools/site.py. Pages are written for GitHub and Jupyter, and adapted as they are read."""

import json
from collections.abc import Iterator
from html import escape
from pathlib import Path

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.addnodes import download_reference
from sphinx.application import Sphinx
from sphinx.highlighting import PygmentsBridge
from sphinx.util import logging
from sphinx.writers.html5 import HTML5Translator

project = html_title = "draftlab"
extensions = ["myst_nb", "sphinx_copybutton"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "notebooks/[0-9][0-9]_*.ipynb"]
exclude_patterns = [".*", "build"]
suppress_warnings = ["myst.header", "misc.highlighting_failure"]  # GitHub and Jupyter allow both
highlight_language = "none"
smartquotes = False

nb_execution_mode = "off"
myst_enable_extensions = ["dollarmath"]
myst_dmath_allow_digits = myst_dmath_allow_space = False  # "$4 or $2" is no formula
myst_dmath_double_inline = True
myst_heading_anchors = 6

html_theme = "furo"
pygments_dark_style = "github-dark"
html_static_path = ["static"]
html_css_files = ["site.css"]
html_math_renderer = "mathml"
html_copy_source = html_show_copyright = html_use_index = False
copybutton_selector = "div:not(.output) > div.highlight > pre"

PARTS = {"The core course": range(1, 7), "Build a faster one": range(7, 12), "Ship it, and further": range(12, 100)}
SLIDER = '<p class="still">This is a still. In Jupyter or Colab, a slider changes it.</p>'
SHOWN_AS_PAGES = {".py": "python", "": "none"}  # with each one's language; any other linked file is a download


def _sidebar(pages: set[str], readme: str) -> str:
    """The notebooks by number, and then the docs in the order in which the README last links to them."""
    notebooks = sorted(page for page in pages if page.startswith("notebooks/"))
    parts = {
        caption: [page for page in notebooks if int(Path(page).name[:2]) in numbers]
        for caption, numbers in PARTS.items()
    }
    docs = sorted(pages - {root_doc, *notebooks})
    parts["Docs"] = sorted(docs, key=lambda page: readme.rfind(f"]({page}.md)"))
    lines = []
    for caption, entries in parts.items():
        lines += ["", "```{toctree}", ":hidden:", f":caption: {caption}", "", *entries, "```"]
    return "\n".join(lines)


def _for_reading(text: str) -> str:
    """Fold a notebook's set-up cell, and say where a slider is missing."""
    notebook = json.loads(text)
    for cell in notebook["cells"]:
        metadata = cell["metadata"]
        if "setup" in metadata.get("tags", ()):
            metadata["tags"].append("hide-cell")
            metadata["mystnb"] = {
                "code_prompt_show": "Show the set-up cell",
                "code_prompt_hide": "Hide the set-up cell",
            }
        if cell["cell_type"] == "code" and "explore(" in "".join(cell["source"]):
            cell["outputs"].append({"output_type": "display_data", "data": {"text/html": SLIDER}, "metadata": {}})
    return json.dumps(notebook)


def _adapt(app: Sphinx, page: str, source: list[str]) -> None:
    if page == root_doc:
        source[0] += "\n" + _sidebar(app.env.found_docs, source[0])
    elif page.startswith("notebooks/"):
        source[0] = _for_reading(source[0])


def _badges_as_words(app: Sphinx, tree: nodes.document) -> None:
    """A Colab badge becomes a plain link, so that a page loads nothing from another host."""
    for image in list(tree.findall(nodes.image)):
        if image["uri"].endswith("/colab-badge.svg"):
            image.replace_self(nodes.inline(text=image["alt"], classes=["colab"]))


def _link_to_source_pages(app: Sphinx, tree: nodes.document, page: str) -> None:
    for link in list(tree.findall(download_reference)):
        file, _ = app.env.relfn2path(link["reftarget"], page)
        if Path(file).suffix in SHOWN_AS_PAGES:
            address = app.builder.get_relative_uri(page, file)
            link.replace_self(nodes.reference("", "", *link.children, internal=True, refuri=address))


def _source_pages(app: Sphinx) -> Iterator[tuple[str, dict[str, str], str]]:
    for file in map(Path, app.env.dlfiles):
        if language := SHOWN_AS_PAGES.get(file.suffix):
            code = PygmentsBridge().highlight_block((app.srcdir / file).read_text("utf-8"), language)
            title = escape(file.name)
            yield file.as_posix(), {"title": title, "body": f"<h1>{title}</h1><div>{code}</div>"}, "page.html"


def _mathml(translator: HTML5Translator, node: nodes.Element) -> None:
    """Browsers draw MathML themselves, with no script."""
    formula = convert(node.astext(), display="block" if isinstance(node, nodes.math_block) else "inline")
    if "\\" in formula:
        logging.getLogger(__name__).warning("unknown command in the formula %s", node.astext(), location=node)
    translator.body.append(formula)
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.connect("source-read", _adapt)
    app.connect("doctree-read", _badges_as_words)
    app.connect("doctree-resolved", _link_to_source_pages)
    app.connect("html-collect-pages", _source_pages)
    app.add_html_math_renderer("mathml", (_mathml, None), (_mathml, None))
