"""The parts of a chat request that shape its answer: `response_format`, `tools` and `tool_choice`."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, Field

from ..errors import DraftlabError
from ..runtimes import Codec
from ..runtimes.text.grammar import MAX_SCHEMA_CHARS, Lark, checked_schema
from .reply import Refusal
from .tools import OUR_FORMAT, CallFormat, call_grammar, template_format

MAX_TOOLS = 128
NAME = r"^[A-Za-z0-9_.-]{1,64}$"


class _Named(BaseModel):
    name: str = Field(pattern=NAME)


class _Function(_Named):
    description: str | None = None
    parameters: dict[str, Any] | None = None


class _Tool(BaseModel):
    type: Literal["function"]
    function: _Function


class _Chosen(BaseModel):
    type: Literal["function"]
    function: _Named


class _Schema(BaseModel):
    content: dict[str, Any] = Field(alias="schema")


class _Format(BaseModel):
    type: Literal["json_object", "json_schema"]
    json_schema: _Schema | None = None


def _checked(schema: Mapping[str, Any], name: str) -> dict[str, Any]:
    try:
        return checked_schema(schema, name)
    except DraftlabError as error:
        raise Refusal(400, str(error), name, "invalid_json_schema") from error


def _arguments(tool: _Tool, name: str) -> dict[str, Any]:
    """Most tools list their arguments without forbidding others. A function could not take those, so they are."""
    schema = tool.function.parameters or {}
    is_open = {"$ref", "allOf", "anyOf", "oneOf", "additionalProperties"} & schema.keys()
    return _checked({"type": "object", **({} if is_open else {"additionalProperties": False}), **schema}, name)


class Structured(BaseModel):
    response_format: _Format | None = None
    tools: list[_Tool] = Field([], max_length=MAX_TOOLS)
    tool_choice: Literal["none", "auto", "required"] | _Chosen = "auto"

    def offered(self) -> list[dict[str, Any]]:
        """The tools that the model is told of."""
        return [] if self.tool_choice == "none" else [tool.model_dump(exclude_none=True) for tool in self.tools]

    def _answer_schema(self) -> dict[str, Any] | None:
        if self.response_format is None:
            return None
        if self.response_format.type == "json_object":
            return {"type": "object"}
        if self.response_format.json_schema is None:
            raise Refusal(400, 'response_format needs json_schema, as {"schema": {...}}.', "response_format")
        return _checked(self.response_format.json_schema.content, "response_format.json_schema.schema")

    def _callable(self) -> dict[str, dict[str, Any]]:
        """The schema of each tool that may be called, by its name."""
        if sum(len(tool.model_dump_json()) for tool in self.tools) > MAX_SCHEMA_CHARS:
            raise Refusal(400, f"tools has over {MAX_SCHEMA_CHARS:,} characters in all. Send fewer.", "tools")
        tools = {}
        for index, tool in enumerate(self.tools):
            tools[tool.function.name] = _arguments(tool, f"tools[{index}].function.parameters")
        if len(tools) < len(self.tools):
            raise Refusal(400, "Two of the tools have one name. Give each its own.", "tools")
        if isinstance(self.tool_choice, _Chosen):
            tools = {name: tools[name] for name in tools if name == self.tool_choice.function.name}
        if not tools and self.tool_choice != "auto":
            raise Refusal(400, "tool_choice asks for a tool that is not in tools. Add it there.", "tool_choice")
        return tools

    def constrain(self, codec: Codec) -> tuple[Mapping[str, Any] | Lark | None, CallFormat | None]:
        """What the answer is held to, and how a call is written if it may be one."""
        schema = self._answer_schema()
        tools = {} if self.tool_choice == "none" else self._callable()
        if not tools:
            return schema, None
        form = template_format(codec) or OUR_FORMAT
        if self.tool_choice != "auto":
            return call_grammar(codec, form, tools, None), form
        return call_grammar(codec, form, tools, "text" if schema is None else schema), form
