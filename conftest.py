"""Defaults for the tests, and how nbval runs the notebooks."""

import os
from importlib.util import find_spec

import pytest

os.environ.setdefault("DRAFTLAB_PAIR", "tiny")
os.environ.setdefault("DRAFTLAB_DEVICE", "CPU")

from tools.sizes import overrides  # noqa: E402  (utils reads those variables when it is imported)
from utils.runtimes.choice import genai_speculates, no_paging

WITH_TORCH, WITH_PAGING = ("15", "16", "17"), ("13", "16")


def pytest_collection_modifyitems(items):
    """The small sizes are added to nbval's copy of a cell, so that the notebooks hold nothing for the tests."""
    has_torch = find_spec("torch") and find_spec("transformers")
    for item in items:
        notebook = item.callspec.id if item.get_closest_marker("runs_notebook") else ""
        if item.path.suffix == ".ipynb":
            notebook = item.path.name
            item.cell.source += f"\n{overrides(item.cell)}".rstrip()
        if notebook.startswith(WITH_TORCH) and not has_torch:
            item.add_marker(pytest.mark.skip(reason="needs requirements-torch.txt"))
        if (notebook.startswith(WITH_PAGING) or item.get_closest_marker("paging")) and not genai_speculates():
            item.add_marker(pytest.mark.skip(reason=no_paging()))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Where GenAI cannot speculate, a test runs up to the call that is refused. A failed assertion still fails."""
    try:
        return (yield)
    except (ValueError, RuntimeError) as error:
        if not genai_speculates() and any(words in str(error) for words in ("no paged attention", "PagedAttention")):
            pytest.skip(no_paging())
        raise
