"""The notebooks' pictures. Each function returns a figure, or HTML, for the cell to display."""

from .charts import break_even_map, distributions, draft_lengths, pass_costs, token_times, workloads
from .diagrams import cache_reads, caches, eagle_head, one_pass, the_idea, tree
from .lessons import confidence_trace, pass_curve, scoreboard, speedup_curve
from .recorded import recorded_race, recorded_trace
from .style import COLOURS, canvas
from .tables import bars, lines, panels
from .tokens import race_html, sources_html, trace_html

__all__ = [
    "COLOURS",
    "bars",
    "break_even_map",
    "cache_reads",
    "caches",
    "canvas",
    "confidence_trace",
    "distributions",
    "draft_lengths",
    "eagle_head",
    "lines",
    "one_pass",
    "panels",
    "pass_costs",
    "pass_curve",
    "race_html",
    "recorded_race",
    "recorded_trace",
    "scoreboard",
    "sources_html",
    "speedup_curve",
    "the_idea",
    "token_times",
    "trace_html",
    "tree",
    "workloads",
]
