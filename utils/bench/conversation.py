"""What is asked in one run: a message, with any system text, earlier messages and later turns."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from ..errors import DraftlabError, check_type
from ..runtimes.text.grammar import checked_schema
from ..runtimes.text.prompt import as_messages, check_prompt

OWN = "own"  # the workload of a prompt that names none
Messages = list[dict[str, str]]


@dataclass(frozen=True)
class Prompt:
    """`text` is answered from an empty cache, after `system` and the messages of `history`.

    Each of the user's `later` messages then follows the method's own answer, on the cache that it left.
    With a `schema`, every answer is JSON that follows it.
    """

    text: str
    workload: str = OWN
    _: KW_ONLY
    system: str = ""
    history: Sequence[Mapping[str, Any]] = field(default=(), hash=False)
    later: Sequence[str] = ()
    schema: Mapping[str, Any] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        for name in "text", "workload", "system":
            check_type(name, getattr(self, name), str, "a string")
        check_type("history", self.history, list | tuple, "a list of messages")
        if not (isinstance(self.later, list | tuple) and all(isinstance(text, str) for text in self.later)):
            raise DraftlabError(f"Later turns must be a list of strings; got {self.later!r:.60}.")
        object.__setattr__(self, "history", tuple(map(_plain, self.history)))
        object.__setattr__(self, "later", tuple(self.later))
        if self.schema is not None:
            object.__setattr__(self, "schema", checked_schema(self.schema))

    @property
    def messages(self) -> Messages:
        """The first request."""
        system = [{"role": "system", "content": self.system}] if self.system else []
        return [*system, *map(dict, self.history), {"role": "user", "content": self.text}]

    @property
    def is_conversation(self) -> bool:
        return bool(self.system or self.history or self.later)

    def without_answers(self) -> Messages:
        """The last request, had every answer been empty."""
        pairs = ([{"role": "assistant", "content": ""}, {"role": "user", "content": text}] for text in self.later)
        return sum(pairs, self.messages)

    def check(self) -> "Prompt":
        for text in self.text, *self.later:
            check_prompt(text)
        as_messages(self.without_answers())
        return self

    def converse(self, ask: Callable[[Messages, int], dict[str, Any]]) -> list[dict[str, Any]]:
        """A row for each turn. `ask` gets the messages so far and the turn's number, and its row has the `text`."""
        messages = self.messages
        rows = [ask(messages, 0)]
        for text in self.later:
            answer = rows[-1]["text"]
            messages = [*messages, {"role": "assistant", "content": answer}, {"role": "user", "content": text}]
            rows.append(ask(messages, len(rows)))
        return rows

    def stored(self) -> dict[str, Any]:
        more = {"system": self.system, "history": list(self.history), "later": list(self.later)}
        given = {name: part for name, part in more.items() if part}
        schema = {} if self.schema is None else {"schema": self.schema}
        return {"text": self.text, "workload": self.workload} | given | schema


def _text(content: Any) -> Any:
    """OpenAI's clients may write a message's content as a list of parts."""
    if not isinstance(content, list | tuple):
        return content
    for part in content:
        if not (isinstance(part, Mapping) and isinstance(part.get("text"), str)):
            raise DraftlabError(
                f'A message can hold only parts like {{"type": "text", "text": "Hi"}}; got {part!r:.60}.'
            )
    return "\n".join(part["text"] for part in content)


def _plain(message: Any) -> dict[str, str]:
    fields = message if isinstance(message, Mapping) else {}
    role = str(fields.get("role")).strip().lower().replace("developer", "system")
    if role in ("tool", "function") or fields.get("tool_calls"):
        raise DraftlabError("The benchmark cannot run a tool's call or result. Write it as the user's text.")
    if role not in ("system", "user", "assistant") or not isinstance(content := _text(fields.get("content")), str):
        raise DraftlabError(f"A message needs content, and the role system, user or assistant; got {message!r:.60}.")
    return {"role": role, "content": content}


def column_name(title: object) -> str:
    name = str(title).strip().strip("\ufeff\"'*:").strip().lower()
    is_system = name.replace("_", "").replace("-", "").replace(" ", "") in ("systemprompt", "systemmessage")
    aliases = {"prompts": "prompt", "json_schema": "schema", "json schema": "schema"}
    return "system" if is_system else aliases.get(name, name)


def _schema(cell: Any) -> Any:
    """A spreadsheet holds it as text."""
    try:
        return json.loads(cell) if isinstance(cell, str) else cell
    except (ValueError, RecursionError) as error:
        raise DraftlabError(
            f'What is under "schema" is not JSON ({error}). Correct it, or rename that column.'
        ) from None


class Records:
    """Makes prompts of a file's rows, or of what was given in Python, and keeps note of what they leave out."""

    ASKING = ("prompt", "messages", "turns")  # the first of these that a row has is used

    def __init__(self, all_turns: bool) -> None:
        self.all_turns = all_turns
        self._seen: dict[str, None] = {}
        self._used: set[str] = set()
        self._left_out: dict[str, None] = {}

    def prompt(self, record: Any, replay: bool = True) -> Prompt:
        """With `all_turns` and `replay`, each of the user's `messages` is a turn of its own."""
        if isinstance(record, Prompt):
            return record.check()
        fields = record if isinstance(record, Mapping) else {"prompt": record}
        fields = {column_name(title): value for title, value in fields.items()}
        filled = {name: v for name, v in fields.items() if v not in (None, []) and str(v).strip()}
        key = next((name for name in self.ASKING[:: -1 if self.all_turns else 1] if name in filled), "prompt")
        label = "workload" if "workload" in filled else "category"
        self._seen |= dict.fromkeys(filled)
        self._used |= {key, label, "system", "schema"}
        system, history, (text, *later) = self._split(key, fields.get(key), replay)
        if system and "system" in filled:
            raise DraftlabError('There is a system text both under "system" and in the messages. Keep one.')
        if later and not self.all_turns:
            self._left_out["Only the first of each row's turns is run. To time them all, add --all-turns."] = None
        workload, system = str(filled.get(label) or "").strip() or OWN, system or _text(filled.get("system", ""))
        later, schema = later * self.all_turns, _schema(filled.get("schema"))
        return Prompt(text, workload, system=system, history=history, later=later, schema=schema).check()

    def _split(self, key: str, value: Any, replay: bool) -> tuple[str, Messages, list[Any]]:
        """The system text, the earlier messages, and the user's messages that are to be answered."""
        if key != "prompt" and isinstance(value, str):  # a spreadsheet's cell
            with suppress(ValueError, RecursionError):
                value = json.loads(value)
        if key == "prompt" and isinstance(value, str):
            return "", [], [value]
        if not (isinstance(value, list | tuple) and value):
            wanted = "text" if key == "prompt" else "list, written as JSON,"
            raise DraftlabError(f'There is no {wanted} under "{key}". Add it, or remove the row.')
        if key == "turns" and isinstance(value[0], str):
            return "", [], list(value)
        messages = list(map(_plain, value))
        while messages and messages[-1]["role"] == "assistant":
            self._left_out["A conversation that ends with the assistant's answer is run without that answer."] = None
            messages.pop()
        if not messages or messages[-1]["role"] != "user":
            raise DraftlabError("These messages leave nothing to answer. End with the user's.")
        system = messages.pop(0)["content"] if messages[0]["role"] == "system" else ""
        asked = [index for index, message in enumerate(messages) if message["role"] == "user"]
        if not (self.all_turns and replay):
            asked = asked[-1:]
        if any(message["role"] == "system" for message in messages[asked[0] :]):
            raise DraftlabError("A system message between turns cannot be replayed. Put it first.")
        return system, messages[: asked[0]], [messages[index]["content"] for index in asked]

    def notices(self) -> list[str]:
        unused = [repr(name[:40]) for name in self._seen if name not in self._used]
        more = f" and {len(unused) - 10} more" * (len(unused) > 10)
        return [f"Columns that are not used: {', '.join(unused[:10])}{more}."] * bool(unused) + list(self._left_out)
