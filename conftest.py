"""Defaults for the tests and for the notebooks that nbval runs."""

import os
from importlib.util import find_spec

import pytest

os.environ.setdefault("DRAFTLAB_PAIR", "tiny")
os.environ.setdefault("DRAFTLAB_DEVICE", "CPU")
os.environ.setdefault("DRAFTLAB_QUICK", "1")


def pytest_collection_modifyitems(items):
    if not (find_spec("torch") and find_spec("transformers")):
        for item in items:
            if item.path.name.startswith(("11_", "12_")):
                item.add_marker(pytest.mark.skip("needs requirements-torch.txt"))
