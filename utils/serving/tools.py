"""Tool calls: what the model is told, the grammar that its answer follows, and reading a call back."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from os.path import commonprefix
from typing import Any

from ..errors import DraftlabError
from ..runtimes import Codec
from ..runtimes.text.grammar import Lark, with_layout
from ..runtimes.text.prompt import Prompt, WithTools, as_messages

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
        """An answer that starts like this is a call, and has to go on as one."""
        found = re.match(r'\s*(<[^>]+>|\[\w+\]|[^"]*"\w+")', self.opening)
        return found[0] if found else self.opening

    def write(self, name: str, arguments: Any) -> str:
        return self.opening + name + self.middle + json.dumps(arguments, ensure_ascii=False) + self.closing

    def read(self, text: str) -> tuple[str, str] | None:
        """The name and the arguments, which may be cut short. None if `text` has not got as far as those."""
        name, middle, rest = text.removeprefix(self.opening).partition(self.middle)
        if not (text.startswith(self.opening) and middle):
            return None
        try:
            return name, rest[: json.JSONDecoder().raw_decode(rest)[1]]
        except (ValueError, RecursionError):
            return name, rest


OUR_FORMAT = CallFormat('<tool_call>[{"name": "', '", "arguments": ', "}]</tool_call>")


@cache
def template_format(codec: Codec) -> CallFormat | None:
    """How the chat template writes a call, found by having it write one. None if it has no tools, or not in JSON."""
    tools = [{"type": "function", "function": {"name": "a_name", "description": "told", "parameters": {}}}]
    call = {"id": "call00000", "type": "function", "function": {"name": "a_name", "arguments": {"a_key": 1}}}
    turns: list[dict[str, Any]] = [{"role": "user", "content": "Hi"}]
    turns.append({"role": "assistant", "content": "", "tool_calls": [call]})
    try:
        asked, answered = codec.render(turns[:1], tools), codec.render(turns, tools, to_answer=False)
    except DraftlabError:
        return None
    written = answered[len(commonprefix([asked, answered])) :]
    ends = "|".join(re.escape(codec.spellings.decode_str([token])) for token in codec.stop_tokens)
    found = re.match(rf'(.+?)a_name(.+?)\{{"a_key": ?1\}}(.*?)(?:{ends}|\Z)', written, re.DOTALL)
    return CallFormat(*found.groups()) if found and "told" in asked else None


def tool_prompt(codec: Codec, messages: Sequence[Mapping[str, Any]], tools: Sequence[Mapping[str, Any]]) -> Prompt:
    """Where the template has no place for tools, a system message lists them, and a result is the user's message."""
    codec.check_chat()
    form, told = template_format(codec) or OUR_FORMAT, []
    nudge = "" if tools else NO_MORE_CALLS
    for message in messages:
        calls = "".join(form.write(**call["function"]) for call in message.get("tool_calls", ()))
        if message["role"] == "tool":
            told.append({"role": "user", "content": f"The tool returned: {message['content']}{nudge}"})
        else:
            told.append({"role": message["role"], "content": message["content"] + calls})
    told = as_messages(told, "messages")
    if template_format(codec):
        return WithTools(messages, tools)
    if not tools:
        return told
    listed = INSTRUCTION.format(tools="\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in tools))
    own = [told.pop(0)["content"]] if told[0]["role"] == "system" else []
    return [{"role": "system", "content": "\n\n".join([*own, listed])}, *told]


def _literal(codec: Codec, text: str) -> str:
    """In Lark. A special token matches no text, so it is named by its id."""
    words, parts = codec.spellings, []
    for token in words.tokenize_str(text, parse_special=True):
        if words.is_special_token(token):
            before, _, text = text.partition(words.decode_str([token]))
            parts += [json.dumps(before, ensure_ascii=False), f"<[{token}]>"]
    return " ".join(part for part in [*parts, json.dumps(text, ensure_ascii=False)] if part != '""')


def call_grammar(
    codec: Codec, form: CallFormat, tools: Mapping[str, Mapping[str, Any]], otherwise: Mapping[str, Any] | str | None
) -> Lark:
    """One call of one of `tools`, which are schemas by name. It may `otherwise` be "text", or JSON to a schema."""
    options, rules = [], []
    for number, (name, schema) in enumerate(tools.items()):
        head, tail = _literal(codec, form.opening + name + form.middle), _literal(codec, form.closing)
        options.append(f"{head} arguments_{number} {tail}")
        rules.append(f"arguments_{number}: %json {with_layout(schema)}")
    if otherwise == "text":
        options.append("TEXT")
        rules.append(f"TEXT: /(?s:.+)/ & ~({json.dumps(form.marker, ensure_ascii=False)} /(?s:.*)/)")
    elif isinstance(otherwise, Mapping):
        if form.marker.lstrip().startswith(("{", "[{")):
            raise DraftlabError("This model's calls look like any other JSON. Send tools or response_format, not both.")
        options.append("answer")
        rules.append(f"answer: %json {with_layout(otherwise)}")
    return Lark("\n".join([f"start: {' | '.join(options)}", *rules]))
