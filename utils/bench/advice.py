"""Which method to use, what to know before trusting that, and the code that uses it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .. import storage
from ..models import PAIRS, Pair, store
from ..models.checks import token_id
from ..runtimes import Settings
from ..timing import Ratio
from .methods import look_up
from .results import UNRECORDED_THRESHOLD, describe_pair
from .speeds import CACHING_OFF, RUN, Speeds, was_cached

PACKAGE = __name__.split(".")[0]
MOST_REPEATS = 30
ALIKE = 0.9  # the share of their words that two answers have in common, if one repeats the other
ENGINES = {"genai": "OpenVINO GenAI", "numpy": "draftlab's engine"}
GUESSES = {
    "plain": "no speculation",
    "static": "a draft that makes K = {k} guesses a round",
    "dynamic": "a draft that guesses until its confidence falls below {threshold:g}",
    "lookup": "up to {k} guesses copied from the text so far, and no draft",
    "auto": "guesses from the text so far and from any draft, as many as pay",
}


@dataclass(frozen=True)
class Advice:
    """`method` is the one to use, and `code` runs it. There is no code for another program."""

    method: str | None
    headline: str
    notes: tuple[str, ...] = ()
    code: str = ""

    def __str__(self) -> str:
        comments = ["# " + " ".join(line.split()) for line in (self.headline, *self.notes)]
        return "\n".join([*comments, self.code]).rstrip()


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def unit(report: Speeds) -> str:
    """What each ratio was measured on."""
    return "conversation" if report.has_later_turns else "prompt"


def _settings(report: Speeds, method: str) -> Settings | None:
    """Those that it ran with, if it is one of ours."""
    stored = report.content["methods"].get(method, {})
    if not (found := look_up(stored.get("like", method))):
        return None
    return replace(found[1], threshold=stored.get("threshold", UNRECORDED_THRESHOLD))


def describe(report: Speeds, method: str) -> str:
    """A method in one line."""
    stored = report.content["methods"].get(method, {})
    engine = report.engines[method]
    if engine == "server":
        return f"the server at {stored['url']}" if "url" in stored else "a server"
    if engine not in ENGINES:
        return "another program, for comparison only"
    settings = _settings(report, method)
    if settings and not stored.get("code"):
        guesses = GUESSES[settings.method].format(k=settings.k, threshold=settings.threshold)
    else:
        guesses = "your own drafters or rule"
    line = f"{ENGINES[engine]} with {guesses}"
    if precision := _other_target(report, method):
        line += f", on the {precision} target"
    return f"{line}, with {stored['draft']} as the draft" if "draft" in stored else line


def _other_target(report: Speeds, method: str) -> str | None:
    """The format of the method's target, unless that is the pair's own."""
    precision = report.content["precision"]
    return precision if report.engines[method] == "numpy" and precision != "ordinary" else None


def _ranked(report: Speeds, methods: list[str]) -> list[str]:
    return sorted(methods, key=lambda method: -np.nan_to_num(report.speedup(method)))


def _compared(report: Speeds, method: str, over: str) -> str:
    ratio = report.ratio(method, over)
    return f"{ratio.value:.2f}x the speed of {over}, end to end ({ratio.how_sure})"


def _what_would_tell(logs: pd.Series) -> str:
    if logs.index.get_level_values("repeat").nunique() < 2:
        return "run 2 more repeats"
    for more in range(1, MOST_REPEATS + 1):
        if Ratio.over_prompts(logs, more).pays is not None:
            return f"run {counted(more, 'more repeat')}"
    return f"{MOST_REPEATS} more repeats would not settle it, so add prompts like your own"


def _cannot_tell(report: Speeds, method: str, over: str) -> str:
    logs = report.log_ratios(method, over)
    if logs.empty:
        return f"Cannot tell: there is no prompt for which both {over} and {method} counted tokens."
    return f"Cannot tell yet: {_what_would_tell(logs)}. {method} ran at {_compared(report, method, over)}."


def _among_servers(report: Speeds) -> Advice:
    base = report.baseline
    rivals = _ranked(report, [method for method in report.methods if method != base])
    if not rivals:
        return Advice(base, "To compare, run another set-up under another name, with the same results file.")
    best = rivals[0]
    outcome = f"{best} ran at {_compared(report, best, base)}."
    match report.ratio(best).pays:
        case True:
            return Advice(best, f'Use the server "{best}": {outcome}')
        case False:
            return Advice(base, f'Stay with the server "{base}": {outcome}')
    return Advice(base, _cannot_tell(report, best, base))


def _among_methods(report: Speeds, methods: list[str], over: str) -> Advice:
    rivals = _ranked(report, [method for method in methods if report.speculates(method)])
    if len(rivals) == len(methods):
        wanted = "stock" if report.engines[rivals[0]] == "genai" else "plain"
        return Advice(rivals[0], f"Cannot tell whether {rivals[0]} pays: add the method {wanted}, and run again.")
    # Without a draft, our engine has to pay too.
    safe = "stock" if "stock" in methods and not report.ratio(over, "stock").pays else over
    if not rivals:
        return Advice(safe, "Cannot tell whether a draft pays: add a method that speculates, and run again.")
    best = rivals[0]
    speed = _compared(report, best, over)
    match report.ratio(best, over).pays:
        case True:
            close = [method for method in rivals[1:] if not report.ratio(best, method).is_faster]
            ties = (f"These runs cannot tell {best} from {', '.join(close)}.",) if close else ()
            return Advice(best, f"Use the method {best}: {speed}.", ties)
        case False:
            return Advice(safe, f"Use no draft: the best speculation, {best}, ran at {speed}.")
    return Advice(safe, _cannot_tell(report, best, over), ("Until then, use no draft.",))


def _losses(report: Speeds, method: str, over: str) -> Iterator[str]:
    ratios = report.ratios(method, over).dropna().round(2)
    if len(ratios) < 2:
        return
    workload, index = ratios.idxmin()
    worst = f"Its worst was {ratios.min():.2f}x, on number {index + 1} ({workload})."
    prompts = counted(len(ratios), unit(report))
    if losses := (ratios < 1).sum():
        yield f"It was slower than {over} on {losses} of {prompts}. {worst}"
    else:
        yield f"It was never slower than {over}, in {prompts}. {worst}"


def _changes_of_text(report: Speeds, method: str, over: str) -> Iterator[str]:
    """Against the baseline, and against stock, which writes what the pair's own target writes."""
    for other in dict.fromkeys([over, "stock"]):
        if method in (other, "stock") or other not in report.methods:
            continue
        same = report.same_text(method, other)
        if same.empty:
            continue
        prompts = counted(len(same), unit(report))
        if same.all():
            line = f"Its text was the same as that of {other}, in {prompts}."
        else:
            line = f"Its text differed from that of {other} on {(~same).sum()} of {prompts}."
        precision = _other_target(report, method)
        if other == "stock" and precision:
            line += f" It runs the {precision} target, which is a slightly different model."
        yield line


def _with_most_users(report: Speeds, methods: list[str]) -> Iterator[str]:
    most = report.rows["users"].max()
    if most == 1:
        return
    totals = report.by_users().xs(most)["total tokens/s"].reindex(methods).dropna()
    busiest = f"{totals.idxmax()} gave the most tokens a second" if len(totals) else "the runs are unfinished"
    yield f"That is for {report.users} at a time. With {most} users, {busiest}."


def advise(report: Speeds, genai_only: bool = False) -> Advice:
    """Speculation has to pay over the baseline. With `genai_only`, stock is the only plain decoding there is."""
    engines = ["genai"] if genai_only else list(ENGINES)
    methods = [method for method in report.methods if report.engines[method] in engines]
    over = "stock" if genai_only and "stock" in methods else report.baseline
    if methods:
        advice = _among_methods(report, methods, over)
    elif genai_only:
        return Advice(None, "None of GenAI's methods was run. Add stock, static3, dynamic and lookup to the methods.")
    else:
        methods = report.methods
        advice = _among_servers(report)
    method = advice.method
    assert method is not None
    named = [over, method] if over in methods and over != method else [method]
    notes = [f"{name} is {describe(report, name)}." for name in named]
    if report.speculates(method) and method != over:
        notes += _losses(report, method, over)
    notes += _changes_of_text(report, method, over)
    notes += _with_most_users(report, methods)
    return Advice(method, advice.headline, (*advice.notes, *notes), _code(report, method))


def advise_genai_users(report: Speeds, best: Advice) -> Advice | None:
    """A second piece of advice, where the `best` needs draftlab."""
    if report.engines[str(best.method)] != "numpy":
        return None
    advice = advise(report, genai_only=True)
    if advice.method is None:
        return advice
    whole = f"For comparison, {best.method} ran at {_compared(report, str(best.method), advice.method)}."
    return replace(advice, notes=(*advice.notes, whole))


def _repeats(answer: str, earlier: str) -> bool:
    """An answer that was cut off can repeat only the opening of another."""
    words = answer.split()
    opening = earlier.split()[: len(words)]
    return bool(words) and SequenceMatcher(None, words, opening, autojunk=False).ratio() >= ALIKE


def _repeated_answers(report: Speeds) -> Iterator[str]:
    repeated = []
    for _, rows in report.judged.dropna(subset="text").sort_values("turn").groupby(RUN):
        prompt = report.content["prompts"][rows["prompt_index"].iloc[0]]
        earlier = [message["content"] for message in prompt.get("history", ()) if message["role"] == "assistant"]
        for answer in rows["text"]:
            if earlier:
                repeated.append(any(_repeats(answer, other) for other in earlier))
            earlier.append(answer)
    if any(repeated):
        yield (
            f"{sum(repeated)} of {counted(len(repeated), 'later answer')} merely repeated an earlier turn. Repeated "
            "text is easy to guess, which flatters speculation. Read the answers before you rely on these figures."
        )


def _cut_off_answers(report: Speeds) -> Iterator[str]:
    rows = report.judged
    budget = report.content.get("max_new_tokens", np.inf)
    is_cut = (rows["finish_reason"] == "length") | (rows["finish_reason"].isna() & (rows["new_tokens"] >= budget))
    if is_cut.any():
        yield (
            f"{is_cut.sum()} of {counted(len(rows), 'answer')} did not end within {counted(budget, 'token')} and had "
            "to be cut off. Whole answers may gain more or less. To time them, raise --max-new-tokens."
        )


def _server_faults(report: Speeds) -> Iterator[str]:
    for name, rows in report.rows[report.rows["engine"] == "server"].groupby("method", sort=False):
        if any(was_cached(report.content["rows"][index]) for index in rows.index[rows["turn"] == 0]):
            yield f'"{name}" had prompts cached, which flatters it. {CACHING_OFF}'
        at_once = (rows["decode_tokens_per_s"] == 0) & (rows["new_tokens"] > 1)
        if not rows["new_tokens"].any():
            yield f'"{name}" counted no tokens, so it has times but no speeds.'
        elif at_once.any():
            yield f'"{name}" sent {at_once.sum()} of {len(rows)} answers all at once, so their first tokens look late.'
        cold = (rows["turn"] > 0) & (rows["reused_tokens"] == 0)
        if cold.any():
            yield f'"{name}" had nothing cached for {cold.sum()} of its later turns, so they were not warm.'


def warnings(report: Speeds) -> list[str]:
    """What a reader should know before trusting the figures."""
    return [*_cut_off_answers(report), *_repeated_answers(report), *_server_faults(report)]


def _code(report: Speeds, method: str) -> str:
    settings = _settings(report, method)
    if settings is None:
        return ""
    write = _genai_code if report.engines[method] == "genai" else _draftlab_code
    return "\n".join(write(report, method, settings))


def _pair_code(stored: dict[str, Any]) -> str:
    values = {**stored, "stop": tuple(stored.get("stop", ()))}
    given = [f"{f.name}={values[f.name]!r}" for f in fields(Pair) if values.get(f.name, f.default) != f.default]
    return f"Pair({', '.join(given)})"


def _models_code(report: Speeds, method: str) -> tuple[list[str], str]:
    """The names to import from `models`, and an expression for the method's models."""
    pair, folders = report.content["pair"], report.content["folders"]
    if folders:
        names = ["LocalPair", "Pair"]
        draft = f"Path({folders['draft']!r})" if folders.get("draft") else None
        models = f"LocalPair({_pair_code(pair)}, Path({folders['target']!r}), {draft})"
    elif pair["name"] in PAIRS and describe_pair(PAIRS[pair["name"]]) == pair:
        names = ["prepare"]
        models = f"prepare({pair['name']!r})"
    else:
        names = ["Pair", "prepare"]
        models = f"prepare({_pair_code(pair)})"
    if precision := _other_target(report, method):
        models += f".with_target({precision!r})"
    if own_draft := report.content["methods"].get(method, {}).get("draft"):
        names.append("fetch")
        models += f".with_draft(fetch({own_draft!r}, {pair['draft_precision']!r}))"
    return sorted(names), models


def _draftlab_code(report: Speeds, method: str, settings: Settings) -> Iterator[str]:
    names, models = _models_code(report, method)
    if report.content["folders"]:
        yield "from pathlib import Path\n"
    yield f"from {PACKAGE}.models import {', '.join(names)}"
    yield f"from {PACKAGE}.runtimes import NumpyEngine, Settings\n"
    yield f"models = {models}"
    yield f"engine = NumpyEngine(models, {report.content['hardware']['device']!r})"
    arguments = f"method={settings.method!r}"
    if tuned_by := settings.how.tuned_by:
        arguments += f", {tuned_by}={getattr(settings, tuned_by)!r}"
    if report.with_schema:
        yield 'schema = {"type": "object"}  # put yours here'
        arguments += ", schema=schema"
    yield f"settings = Settings({arguments})"
    if report.content["methods"].get(method, {}).get("code"):
        yield f"\n\ndef answer(prompt, method):  # give it your OwnMethod, {method!r}"
        yield "    return engine.generate(prompt, settings, **method.options(engine)).text"
    else:
        yield 'print(engine.generate("Your prompt", settings).text)'


def _folder(report: Speeds, method: str, role: str) -> Path:
    """Where the method's target or draft is, in OpenVINO's format. Nothing is fetched."""
    content = report.content
    stored = content["methods"].get(method, {})
    if role == "draft" and "draft" in stored:
        model, cached_as = stored["draft"], stored["draft_model"]
    elif content["folders"]:
        return Path(content["folders"][role])
    else:
        model, cached_as = content["pair"][role], content["models"].get(role)
    if os.path.isfile(storage.expand(model) / "openvino_model.xml"):
        return storage.expand(model).resolve()
    if cached_as:
        return storage.models_home() / cached_as
    return store.folder_for(model, content["pair"][f"{role}_precision"])


def _path_code(folder: Path) -> str:
    """Without the name of the home folder, since the code may go to a team."""
    if folder.is_relative_to(Path.home()):
        return f"Path.home() / {folder.relative_to(Path.home()).as_posix()!r}"
    return f"Path({folder.as_posix()!r})"


def _config_code(report: Speeds, settings: Settings, target: Path) -> Iterator[str]:
    yield 'config = genai.GenerationConfig(target / "generation_config.json")'
    yield f"config.max_new_tokens = {settings.max_new_tokens}"
    yield "config.do_sample = False  # GenAI's speculation is exact only for greedy decoding"
    if store.read_config(target, "generation_config.json").get("repetition_penalty", 1) != 1:
        yield "config.repetition_penalty = 1.0"
    for name, value in settings.how.config(settings.k, settings.threshold).items():
        yield f"config.{name} = {value!r}"
    markers = report.content["pair"]["stop"]
    tokens = {marker: token_id(target, marker) if target.is_dir() else None for marker in markers}
    if ids := {token for token in tokens.values() if token is not None}:
        yield f"config.stop_token_ids |= {ids!r}"
    if strings := [marker for marker in markers if tokens[marker] is None]:
        yield f"config.stop_strings = set({strings!r})"
    if report.with_schema:
        yield """schema = '{"type": "object"}'  # put yours here"""
        yield "config.structured_output_config = genai.StructuredOutputConfig(json_schema=schema)"


def _prompt_code(pair: dict[str, Any], target: Path) -> Iterator[str]:
    tokenizer = target / "openvino_tokenizer.xml"  # it holds the chat template
    if pair["template"]:
        yield "config.apply_chat_template = False"
        yield f'prompt = [{pair["template"]!r}.replace("{{prompt}}", "Your prompt")]'
    elif tokenizer.is_file() and b"enable_thinking" in tokenizer.read_bytes():
        yield 'prompt = genai.ChatHistory([{"role": "user", "content": "Your prompt"}])'
        yield f'prompt.set_extra_context({{"enable_thinking": {pair["thinking"]!r}}})'
    else:
        yield 'prompt = ["Your prompt"]'


def _genai_code(report: Speeds, method: str, settings: Settings) -> Iterator[str]:
    device = repr(report.content["hardware"]["device"])
    target = _folder(report, method, "target")
    if report.content["batched"]:
        yield "# This code answers one user. The figures are those of GenAI's ContinuousBatchingPipeline."
    yield "from pathlib import Path\n\nimport openvino_genai as genai\n"
    yield f"target = {_path_code(target)}"
    if settings.how.pipeline == "draft":
        yield f"draft = {_path_code(_folder(report, method, 'draft'))}"
        yield f"pipe = genai.LLMPipeline(target, {device}, draft_model=genai.draft_model(draft, {device}))"
    elif settings.how.pipeline == "lookup":
        yield f"pipe = genai.LLMPipeline(target, {device}, prompt_lookup=True)"
    else:
        yield f"pipe = genai.LLMPipeline(target, {device})"
    yield from _config_code(report, settings, target)
    yield from _prompt_code(report.content["pair"], target)
    yield "print(pipe.generate(prompt, config).texts[0])"
