"""Hold a conversation, one message a line. Each turn reads only what is new."""

import argparse
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..errors import DraftlabError
from ..progress import say
from . import session

if TYPE_CHECKING:
    from ..runtimes import Settings
    from ..runtimes.base import Engine

CLEAR = "/clear"
add_arguments = session.add_arguments


def _lines() -> Iterator[str]:
    from ..runtimes.text.prompt import MAX_PROMPT_CHARS

    while sys.stdin:
        if sys.stdin.isatty():
            print("> ", end="", file=sys.stderr, flush=True)
        try:
            line = sys.stdin.readline(MAX_PROMPT_CHARS + 2)
        except UnicodeDecodeError as error:
            raise DraftlabError(f"Standard input is not {error.encoding} text. Use that encoding.") from error
        if not line:
            return
        if line.strip():
            yield line.rstrip("\r\n")


def _fits(engine: "Engine", settings: "Settings", messages: list[dict[str, str]]) -> bool:
    from ..models.store import context_length

    context, draft = engine.codec.context, engine.models.draft
    if draft and engine.name == "genai" and settings.uses_draft(engine.models):  # it cannot go on without the draft
        context = min(context, context_length(draft))
    try:
        return len(engine.codec.encode(messages)) + settings.max_new_tokens <= context
    except DraftlabError:
        return False


def run(args: argparse.Namespace) -> None:
    messages = opening = session.opening(args)
    engine, settings = session.start(args)
    engine.codec.check_chat()
    if typed := sys.stdin and sys.stdin.isatty():
        say(f"Type a message and press Enter. {CLEAR} forgets the history, and Ctrl-C ends the conversation.")
    answered = False
    for line in _lines():
        if line.strip() == CLEAR:
            messages = opening
            say("The history is cleared.")
            continue
        message = {"role": "user", "content": line}
        try:
            if not _fits(engine, settings, [*messages, message]) and _fits(engine, settings, [*opening, message]):
                raise DraftlabError(
                    f"The history is full: it leaves no room for this message and {settings.max_new_tokens} new "
                    f"tokens. Send the line {CLEAR} to forget it, then the message again."
                )
            with session.prompt_exit():
                result = engine.generate([*messages, message], settings, session.show)
        except DraftlabError as error:
            if not (typed and answered):
                raise
            say(f"error: {error}")  # one message that does not fit should not cost the conversation
            continue
        messages, answered = [*messages, message, {"role": "assistant", "content": result.text}], True
        session.show("\n")
        say(result.summary())
