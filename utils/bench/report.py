"""A benchmark's figures and advice, as text, a spreadsheet or a web page."""

import csv
import json
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .. import storage
from ..errors import DraftlabError
from ..models import find_pair
from .advice import PACKAGE, advise, advise_genai_users, counted, describe, unit, warnings
from .conversation import Prompt
from .methods import look_up
from .prompt_files import long_prompts, standard_prompts, structured_prompts
from .results import describe_pair
from .speeds import PLAIN, Speeds

PROMPT_FILE = "prompts.jsonl"


class Report(Speeds):
    def recommendation(self, genai_only: bool = False) -> str:
        """The decision as comments, then code to paste. With `genai_only`, the best that needs only OpenVINO GenAI."""
        return str(advise(self, genai_only))

    def recommendations(self) -> list[str]:
        """The recommendation and, if that needs draftlab, the one that needs only GenAI."""
        best = advise(self)
        if second := advise_genai_users(self, best):
            return [str(best), f"# If you can use only OpenVINO GenAI\n{second}"]
        return [str(best)]

    def to_csv(self, path: str | Path) -> None:
        prompts = [self.content["prompts"][index] for index in self.rows["prompt_index"]]
        turns = [[prompt["text"], *prompt.get("later", ())] for prompt in prompts]
        table = self.rows.drop(columns=["token_ids", "times"], errors="ignore")
        table["prompt"] = [texts[turn] for texts, turn in zip(turns, self.rows["turn"], strict=True)]
        table["system"] = [prompt.get("system", "") for prompt in prompts]
        text = table.map(_as_text).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        storage.write_whole(storage.expand(path), "\ufeff" + text)

    def to_html(self, path: str | Path) -> None:
        """One page that needs no other file, to hand to a team."""
        storage.write_whole(storage.expand(path), _page(self))

    def __str__(self) -> str:
        summary = self.summary().dropna(axis=1, how="all")
        width = max(map(len, self.methods))
        paragraphs = [
            f"{_title(self)}\n{_measure(self)}",
            summary.to_string(na_rep="-"),
            "\n".join(f"{method:{width}}  {describe(self, method)}" for method in summary.index),
            *(f"{title}\n{table.to_string(na_rep='-')}" for title, table in _breakdowns(self).items()),
            *(f"Warning: {warning}" for warning in warnings(self)),
        ]
        return "\n\n".join(paragraphs)


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    is_formula = isinstance(cell, str) and (cell.lstrip().startswith(tuple("=+-@")) or cell.startswith(("\t", "\r")))
    return "'" + cell if is_formula else cell


def _title(report: Speeds) -> str:
    count = len(report.ratios(report.baseline)) or report.judged["prompt_index"].nunique()
    title = f"Speed over {report.baseline}, end to end, on {counted(count, unit(report))}"
    return f"{title}, with {report.users} at a time" if report.rows["users"].max() > 1 else title


def _measure(report: Speeds) -> str:
    """The measure and the baseline, in words."""
    lines = []
    if len(report.with_schema) < len(report.content["prompts"]):
        lines.append("Speed is the tokens of an answer over the whole wait for it, the prompt's reading included.")
    if report.with_schema:
        lines.append("Under a schema, the whole waits for an answer are compared, as methods write different tokens.")
    if report.has_later_turns:
        lines.append("All the turns of a conversation are added up.")
    if set(PLAIN) <= set(report.methods):
        lines.append(f"The baseline is {report.baseline}, the faster of the two methods that do not speculate.")
    return "\n".join(lines)


def _breakdowns(report: Speeds) -> dict[str, pd.DataFrame]:
    """By their titles, the tables that say more than the summary."""
    tables = {"By workload": report.by_workload(), "By the prompt's length in tokens": report.by_length()}
    if report.has_later_turns:
        tables["By turn"] = report.by_turn()
    shown = {}
    for title, table in tables.items():
        rivals = table.drop(columns=report.baseline, errors="ignore").rename_axis(index=None)
        if len(rivals) > 1 and rivals.notna().any(axis=None):
            shown[title] = rivals
    if report.rows["users"].max() > 1:
        shown["By the number of users"] = report.by_users()
    return shown


class _NoCommand(Exception):
    """Names what the benchmark has that no command can ask for."""


def _pair_flag(pair: dict[str, Any]) -> list[str]:
    names = [pair["name"], ",".join(filter(None, (pair.get("target"), pair.get("draft"))))]
    for name in names:
        with suppress(DraftlabError):
            if describe_pair(find_pair(name)) | {"name": ""} == pair | {"name": ""}:
                return ["--pair", name]
    raise _NoCommand("a Pair of its own")


def _model_flags(report: Speeds) -> list[Any]:
    content = report.content
    names = list(report.rows["method"].unique())
    if content["folders"]:
        raise _NoCommand("a LocalPair")
    if own := [name for name in names if not look_up(name)]:
        raise _NoCommand(f"a method given in Python, {own[0]}")
    flags = [*_pair_flag(content["pair"]), "--device", content["hardware"]["device"], "--methods", *names]
    return flags + (["--precision", content["precision"]] if content["precision"] else [])


def _server_flags(servers: dict[str, Any]) -> list[Any]:
    first = next(iter(servers.values()))
    if any((server["route"], server["pair"]) != (first["route"], first["pair"]) for server in servers.values()):
        raise _NoCommand("servers on different routes")
    flags = ["--server", *(f"{name}={server['url']}" for name, server in servers.items())]
    flags += ["--server-model", first["model"]]
    for name, server in servers.items():
        fields = ({} if server["model"] == first["model"] else {"model": server["model"]}) | server["fields"]
        for key, value in fields.items():
            flags += ["--server-field", f"{name}:{key}={json.dumps(value)}"]
    if first["route"] != "chat":
        flags += ["--server-route", first["route"], *(_pair_flag(first["pair"]) if first["pair"] else [])]
    return flags


def _record(prompt: Prompt, all_turns: bool) -> dict[str, Any]:
    if all_turns and any(message["role"] == "user" for message in prompt.history):
        raise _NoCommand("later turns for some prompts and recorded history for some")
    asking = {"messages": prompt.without_answers()} if prompt.is_conversation else {"prompt": prompt.text}
    schema = {} if prompt.schema is None else {"schema": prompt.schema}
    return {"workload": prompt.workload, **asking, **schema}


def _repeat(report: Speeds, prompts: list[Prompt]) -> dict[str, str]:
    """The `command` that repeats the benchmark, and the prompt `file` that it reads."""
    content = report.content
    servers = {name: method for name, method in content["methods"].items() if method["engine"] == "server"}
    flags = _server_flags(servers) if servers else _model_flags(report)
    file = ""
    if prompts == long_prompts():
        flags.append("--long")
    elif prompts == structured_prompts():
        flags.append("--structured")
    elif prompts != standard_prompts():
        all_turns = any(prompt.later for prompt in prompts)
        flags += ["--prompts", PROMPT_FILE]
        if all_turns:
            flags.append("--all-turns")
        file = "".join(json.dumps(_record(prompt, all_turns)) + "\n" for prompt in prompts)
    if content["batched"] or report.rows["users"].max() > 1:
        flags += ["--users", *sorted(report.rows["users"].unique())]
    flags += ["--repeats", report.rows["repeat"].max() + 1, "--max-new-tokens", content["max_new_tokens"]]
    flags += ["--out", "again.json", "--report", "again.html"]
    program = "draftlab" if PACKAGE == "draftlab" else "python -m utils"
    return {"command": f"{program} bench {shlex.join(map(str, flags))}", "file": file}


@dataclass
class _Bar:
    method: str
    value: float
    prompts: Sequence[float] = ()
    whisker: Sequence[float] = ()
    runs_on: bool = False  # whether the interval is longer than its whisker

    @property
    def reach(self) -> float:
        """Where the label can begin."""
        return max([1, *self.prompts, *self.whisker])


def _bars(report: Speeds) -> list[_Bar]:
    """For each method that has a speed, the baseline first."""
    bars = []
    for method in dict.fromkeys([report.baseline, *report.methods]):
        ratio = report.ratio(method)
        if not np.isfinite(ratio.value):
            continue
        bar = _Bar(method, ratio.value)
        if method != report.baseline:
            bar.prompts = report.ratios(method).dropna().tolist()
            if ratio.limits:
                longest = 1.5 * bar.reach  # the interval of two or three prompts could dwarf the bars
                bar.whisker = ratio.low, min(ratio.high, longest)
                bar.runs_on = ratio.high > longest
        bars.append(bar)
    return bars


def _answers(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """For each turn of one prompt, each different answer with the methods that gave it."""
    return [
        {"turn": turn, "text": text, "methods": list(same["method"].unique())}
        for turn, of_turn in rows.dropna(subset="text").groupby("turn")
        for text, same in of_turn.groupby("text", sort=False)
    ]


def _page(report: Speeds) -> str:
    from jinja2 import Environment, StrictUndefined

    prompts = [Prompt(**stored) for stored in report.content["prompts"]]
    answers = {index: _answers(rows) for index, rows in report.rows.groupby("prompt_index")}
    try:
        repeat = _repeat(report, prompts)
    except _NoCommand as reason:
        repeat = {"reason": str(reason)}
    advice = advise(report)
    pages = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    pages.filters["table"] = lambda table: table.dropna(axis=1, how="all").to_html(border=0, na_rep="-")
    template = pages.from_string(Path(__file__).with_name("page.html").read_text("utf-8"))
    page = template.render(
        report=report,
        content=report.content,
        advice=advice,
        genai_advice=advise_genai_users(report, advice),
        warnings=warnings(report),
        heading=_title(report),
        measure=_measure(report),
        unit=unit(report),
        bars=_bars(report),
        descriptions={method: describe(report, method) for method in report.methods},
        breakdowns=_breakdowns(report),
        prompts=[(prompt, answers.get(index, [])) for index, prompt in enumerate(prompts)],
        repeat=repeat,
    )
    return page.encode(errors="replace").decode()  # a server's text may hold half a character
