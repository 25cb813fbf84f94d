"""Which method to use, judged end to end, and the code that uses it."""

from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd

from ..models import PAIRS, Pair
from .interval import in_words, interval
from .methods import look_up
from .results import describe_pair
from .speeds import CACHING_OFF, Speeds

WORTH_IT = 1.05  # a smaller gain is not worth a second model
MARGIN = 0.05  # how far past that an interval may reach, and still settle the matter
MOST_REPEATS = 30
PLAIN = ("stock", "plain")
MEASURE = "end to end"


def _pays(logs: pd.Series, more_repeats: int = 0) -> bool | None:
    """None if these runs cannot tell."""
    if (limits := interval(logs, more_repeats)) is None:
        return None
    if logs.groupby(level="prompt_index").mean().mean() >= np.log(WORTH_IT):
        return True if limits[0] > WORTH_IT - MARGIN else None
    return False if limits[1] < WORTH_IT + MARGIN else None


def _what_would_tell(logs: pd.Series) -> str:
    if logs.index.get_level_values("repeat").nunique() < 2:
        return "run 2 more repeats"
    for more in range(1, MOST_REPEATS + 1):
        if _pays(logs, more) is not None:
            return f"run {more} more repeat{'s' * (more > 1)}"
    return f"{MOST_REPEATS} more repeats would not settle it, so add prompts like your own"


def judge(report: Speeds) -> tuple[str, list[str]]:
    """The method to use, and why. A speculative one has to beat the faster plain decoding clearly."""
    ours = report.rows[report.rows["engine"].isin(["genai", "numpy"])]["method"].unique()
    ranked = sorted(
        ours if len(ours) else report.methods, key=lambda m: -np.nan_to_num(report.speedup(m, None, MEASURE))
    )

    def compare(method: str, over: str) -> str:
        limits = interval(report.log_ratios(method, over, MEASURE))
        how_sure = f"95% interval {in_words(limits)}" if limits else "one run"
        return f"{report.speedup(method, over, MEASURE):.2f}x the speed of {over}, end to end ({how_sure})"

    def is_close(method: str, best: str) -> bool:
        limits = interval(report.log_ratios(best, method, MEASURE))
        return limits is None or limits[0] <= 1

    if not len(ours):
        base, others = report.baseline, [method for method in ranked if method != report.baseline]
        if not others:
            return base, ["To compare, run another set-up under another name, with the same results file."]
        best, logs = others[0], report.log_ratios(others[0], base, MEASURE)
        if logs.empty:
            return base, [f"Cannot tell: there is no prompt for which both {base} and {best} counted tokens."]
        rest = [f"{other} ran at {compare(other, base)}." for other in others[1:]]
        match _pays(logs):
            case True:
                return best, [f'Use the server "{best}": {best} ran at {compare(best, base)}.', *rest]
            case False:
                return base, [f'Stay with the server "{base}": {best} ran at {compare(best, base)}.', *rest]
        return base, [f"Cannot tell yet: {_what_would_tell(logs)}. {best} ran at {compare(best, base)}.", *rest]
    plain, guessing = [m for m in ranked if m in PLAIN], [m for m in ranked if m not in PLAIN]
    if not plain:
        return guessing[0], [f"Cannot tell whether {guessing[0]} pays: add the method stock or plain, and run again."]
    safe = "stock" if "stock" in plain and is_close("stock", plain[0]) else plain[0]
    if not guessing:
        return safe, ["Use no draft, or add a method that speculates: none was run."]
    best, logs = guessing[0], report.log_ratios(guessing[0], plain[0], MEASURE)
    match _pays(logs):
        case True:
            close = [method for method in guessing[1:] if is_close(method, best)]
            ties = [f"End to end, these runs cannot tell it from {', '.join(close)}."] if close else []
            return best, [f"Use the method {best}: {compare(best, plain[0])}.", *ties]
        case False:
            return safe, [f"Use no draft: the best speculation, {best}, ran at {compare(best, plain[0])}."]
    return safe, [
        f"Cannot tell yet: {_what_would_tell(logs)}. {best} ran at {compare(best, plain[0])}.",
        "Until then, use no draft.",
    ]


def _pair_code(stored: dict[str, Any]) -> str:
    values = {**stored, "stop": tuple(stored.get("stop", ()))}
    given = [f"{f.name}={values[f.name]!r}" for f in fields(Pair) if values.get(f.name, f.default) != f.default]
    return f"Pair({', '.join(given)})"


def _busiest(report: Speeds) -> str:
    totals = report.by_users().xs(report.rows["users"].max())["total tokens/s"].dropna()
    return (
        f"{totals.idxmax()} gave the most tokens a second in these runs" if len(totals) else "the runs are unfinished"
    )


def caveats(report: Speeds) -> list[str]:
    """What the runs that `judge` leaves aside say."""
    lines = []
    if (users := report.rows["users"]).max() > 1:
        lines.append(f"That is for {users.min()} at a time. With {users.max()} users, {_busiest(report)}.")
    if warm := report.warm():
        lines.append(f"That is for first turns. For later turns, on a warm cache: {judge(warm)[1][0]}")
    return lines


def remarks(report: Speeds) -> list[str]:
    """What a reader should know before trusting servers' figures."""
    rows = report.rows[report.rows["engine"] == "server"]
    lines = [f'"{name}" had prompts cached, which flatters it. {CACHING_OFF}' for name in report.cached_servers()]
    for name, own in rows.groupby("method", sort=False):
        if not own["new_tokens"].any():
            lines.append(f'"{name}" counted no tokens, so it has times but no speeds.')
        elif at_once := ((own["decode_tokens_per_s"] == 0) & (own["new_tokens"] > 1)).sum():
            lines.append(f'"{name}" sent {at_once} of {len(own)} answers all at once, so they have no decode speed.')
        if cold := own[own["turn"] > 0].get("reused_tokens", pd.Series()).eq(0).sum():
            lines.append(f'"{name}" had nothing cached for {cold} of its later turns, so they were not warm.')
        judged = own.get("text_matched", pd.Series()).dropna().astype(bool)
        if name != report.baseline and len(judged):
            lines.append(f'"{name}" gave the text of "{report.baseline}" in {judged.sum()} of {len(judged)} answers.')
    return lines


def recommend(report: Speeds) -> str:
    best, reasons = judge(report)
    content, package = report.content, __name__.split(".")[0]
    comments = [f"# {reason}" for reason in reasons + caveats(report)]
    own = content["methods"].get(best, {})
    if not (found := look_up(own.get("like", best))):  # another program, which we have no code for
        return "\n".join(comments)
    kind, settings = report.rows.loc[report.rows["method"] == best, "engine"].iloc[0], found[1]
    pair, folders = content["pair"], content["folders"]
    if folders:
        imports, draft = ["LocalPair", "Pair"], f"Path({folders['draft']!r})" if folders.get("draft") else None
        models = f"LocalPair({_pair_code(pair)}, Path({folders['target']!r}), {draft})"
    elif "target" not in pair or (pair["name"] in PAIRS and describe_pair(PAIRS[pair["name"]]) == pair):
        imports, models = ["prepare"], f"prepare({pair['name']!r})"
    else:
        imports, models = ["Pair", "prepare"], f"prepare({_pair_code(pair)})"
    if kind == "numpy" and content["precision"] != "ordinary":
        models += f".with_target({content['precision']!r})"
        comments.append(
            f"# The target is in the {content['precision']} format, so its text can differ from the ordinary target's."
        )
    if "draft" in own:
        imports.append("fetch")
        models += f".with_draft(fetch({own['draft']!r}, {pair['draft_precision']!r}))"
    engine = "NumpyEngine" if kind == "numpy" else "GenAIEngine"
    chosen = f"Settings(method={settings.method!r}" + (f", k={settings.k})" if settings.method == "static" else ")")
    if any("schema" in prompt for prompt in content["prompts"]):
        chosen = chosen[:-1] + ', schema={"type": "object"})'
        comments.append("# These figures are for answers to a schema. Put yours in the settings below.")
    if own.get("code"):
        use = [
            "",
            "",
            f"def answer(prompt, method):  # give it your OwnMethod, {best!r}",
            f"    return engine.generate(prompt, {chosen}, **method.options(engine)).text",
        ]
    else:
        use = [f'print(engine.generate("Your prompt", {chosen}).text)']
    return "\n".join(
        [
            *comments,
            *(["from pathlib import Path", ""] if folders else []),
            f"from {package}.models import {', '.join(sorted(imports))}",
            f"from {package}.runtimes import {engine}, Settings",
            "",
            f"models = {models}",
            f"engine = {engine}(models, {content['hardware']['device']!r})",
            *use,
        ]
    )
