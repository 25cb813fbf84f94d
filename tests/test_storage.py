"""Files that the first release wrote, and files that nothing should have written."""

import json
import shutil
from pathlib import Path

import pytest

from utils import storage
from utils.models import fetch, store

VERSION_1 = Path(__file__).parent / "support" / "version-1"


@pytest.fixture(autouse=True)
def no_overrides(empty_home, monkeypatch):
    empty_home.mkdir()
    for name in ("DRAFTLAB_PAIR", "DRAFTLAB_DEVICE"):
        monkeypatch.delenv(name, raising=False)


def test_version_1_choices_open(empty_home):
    shutil.copy(VERSION_1 / "choices.json", empty_home)
    assert (storage.preferred("pair"), storage.preferred("device")) == ("gpt2", "GPU.1")


def test_a_version_1_model_is_found_without_the_hub(empty_home):
    (folder := empty_home / "models" / "a--b--int8").mkdir(parents=True)
    for name in store.MODEL_FILES:
        (folder / name).write_text("whole")
    shutil.copy(VERSION_1 / "draftlab.json", folder)
    assert fetch("a/b") == folder


@pytest.mark.parametrize("content", [[], {"choices": 3}, {"choices": ["gpt2"]}, {"choices": {"pair": 3}}])
def test_choices_of_the_wrong_shape_give_the_default_and_are_rebuilt(empty_home, content):
    stamp = {"format": "draftlab-choices", "format_version": 1}
    (empty_home / "choices.json").write_text(json.dumps(content and stamp | content))
    assert storage.preferred("pair") == "smollm2"
    storage.remember("pair", "tiny")
    assert storage.preferred("pair") == "tiny"


def test_a_choice_that_cannot_be_saved_stops_nothing(empty_home):
    empty_home.rmdir()
    empty_home.write_text("a file")
    storage.remember("pair", "tiny")
    assert (storage.preferred("pair"), empty_home.read_text()) == ("smollm2", "a file")


@pytest.mark.parametrize(
    "make", [lambda path: path.write_text("new"), lambda path: path.mkdir()], ids=["file", "folder"]
)
def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path, make):
    (folder := tmp_path / "folder").mkdir()
    (folder / "kept").write_text("old")
    with pytest.raises(KeyboardInterrupt), storage.replacing(folder / "kept") as partial:
        make(partial)
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in folder.iterdir()] == [("kept", "old")]
