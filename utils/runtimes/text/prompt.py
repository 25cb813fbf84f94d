"""What an engine is asked: one string, the messages of a conversation, or raw text to continue."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...errors import DraftlabError

ROLES = ("system", "user", "assistant")
MAX_PROMPT_CHARS = 200_000


@dataclass(frozen=True)
class Raw:
    """Text to continue, with no template. Like a conversation, it starts from the longest prefix that is cached."""

    text: str

    def encode(self, tokenize: Callable[[str, bool], list[int]], bos: int) -> list[int]:
        """Special tokens that it spells out are real ones. If it opens with BOS, the tokenizer adds no other."""
        check_prompt(self.text)
        ids = tokenize(self.text, True)
        return ids[1:] if ids[:2] == [bos, bos] and tokenize("a", True)[0] == bos else ids


Message = Mapping[str, Any]


@dataclass(frozen=True)
class WithTools:
    """A checked conversation that has tools, calls or results, for a chat template that knows of those."""

    messages: Sequence[Message]
    tools: Sequence[Mapping[str, Any]]


Prompt = str | Sequence[Message] | Raw | WithTools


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
    parts: Sequence[Any] = [{"type": "text", "text": content}] if isinstance(content, str) else content
    for part in parts:
        if not (isinstance(part, Mapping) and part.get("type") == "text" and isinstance(part.get("text"), str)):
            kind = part.get("type", part) if isinstance(part, Mapping) else part
            raise DraftlabError(
                f'{where} can hold only text, in parts like {{"type": "text", "text": "Hi"}}; got {kind!r:.60}.'
            )
    return "\n".join(part["text"] for part in parts)


def as_messages(prompt: Prompt, name: str = "prompt") -> list[dict[str, str]]:
    """The checked conversation. A string is one message from the user, and a developer's is a system message."""
    if isinstance(prompt, str):
        prompt = [{"role": "user", "content": prompt}]
    if not isinstance(prompt, list | tuple) or not prompt:
        raise DraftlabError(f"{name} must be a string, or a list of 1 or more messages; got {prompt!r:.60}.")
    messages = []
    for index, message in enumerate(prompt):
        where = f"{name}[{index}]"
        if not isinstance(message, Mapping) or not isinstance(message.get("content"), str | list | tuple):
            raise DraftlabError(f'{where} must be like {{"role": "user", "content": "Hi"}}; got {message!r:.60}.')
        role = "system" if message.get("role") == "developer" else message.get("role")
        if role not in ROLES:
            raise DraftlabError(f"The role of {where} must be one of {', '.join(ROLES)}; got {role!r:.60}.")
        messages.append({"role": role, "content": text_of(message["content"], where)})
    if (last := messages[-1]["role"]) != "user":
        raise DraftlabError(f"The last message is the {last}'s, so there is nothing to answer. End with the user's.")
    check_prompt(messages[-1]["content"])
    check_prompt("".join(message["content"] for message in messages))
    return messages
