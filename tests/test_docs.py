"""The reference says what the product does."""

import re
from importlib import import_module

import pytest
from support.shell import ROOT

from utils.cli import COMMANDS, _parser

PAGES = {path.stem: path.read_text("utf-8") for path in (ROOT / "docs").glob("*.md")}
REFERENCE = "\n".join(PAGES[name] for name in ("reference", "bench", "schemas"))


def section(heading):
    return PAGES["reference"].split(f"\n## {heading}\n")[1].split("\n## ")[0]


def promised():
    rows = re.findall(r"^\| `(utils[\w.]*)` \|(.*?)\|", section("Python"), re.MULTILINE)
    return {(module, name) for module, names in rows for name in re.findall(r"`(\w+)`", names)}


def test_every_promised_name_is_in_its_module():
    assert ("utils.runtimes", "NumpyEngine") in promised()
    assert [(module, name) for module, name in promised() if not hasattr(import_module(module), name)] == []


def test_the_examples_import_only_promised_names():
    lines = re.findall(r"^from (utils[\w.]*) import (.*)", "\n".join(PAGES.values()), re.MULTILINE)
    imported = {(module, name) for module, names in lines for name in names.split(", ")}
    assert imported and imported <= promised()


def described(command):
    """The part of the docs in which a reader would look for this command's flags."""
    if command in ("generate", "chat", "serve"):
        return section("generate") + section(command)
    if command == "profile":
        return section(command)
    if command == "bench":
        return PAGES["bench"]
    (row,) = re.findall(rf"^\| `{command}\b.*", section("Other commands"), re.MULTILINE)
    return row


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_described_with_its_command(command):
    parser = _parser().parse_args([command, *{"generate": ["Hi"], "handoff": ["vllm"]}.get(command, [])]).parser
    flags = set(re.findall(r"\[(-[\w-]+)", parser.format_usage()))
    assert flags - set(re.findall(r"[`\[ ](-[\w-]+)", described(command))) == {"-h"}


def test_the_examples_run(mini_pair, capsys):
    code = "\n".join(re.findall(r"```python\n(.*?)```", REFERENCE, re.DOTALL))
    code = code.replace('"smollm2"', repr(mini_pair)).replace("max_new_tokens=64", "max_new_tokens=24")
    exec(code, {"__name__": "example"})
    assert re.search(r"^echo +\d", capsys.readouterr().out, re.MULTILINE)
