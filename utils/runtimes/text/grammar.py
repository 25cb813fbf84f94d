"""JSON Schemas: which are taken, how an answer is laid out, and their grammars. llguidance does the parsing."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from time import perf_counter
from typing import Any

import numpy as np
from jsonschema import Draft202012Validator, validators
from jsonschema.exceptions import best_match
from llguidance import LLMatcher, LLTokenizer
from referencing import Registry
from referencing.jsonschema import DRAFT202012

from ...decoding.model import Array
from ...errors import DraftlabError, one_line

MAX_SCHEMA_CHARS, MAX_DEPTH = 100_000, 48
# One line, as `json.dumps` writes it. With no choice of white space, more is forced and a model cannot pad.
LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


@dataclass(frozen=True)
class Lark:
    """A grammar in llguidance's own notation, for answers that are more than one JSON value."""

    source: str


def _depth(value: Any) -> int:
    """Counted a level at a time, and no further than the limit, so a value that holds itself is no trouble."""
    level, depth = [value], 0
    while depth <= MAX_DEPTH and (level := [item for item in level if isinstance(item, dict | list | tuple)]):
        inner = (part for item in level for part in (item.values() if isinstance(item, dict) else item))
        level, depth = list({id(part): part for part in inner}.values()), depth + 1
    return depth


def _parts(schema: Any) -> Iterator[dict[str, Any]]:
    """The schema and every schema within it."""
    if isinstance(schema, dict):
        yield schema
        for part in DRAFT202012.subresources_of({k: v for k, v in schema.items() if k != "items"}):
            yield from _parts(part)
        items = schema.get("items")  # older drafts allow a list
        for part in items if isinstance(items, list) else [items]:
            yield from _parts(part)


def _validator(schema: Mapping[str, Any]) -> Any:
    named = isinstance(schema.get("$schema"), str)
    return validators.validator_for(schema, Draft202012Validator) if named else Draft202012Validator


def _objection(part: Mapping[str, Any]) -> str | None:
    """What llguidance would take, and then not hold an answer to."""
    if not str(part.get("$ref", "#")).startswith("#"):
        return f"$ref {part['$ref']!r:.80} is outside the schema, and is never fetched. Copy it into $defs"
    if "x-guidance" in part:
        return "x-guidance could loosen the grammar. Remove it"
    if part.get("minProperties", 0) > len(part.get("required", ())) + 1:
        return "minProperties could be met by writing one key twice. List the keys under required"
    return None


def with_layout(schema: Mapping[str, Any]) -> str:
    """The schema as llguidance is given it."""
    return json.dumps({**schema, "x-guidance": LAYOUT})


def grammar_of(schema: Mapping[str, Any] | Lark) -> str:
    return schema.source if isinstance(schema, Lark) else LLMatcher.grammar_from_json_schema(with_layout(schema))


@lru_cache(32)
def _fault(text: str) -> str | None:
    schema = json.loads(text)
    kind = _validator(schema)
    if error := best_match(kind(kind.META_SCHEMA, registry=Registry()).iter_errors(schema)):
        return f"is not valid at {error.json_path}: {error.message:.200}. Correct that keyword"
    if objection := next(filter(None, map(_objection, _parts(schema))), None):
        return f"is not supported: {objection}"
    if error := LLMatcher.validate_grammar(grammar_of(schema)):
        cause = re.sub(r"Enable '\w+' option.*", "Use anyOf", " ".join(error.split()))
        cause = cause.replace("regex parse error", "pattern").replace("Pointer", "$ref")
        return f"is not supported: {cause:.300}. Remove or change that keyword"
    return None


def checked_schema(schema: object, name: str = "schema") -> dict[str, Any]:
    """A copy of the schema, if every answer can be held to it."""
    if not isinstance(schema, Mapping):
        raise DraftlabError(
            f"{name} must be a JSON Schema as a dictionary, such as Pydantic's model_json_schema(); got {schema!r:.60}."
        )
    if _depth(dict(schema)) > MAX_DEPTH:
        raise DraftlabError(f"{name} is nested more than {MAX_DEPTH} levels deep. Move its inner parts into $defs.")
    try:
        text = json.dumps(dict(schema), ensure_ascii=False, allow_nan=False)
        text.encode()
    except (TypeError, ValueError) as error:
        raise DraftlabError(f"{name} holds what JSON cannot ({error}). Use plain text, numbers and lists.") from None
    if len(text) > MAX_SCHEMA_CHARS:
        raise DraftlabError(f"{name} has {len(text):,} characters; the limit is {MAX_SCHEMA_CHARS:,}. Shorten it.")
    if fault := _fault(text):
        raise DraftlabError(f"{name} {fault}.")
    return dict(json.loads(text))


def breach(schema: Mapping[str, Any], answer: str) -> str | None:
    """How a finished answer fails its schema, if it does."""
    try:
        error = best_match(_validator(schema)(schema, registry=Registry()).iter_errors(json.loads(answer)))
    except ValueError as cause:
        return f"it is not JSON ({cause})"
    except re.error as cause:
        return f"Python cannot check its pattern ({cause})"
    return error and f"it breaks {error.validator} at {error.json_path}"


BY_TYPE = {"null": 0, "boolean": 1, "integer": 3, "number": 4, "string": 6}
ITEMS = 3  # in an array that has no limits
UNKNOWN = 64  # in a part that could hold anything
MOST = 10_000


def usual_choices(schema: Mapping[str, Any]) -> int:
    """Each definition is sized once, and one that holds itself counts as unknown there."""
    definitions: dict[str, float] = {}

    def size(part: Any) -> float:
        if not isinstance(part, Mapping):
            return UNKNOWN
        if "const" in part:
            return 0
        if "enum" in part:
            return 1
        if isinstance(reference := part.get("$ref"), str):
            if reference not in definitions:
                definitions[reference] = UNKNOWN
                definitions[reference] = size(_definition(schema, reference))
            return definitions[reference]
        if options := part.get("anyOf") or part.get("oneOf"):
            return 1 + fmean(map(size, options))
        if fields := part.get("properties"):
            return sum(map(size, fields.values()))
        if "items" in part:
            count = min(max(ITEMS, part.get("minItems", 0)), part.get("maxItems", MOST), MOST)
            return min(count * (1 + size(part["items"])), MOST)
        kinds = part.get("type")
        return max(BY_TYPE.get(str(kind), UNKNOWN) for kind in (kinds if isinstance(kinds, list) else [kinds]))

    try:
        return round(min(size(schema), MOST))
    except RecursionError:  # a long chain of references
        return UNKNOWN


def _definition(schema: Any, reference: str) -> Any:
    for name in reference.split("/")[1:]:
        schema = schema.get(name) if isinstance(schema, Mapping) else None
    return schema


LAG = 32  # tokens by which the spare matcher trails the latest answer: more than a round takes back


def load_vocabulary(folder: Path, stop_tokens: Collection[int]) -> LLTokenizer:
    """The bytes of every token."""
    try:
        return LLTokenizer((folder / "tokenizer.json").read_text("utf-8"), eos_token=sorted(stop_tokens))
    except (OSError, ValueError) as error:
        raise DraftlabError(
            f"A schema needs the target's tokenizer.json, which could not be read ({one_line(error)}). "
            f"Copy it from the original model into {folder}."
        ) from error


@dataclass
class _Reader:
    """A matcher, and the tokens that it has read."""

    matcher: LLMatcher
    tokens: tuple[int, ...] = ()

    def leads_to(self, answer: tuple[int, ...]) -> bool:
        return answer[: len(self.tokens)] == self.tokens and not self.matcher.is_error()

    def read(self, answer: tuple[int, ...]) -> bool:
        """Read on to the end of `answer`, and say whether the grammar allowed all of it."""
        count = len(self.tokens) + self.matcher.try_consume_tokens(list(answer[len(self.tokens) :]))
        self.tokens = answer[:count]
        return count == len(answer)


class SchemaGrammar:
    """Call it with an answer so far, for the tokens that may follow. `seconds` is the time that this has taken,
    and `choices` is about how many tokens of an answer are not forced.

    Forced text can be split into tokens in many ways. llguidance allows only the tokenizer's own split, so there
    the mask has one token, and a forced guess is what plain decoding would have chosen.
    """

    def __init__(self, vocabulary: LLTokenizer, schema: Mapping[str, Any] | Lark) -> None:
        self._size, self._stop_tokens = vocabulary.vocab_size, set(vocabulary.eos_tokens)
        self._fresh, self.seconds = LLMatcher(vocabulary, grammar_of(schema), log_level=0), 0.0
        self.choices = None if isinstance(schema, Lark) else usual_choices(schema)
        self._latest = _Reader(self._fresh.deep_copy())
        self._spare = _Reader(self._fresh.deep_copy())
        if not self(()).any():
            cause = self._fresh.get_error().split("\n")[0] or "nothing can begin one"
            raise DraftlabError(f"No answer fits the schema ({cause:.200}). Check its $ref and required keywords.")

    def __call__(self, answer: tuple[int, ...]) -> Array:
        began, allowed = perf_counter(), np.zeros(self._size, bool)
        if matcher := self._after(tuple(answer)):
            bits = np.frombuffer(matcher.compute_bitmask(), np.uint8)
            if not matcher.is_error():
                allowed = np.unpackbits(bits, count=self._size, bitorder="little").view(bool)
        self.seconds += perf_counter() - began
        return allowed

    def _after(self, answer: tuple[int, ...]) -> LLMatcher | None:
        """A matcher that has read `answer`, or None if nothing can follow it.

        Going back means copying the spare matcher. llguidance 1.9's own `rollback` keeps the last mask, and may
        give it again for a string in another branch. A copy also confines an error to the guess that caused it.
        Its cost grows with the answer, so going forwards makes none.
        """
        if not self._latest.leads_to(answer):
            if not self._spare.leads_to(answer):
                self._spare = _Reader(self._fresh.deep_copy())
            self._latest = _Reader(self._spare.matcher.deep_copy(), self._spare.tokens)
        if any(token in self._stop_tokens or token >= self._size for token in answer[len(self._latest.tokens) :]):
            return None
        if not self._latest.read(answer):
            return None
        if len(answer) >= len(self._spare.tokens) + 2 * LAG:
            self._spare.read(answer[:-LAG])
        return self._latest.matcher
