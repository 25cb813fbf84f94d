"""Tool calls: what the model is told, the grammar that its answer follows, and reading a call back."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from os.path import commonprefix
from typing import Any

from ..errors import DraftlabError
from ..runtimes import Codec
from ..runtimes.text.grammar import Lark, for_llguidance
from ..runtimes.text.prompt import PromptLike, WithTools
from ..runtimes.text.stream import SPACE

INSTRUCTION = (
    "You can call these tools:\n{tools}\n\n"
    "If a tool can help, reply with one call and nothing else, in this form:\n"
    '<tool_call>[{{"name": "the tool\'s name", "arguments": {{"an argument": "its value"}}}}]</tool_call>\n'
    "When you have the result, or need no tool, answer in plain words."
)
# With no tools on offer there is no instruction, and a small model would copy the call that it sees in the history.
NO_MORE_CALLS = "\n\nUse this result to answer me in plain words."


@dataclass(frozen=True)
class CallFormat:
    """A call is written as `opening`, the tool's name, `middle`, the arguments in JSON, and `closing`."""

    opening: str
    middle: str
    closing: str

    @property
    def marker(self) -> str:
        """An answer that starts like this, after any white space, is a call, and has to go on as one."""
        found = re.match(r'(<[^>]+>|\[\w+\]|[^"]*"\w+")', self.opening)
        return found[0] if found else self.opening

    def opens(self, text: str) -> bool:
        return text.lstrip(SPACE).startswith(self.marker)

    def may_open(self, text: str) -> bool:
        """Whether this is a call, or more text could make it one."""
        return self.opens(text) or self.marker.startswith(text.lstrip(SPACE))

    def write(self, name: str, arguments: Any) -> str:
        return self.opening + name + self.middle + json.dumps(arguments, ensure_ascii=False) + self.closing

    def read(self, text: str) -> dict[str, str] | None:
        """The name and the arguments, which may be cut short. None if `text` has not got as far as those."""
        text = text.lstrip(SPACE)
        name, middle, arguments = text.removeprefix(self.opening).partition(self.middle)
        if not (text.startswith(self.opening) and middle):
            return None
        with suppress(ValueError, RecursionError):
            _, end = json.JSONDecoder().raw_decode(arguments)
            arguments = arguments[:end]
        return {"name": name, "arguments": arguments}


OUR_FORMAT = CallFormat('<tool_call>[{"name": "', '", "arguments": ', "}]</tool_call>")


@lru_cache(4)
def template_format(codec: Codec) -> CallFormat | None:
    """How the chat template writes a call, found by having it write one. None if it has no tools, or not in JSON."""
    tools = [{"type": "function", "function": {"name": "a_name", "description": "told", "parameters": {}}}]
    call = {"id": "call00000", "type": "function", "function": {"name": "a_name", "arguments": {"a_key": 1}}}
    turns: list[dict[str, Any]] = [{"role": "user", "content": "Hi"}]
    turns.append({"role": "assistant", "content": "", "tool_calls": [call]})
    try:
        asked = codec.render(turns[:1], tools)
        answered = codec.render(turns, tools, to_answer=False)
    except DraftlabError:
        return None
    written = answered[len(commonprefix([asked, answered])) :]
    ends = "|".join(re.escape(codec.spellings.decode_str([token])) for token in codec.stop_tokens)
    found = re.match(rf'(.+?)a_name(.+?)\{{"a_key": ?1\}}(.*?)(?:{ends}|\Z)', written.lstrip(SPACE), re.DOTALL)
    return CallFormat(*found.groups()) if found and "told" in asked else None


def tool_prompt(codec: Codec, messages: Sequence[Mapping[str, Any]], tools: Sequence[Mapping[str, Any]]) -> PromptLike:
    """Where the template has no place for tools, a system message lists them, and a result is the user's message."""
    codec.check_chat()
    if template_format(codec):
        return WithTools(messages, tools)
    told = []
    nudge = "" if tools else NO_MORE_CALLS
    for message in messages:
        if message["role"] == "tool":
            told.append({"role": "user", "content": f"The tool returned: {message['content']}{nudge}"})
        else:
            calls = "".join(OUR_FORMAT.write(**call["function"]) for call in message.get("tool_calls", ()))
            told.append({"role": message["role"], "content": message["content"] + calls})
    if not tools:
        return told
    listed = INSTRUCTION.format(tools="\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in tools))
    own = [told.pop(0)["content"]] if told[0]["role"] == "system" else []
    return [{"role": "system", "content": "\n\n".join([*own, listed])}, *told]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _literal(codec: Codec, text: str) -> list[str]:
    """Its parts in Lark. A special token matches no text, so it is named by its id."""
    words = codec.spellings
    parts = []
    for token in words.tokenize_str(text, parse_special=True):
        if words.is_special_token(token):
            before, _, text = text.partition(words.decode_str([token]))
            parts += [_quoted(before), f"<[{token}]>"]
    parts.append(_quoted(text))
    return [part for part in parts if part != '""']


def call_grammar(
    codec: Codec, form: CallFormat, tools: Mapping[str, Mapping[str, Any]], otherwise: Mapping[str, Any] | str | None
) -> Lark:
    """One call of one of `tools`, which are schemas by name. It may `otherwise` be "text", or JSON to a schema."""
    options = []
    rules = []
    for number, (name, schema) in enumerate(tools.items()):
        head = _literal(codec, form.opening + name + form.middle)
        if otherwise == "text" and head[0].startswith('"'):
            # One lexeme with the white space. The lexer is greedy, and would read on from a separate one as TEXT.
            rules.append(f"OPENING_{number}: SPACE? {head[0]}")
            head[0] = f"OPENING_{number}"
        elif otherwise == "text":
            head.insert(0, "SPACE?")
        options.append(" ".join([*head, f"arguments_{number}", *_literal(codec, form.closing)]))
        rules.append(f"arguments_{number}: %json {for_llguidance(schema)}")
    if otherwise == "text":
        options.append("TEXT")
        rules.append(f"SPACE: ({' | '.join(map(_quoted, SPACE))})+")
        rules.append(f"TEXT: /(?s:.+)/ & ~(SPACE? {_quoted(form.marker)} /(?s:.*)/)")
    elif isinstance(otherwise, Mapping):
        if form.marker.startswith(("{", "[{")):
            raise DraftlabError("This model's calls look like any other JSON. Send tools or response_format, not both.")
        options.append("answer")
        rules.append(f"answer: %json {for_llguidance(otherwise)}")
    source = "\n".join([f"start: {' | '.join(options)}", *rules])
    return Lark(source, form.marker if otherwise == "text" else "")
