"""From a request's body to the prompt and settings that an engine takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Annotated, Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from pydantic_core import from_json

from ..decoding.generation import check_room
from ..errors import DraftlabError
from ..runtimes import Codec, Settings
from ..runtimes.base import Engine
from ..runtimes.choice import genai_objection
from ..runtimes.text.prompt import Message, Prompt, Raw, as_messages, text_of
from .errors import Refusal
from .structured import Structured, ToolCall
from .tools import CallFormat, tool_prompt

MAX_STOPS, MAX_STOP_CHARS = 16, 1000
# These cannot change an answer.
_IGNORED = {
    *("user", "metadata", "store", "service_tier", "safety_identifier", "prediction", "parallel_tool_calls"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
}
# These are not supported, but clients send them with the values that ask for nothing.
_NEUTRAL: dict[str, list[Any]] = {
    **{name: [0] for name in ("frequency_penalty", "presence_penalty", "top_logprobs", "min_p")},
    **{name: [False] for name in ("logprobs", "echo", "ignore_eos")},
    **{name: [1] for name in ("n", "best_of")},
    **{name: [[]] for name in ("tools", "functions")},
    "function_call": ["none", "auto"],
    "logit_bias": [{}],
    "suffix": [""],
    "modalities": [["text"]],
    "response_format": [{"type": "text"}],
}
_NO_TOOLS = [("tool_choice", "none"), ("tool_choice", "auto")]
# Beside a role and content. A client sends back the message that it got, with what its own parser added.
_BY_ROLE = {"assistant": ("tool_calls", "parsed"), "tool": ("tool_call_id", "name")}
_CALLS = TypeAdapter(list[ToolCall])


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class _Body(Structured, strict=True):
    """`Settings` checks the ranges that are not given here."""

    model: str | None = None
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    stop: list[Annotated[str, Field(max_length=MAX_STOP_CHARS)]] | None = Field(None, max_length=MAX_STOPS)
    seed: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    repetition_penalty: float | None = None
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()
    cache_prompt: bool = True


@dataclass(frozen=True)
class Ask:
    prompt: Prompt
    settings: Settings
    stream: bool
    stream_usage: bool
    cold: bool  # whether to empty the cache first
    calls: CallFormat | None = None  # if the answer may be a tool call


def _unsupported(name: str) -> Refusal:
    name = ascii(name)[1:-1][:60]  # it is printed to a terminal too
    message = f"{name} is not supported, and ignoring it could change the answer. Leave it out."
    return Refusal(400, message, name, "unsupported_parameter")


def _invalid(error: ValidationError, *within: object) -> Refusal:
    first = error.errors()[0]
    where = [str(part) for part in (*within, *first["loc"])]
    return Refusal(400, f"{'.'.join(where)}: {first['msg']}; got {first['input']!r:.60}.", where[0])


def _asks_for_nothing(name: str, value: object, chat: bool) -> bool:
    if name == "logprobs" and not chat:  # there it is a count, and 0 asks for the chosen token's
        return value is None or value is False
    return value is None or name in _IGNORED or value in _NEUTRAL.get(name, [])


def _parse(data: bytes, chat: bool) -> tuple[Any, _Body]:
    """The messages or the prompt, still unchecked, and the rest."""
    try:
        given = from_json(data)
    except ValueError as error:
        raise Refusal(400, f"The body is not JSON in UTF-8: {error}.") from error
    if not isinstance(given, dict):
        raise Refusal(400, "The body must be a JSON object.")
    if (content := given.pop(name := "messages" if chat else "prompt", None)) is None:
        raise Refusal(400, f"{name} is missing. This route needs it.", name, "missing_required_parameter")
    given = {name: value for name, value in given.items() if not _asks_for_nothing(name, value, chat)}
    known = _Body.model_fields.keys() - (() if chat else Structured.model_fields.keys())
    if unknown := [name for name in given if name not in known and (name, given[name]) not in _NO_TOOLS]:
        raise _unsupported(unknown[0])
    if isinstance(given.get("stop"), str):
        given["stop"] = [given["stop"]]
    try:
        return content, _Body.model_validate(given)
    except ValidationError as error:
        raise _invalid(error) from error


def _message(given: Any, index: int) -> dict[str, Any]:
    """With its content as one text, and any calls parsed."""
    where, fields = f"messages[{index}]", given if isinstance(given, dict) else {}
    role, content = str(fields.get("role")).replace("developer", "system"), fields.get("content")
    for name, value in fields.items():
        if value and name not in ("role", "content", *_BY_ROLE.get(role, ())):
            raise _unsupported(f"{where}.{name}")
    try:
        calls = [call.model_dump() for call in _CALLS.validate_python(fields.get("tool_calls") or [])]
    except ValidationError as error:
        raise _invalid(error, "messages", index, "tool_calls") from error
    if not isinstance(content := "" if calls and content is None else content, str | list):
        raise DraftlabError(f'{where} must be like {{"role": "user", "content": "Hi"}}; got {given!r:.60}.')
    more = {name: str(fields[name]) for name in _BY_ROLE["tool"] if fields.get(name)}
    return {"role": role, "content": text_of(content, where), **more, **({"tool_calls": calls} if calls else {})}


def _conversation(given: Any, opening: Sequence[Message], body: _Body, codec: Codec) -> Prompt:
    if not (isinstance(given, list) and given):
        raise DraftlabError("messages must be a list of 1 or more messages.")
    messages: list[Message] = [_message(message, index) for index, message in enumerate(given)]
    for index, (before, message) in enumerate(pairwise([{"role": "user"}, *messages])):
        if message["role"] == "tool" and before["role"] != "tool" and "tool_calls" not in before:
            raise DraftlabError(f"The role of messages[{index}] is tool, so it must follow a message with tool_calls.")
    with_tools = body.offered() or any("tool_calls" in message for message in messages)
    if not with_tools:
        as_messages(messages, "messages")
    messages = [*(() if any(message["role"] == "system" for message in messages) else opening), *messages]
    return tool_prompt(codec, messages, body.offered()) if with_tools else messages


def _raw(given: Any) -> Raw:
    text = given[0] if isinstance(given, list) and len(given) == 1 else given
    if not isinstance(text, str):
        raise DraftlabError("prompt must be one string. Send text, and one prompt a request.")
    return Raw(text)


def _settings(body: _Body, defaults: Settings, prompt_tokens: int, context: int, schema: Any) -> Settings:
    if body.max_tokens and body.max_completion_tokens not in (None, body.max_tokens):
        raise Refusal(400, "max_tokens and max_completion_tokens differ. Give one of them.", "max_tokens")
    name = "max_completion_tokens" if body.max_completion_tokens else "max_tokens"
    budget = getattr(body, name) or max(min(defaults.max_new_tokens, context - prompt_tokens), 1)
    try:
        check_room(prompt_tokens, budget, context)
    except DraftlabError as error:
        raise Refusal(400, str(error).replace("max_new_tokens", name), name, "context_length_exceeded") from error
    given = body.model_dump(include={"stop", "temperature", "top_p", "top_k", "repetition_penalty"}, exclude_none=True)
    if schema is not None:  # a stop string that the server was started with is for plain text
        given = {"schema": schema, "stop": ()} | given
    if body.seed is not None:
        given["seed"] = body.seed % 2**64  # OpenAI's may be negative
    try:
        return replace(defaults, max_new_tokens=budget, **given)
    except DraftlabError as error:
        raise Refusal(400, str(error), str(error).split()[0]) from error


def check_model(name: str | None, engine: Engine) -> None:
    pair = engine.models.pair
    if name not in (None, pair.name, pair.target):
        raise Refusal(404, f"There is no model {name!r:.60}. Ask for {pair.name!r}.", "model", "model_not_found")


def read(data: bytes, chat: bool, engine: Engine, defaults: Settings, opening: Sequence[Message]) -> Ask:
    """Refuse here whatever can be refused without waiting for the engine."""
    content, body = _parse(data, chat)
    check_model(body.model, engine)
    try:
        schema, calls = body.constrain(engine.codec)
    except DraftlabError as error:
        raise Refusal(400, str(error), "tools") from error
    try:
        prompt = _conversation(content, opening, body, engine.codec) if chat else _raw(content)
        prompt_tokens = len(engine.codec.encode(prompt))
    except DraftlabError as error:
        raise Refusal(400, str(error), "messages" if chat else "prompt") from error
    settings = _settings(body, defaults, prompt_tokens, engine.codec.context, schema)
    if engine.name == "genai" and calls:
        raise Refusal(400, "tools need the numpy engine. Serve with that one.", "tools", "unsupported_parameter")
    if engine.name == "genai" and (objection := genai_objection(settings)):
        fix = "Set temperature to 0, or serve with the numpy engine"
        raise Refusal(400, f"{objection}. {fix}.", "temperature", "unsupported_value")
    if engine.name == "genai" and not body.cache_prompt:  # only a string gets a pipeline that does not cache
        if not (isinstance(prompt, list) and len(prompt) == 1):
            message = "With GenAI, cache_prompt can be false only for a single message. Serve with the numpy engine."
            raise Refusal(400, message, "cache_prompt", "unsupported_value")
        prompt = prompt[0]["content"]
    return Ask(prompt, settings, body.stream, bool(body.stream_options.include_usage), not body.cache_prompt, calls)
