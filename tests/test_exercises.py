"""`check`, on the exercise of notebook 01: its starter, its answer, and typical mistakes."""

import pytest
from support import core

from tools.tidy import tags
from utils import DraftlabError
from utils.exercises import check


def test_the_starter_is_not_yet_tried(capsys):
    (starter,) = [cell.source for cell in core.cells(1) if "exercise" in tags(cell)]
    exec(starter, {})
    assert capsys.readouterr().out.startswith("Not tried yet")


@pytest.mark.parametrize(
    ("part", "slip", "words"),
    [
        ("", "", "Right."),
        ('index("<end>") + 1', 'index("<end>")', "itself joins the text"),
        ('"<end>" in tokens', "False", "Nothing may follow"),
        ("settle(draft_tokens, choices)", "choices", "still ends the round"),
    ],
)
def test_the_answer_and_its_slips(part, slip, words, capsys):
    (settle,) = [cell.source for cell in core.cells(1) if cell.source.startswith("def settle(")]
    answer = "".join(map(core.answer_code, core.cells(1)))
    exec(f"{settle}\n{answer.replace(part, slip)}", {"check": check})
    assert words in capsys.readouterr().out


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return 1 / 0", "raised ZeroDivisionError"),
        ("return 'many'", "gave 'many', and should give ['sat', 'down', '<end>']."),
        ("return 73", "gave 73, and should give"),
        ("return choices[:3]", "should give ['sat', 'on', 'the', 'mat'].\nLook again"),
    ],
)
def test_any_other_answer_is_described_and_raises_nothing(body, words, capsys):
    exec(f"def settle_until_end(draft_tokens, choices): {body}\ncheck(settle_until_end)", {"check": check})
    assert words in capsys.readouterr().out


@pytest.mark.parametrize("given", [lambda: 1, 73], ids=["function", "number"])
def test_only_a_starters_function_is_taken(given):
    with pytest.raises(DraftlabError, match="starter's function"):
        check(given)
