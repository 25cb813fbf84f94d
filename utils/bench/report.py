"""From benchmark rows to tables and a recommendation. Every ratio compares runs of one prompt in one repeat."""

import csv
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .. import storage
from ..errors import DraftlabError
from ..timing import geometric_mean

WORTH_IT = 1.05  # a smaller gain is not worth a second model


def reference_for(row: Mapping[Any, Any]) -> str | None:
    """The method that decodes the same model without speculation."""
    return {"genai": "stock", "numpy": "plain"}.get(row["engine"])


def _interval(ratios: pd.Series) -> str:
    """95%, by resampling prompts: it says how much the mean owes to the choice of prompts."""
    if len(ratios) < 3:
        return "-"
    means = np.random.default_rng(0).choice(np.log(ratios.to_numpy()), (4000, len(ratios))).mean(axis=1)
    low, high = np.exp(np.quantile(means, [0.025, 0.975]))
    return f"{low:.2f} to {high:.2f}"


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    is_formula = isinstance(cell, str) and (cell.lstrip().startswith(tuple("=+-@")) or cell.startswith(("\t", "\r")))
    return "'" + cell if is_formula else cell


class Report:
    def __init__(self, content: Mapping[str, Any]) -> None:
        self.content = content
        self.rows = pd.DataFrame(content["rows"])
        if self.rows.empty:
            raise DraftlabError("These results have no rows yet. Run the benchmark again to resume it.")
        self.methods: list[str] = list(self.rows["method"].unique())
        self.baseline = next((name for name in ("stock", "plain") if name in self.methods), self.methods[0])

    @classmethod
    def load(cls, path: str | Path) -> "Report":
        return cls(storage.load(Path(path), "results"))

    def ratios(self, method: str, over: str | None = None, measure: str = "decode") -> pd.Series:
        """For each prompt, the median speed ratio. `measure` is "decode", "prefill" or "end to end"."""
        rows = self.rows
        speed = {
            "decode": rows["decode_tokens_per_s"],
            "prefill": 1 / rows["ttft_s"],
            "end to end": rows["token_ids"].map(len) / rows["total_s"],
        }[measure]
        table = rows.assign(speed=speed.where(speed > 0)).pivot(
            index=["workload", "prompt_index", "repeat"], columns="method", values="speed"
        )
        over = over or self.baseline
        if missing := [name for name in (method, over) if name not in self.methods]:
            raise DraftlabError(f"These results have no method {missing[0]!r}; they have {', '.join(self.methods)}.")
        ratio = (table[method] / table[over]).dropna()
        return ratio.groupby(["workload", "prompt_index"]).median().sort_index(level="prompt_index")

    def speedup(self, method: str, over: str | None = None) -> float:
        return geometric_mean(self.ratios(method, over))

    def summary(self, over: str | None = None) -> pd.DataFrame:
        lines = {}
        for method, rows in self.rows.groupby("method", sort=False):
            ratios = self.ratios(str(method), over)
            judged = rows["text_matched"].dropna()
            is_reference = method == reference_for(rows.iloc[0].to_dict())
            lines[method] = {
                "tokens/s": geometric_mean(rows["decode_tokens_per_s"][rows["decode_tokens_per_s"] > 0]),
                "decode": geometric_mean(ratios),
                "95% interval": _interval(ratios),
                "worst prompt": ratios.min(),
                "prefill": geometric_mean(self.ratios(str(method), over, "prefill")),
                "end to end": geometric_mean(self.ratios(str(method), over, "end to end")),
                "peak GB": rows["peak_memory_gb"].max(),
                "same text": "-" if is_reference or judged.empty else f"{judged.astype(bool).sum()} of {len(judged)}",
            }
        return pd.DataFrame.from_dict(lines, orient="index").round(2)

    def by_workload(self, over: str | None = None) -> pd.DataFrame:
        """Decode speed ratios: a row for each workload, a column for each method."""
        columns = {m: self.ratios(m, over).groupby("workload", sort=False).agg(geometric_mean) for m in self.methods}
        return pd.DataFrame(columns).round(2)

    def best_method(self) -> str:
        """The fastest of the project's methods. A speculative one has to beat plain decoding clearly."""
        ours = self.rows[self.rows["engine"] != "peer"]["method"].unique()
        scores = {m: np.nan_to_num(self.speedup(m)) / (1 if m in ("stock", "plain") else WORTH_IT) for m in ours}
        return str(max(scores, key=lambda method: scores[method]))

    def recommendation(self) -> str:
        """The verdict as a comment, then code to paste."""
        best, package = self.best_method(), __name__.split(".")[0]
        on_numpy = self.rows[self.rows["method"] == best]["engine"].iloc[0] == "numpy"
        method = {"stock": "plain"}.get(best, "static" if best.startswith("k") else best)
        verdict = "Use no draft" if method == "plain" else f"Use the method {best}"
        engine, precision = "NumpyEngine" if on_numpy else "GenAIEngine", self.content["precision"]
        lines = [f"# {verdict}: {self.speedup(best):.2f}x the decode speed of {self.baseline} on these prompts."]
        models = f"prepare({self.content['pair']['name']!r})"
        if on_numpy and precision != "ordinary":
            models += f".with_target({precision!r})"
            lines.append(
                f"# The target is in the {precision} format, so its text can differ from the ordinary target's."
            )
        settings = f"method={method!r}" + (f", k={best[1:]}" if best.startswith("k") else "")
        return "\n".join(
            [
                *lines,
                f"from {package}.models import prepare",
                f"from {package}.runtimes import {engine}, Settings",
                "",
                f"engine = {engine}({models}, {self.content['hardware']['device']!r})",
                f'print(engine.generate("Your prompt", Settings({settings})).text)',
            ]
        )

    def to_csv(self, path: str | Path) -> None:
        prompts = [self.content["prompts"][index]["text"] for index in self.rows["prompt_index"]]
        table = self.rows.drop(columns="token_ids").assign(prompt=prompts).map(_as_text)
        storage.write_whole(
            Path(path), "\ufeff" + table.to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        )

    def __str__(self) -> str:
        parts = [f"Speed relative to {self.baseline} (geometric means; above 1 is faster)", self.summary().to_string()]
        parts += ["", "Decode speed by workload", self.by_workload().to_string()]
        if {"stock", "plain", "auto"} <= set(self.methods):
            parts.append(
                f"\nauto over stock {self.speedup('auto', 'stock'):.2f}x: "
                f"{self.speedup('plain', 'stock'):.2f}x from the engine and the {self.content['precision']} target, "
                f"{self.speedup('auto', 'plain'):.2f}x from speculation."
            )
        return "\n".join(parts)
