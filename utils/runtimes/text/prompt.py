"""What an engine is asked: one string, the messages of a conversation, or raw text to continue."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, StrictStr, ValidationError, field_validator
from pydantic_core import from_json

from ...errors import DraftlabError

ROLES = ("system", "user", "assistant")
MAX_PROMPT_CHARS = 200_000
Message = Mapping[str, Any]


@dataclass(frozen=True)
class Raw:
    """Text to continue, with no template. Like a conversation, it starts from the longest prefix that is cached."""

    text: str


@dataclass(frozen=True)
class WithTools:
    """A conversation that may have calls and their results, with the tools that are on offer."""

    messages: Sequence[Message]
    tools: Sequence[Mapping[str, Any]]


PromptLike = str | Sequence[Message] | Raw | WithTools


class _Part(BaseModel):
    text: StrictStr


class _Function(BaseModel):
    name: str
    arguments: dict[str, Any] = {}

    @field_validator("arguments", mode="before")
    @classmethod
    def _parsed(cls, given: object) -> object:
        """Templates want them parsed. A call that was cut off keeps the arguments that it had finished."""
        if not isinstance(given, str):
            return given or {}
        with suppress(ValueError):
            if isinstance(found := from_json(given, allow_partial=True, allow_inf_nan=False), dict):
                return found
        return {}


class _Call(BaseModel):
    id: str = ""
    type: Literal["function"] = "function"
    function: _Function


class _Message(BaseModel):
    """Other fields are left out: a client sends back the message that it got, with whatever its own parser added."""

    role: Any = None
    content: Any = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None
    name: Any = None


def check_prompt(prompt: str) -> None:
    if len(prompt) > MAX_PROMPT_CHARS:
        raise DraftlabError(f"prompt has {len(prompt):,} characters; the limit is {MAX_PROMPT_CHARS:,}. Shorten it.")
    if not prompt.strip():
        raise DraftlabError(f"prompt is empty; it must have 1 to {MAX_PROMPT_CHARS:,} characters.")
    try:
        prompt.encode()
    except UnicodeEncodeError as error:
        raise DraftlabError("prompt has bytes that are not text in this console's encoding. Use UTF-8.") from error


def text_of(content: str | Sequence[Any], where: str) -> str:
    """A message's content, which OpenAI's clients may write as a list of parts."""
    if isinstance(content, str):
        return content
    texts = []
    for part in content:
        try:
            texts.append(_Part.model_validate(part).text)
        except ValidationError:
            kind = part.get("type", part) if isinstance(part, Mapping) else part
            raise DraftlabError(
                f'{where} can hold only text, in parts like {{"type": "text", "text": "Hi"}}; got {kind!r:.60}.'
            ) from None
    return "\n".join(texts)


def _message(given: object, where: str, roles: Sequence[str]) -> dict[str, Any]:
    malformed = f'{where} must be like {{"role": "user", "content": "Hi"}}; got {given!r:.60}.'
    try:
        message = _Message.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise DraftlabError(f"{where}.{field}: {first['msg']}." if field else malformed) from None

    role = str(message.role).strip().lower()
    role = "system" if role == "developer" else role
    if "tool" not in roles and (role == "tool" or message.tool_calls):
        raise DraftlabError(f"{where} is a tool's call or result, which only serve takes. Write it as the user's text.")
    if role not in roles:
        raise DraftlabError(f"The role of {where} must be one of {', '.join(roles)}; got {message.role!r:.60}.")
    if message.tool_calls and role != "assistant":
        raise DraftlabError(f"{where} has tool_calls, so its role must be assistant.")

    content = message.content
    if content is None and role in ("assistant", "tool"):  # a call has none, and nor has an answer cut off before it
        content = ""
    if not isinstance(content, str | list | tuple):
        raise DraftlabError(malformed)
    read: dict[str, Any] = {"role": role, "content": text_of(content, where)}
    if message.tool_calls:
        read["tool_calls"] = [call.model_dump() for call in message.tool_calls]
    if role == "tool":
        read |= message.model_dump(include={"tool_call_id", "name"}, exclude_none=True)
    return read


def as_messages(prompt: PromptLike, name: str = "prompt") -> list[dict[str, Any]]:
    """The checked conversation. A string is one message from the user, and a developer's is a system message.

    Each message has a role and its content as one text. Only `WithTools` may have calls and results too.
    """
    roles = (*ROLES, "tool") if isinstance(prompt, WithTools) else ROLES
    given = prompt.messages if isinstance(prompt, WithTools) else prompt
    if isinstance(given, str):
        given = [{"role": "user", "content": given}]
    if not isinstance(given, list | tuple) or not given:
        raise DraftlabError(f"{name} must be a string, or a list of 1 or more messages; got {given!r:.60}.")
    messages = [_message(message, f"{name}[{index}]", roles) for index, message in enumerate(given)]

    called = False
    for index, message in enumerate(messages):
        if message["role"] != "tool":
            called = "tool_calls" in message
        elif not called:
            raise DraftlabError(f"The role of {name}[{index}] is tool, so it must follow a message with tool_calls.")

    last = messages[-1]
    if last["role"] == "user":
        check_prompt(last["content"])
    elif last["role"] != "tool":
        raise DraftlabError(
            f"The last message is the {last['role']}'s, so there is nothing to answer. End with the user's."
        )
    contents = [message["content"] for message in messages]
    calls = [json.dumps(message["tool_calls"], ensure_ascii=False) for message in messages if "tool_calls" in message]
    check_prompt("".join(contents + calls))
    return messages
