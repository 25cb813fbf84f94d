"""The notebooks' pictures. Each function returns a figure, or HTML, for the cell to display."""

from .charts import distributions, sweep, token_times, workloads
from .decoder import decoder_trace, priced_round, two_caches
from .diagrams import eagle_head, one_pass, the_idea, tree
from .lessons import confidence_trace, pass_curve, scoreboard, speedup_curve
from .recorded import recorded_race, recorded_trace
from .style import COLOURS, canvas
from .tables import bars, lines, panels, speed_bars
from .tokens import race_html, trace_html

__all__ = [
    "COLOURS",
    "bars",
    "canvas",
    "confidence_trace",
    "decoder_trace",
    "distributions",
    "eagle_head",
    "lines",
    "one_pass",
    "panels",
    "pass_curve",
    "priced_round",
    "race_html",
    "recorded_race",
    "recorded_trace",
    "scoreboard",
    "speed_bars",
    "speedup_curve",
    "sweep",
    "the_idea",
    "token_times",
    "trace_html",
    "tree",
    "two_caches",
    "workloads",
]
