"""The benchmark: prompts, an interleaved runner, and the report."""

from .choose import resolve_precision
from .client import benchmark_servers
from .conversation import Prompt
from .methods import OwnMethod
from .prompt_files import long_prompts, read_prompts, standard_prompts, structured_prompts
from .quality import measure_quality
from .report import Report
from .runner import benchmark

__all__ = [
    "OwnMethod",
    "Prompt",
    "Report",
    "benchmark",
    "benchmark_servers",
    "long_prompts",
    "measure_quality",
    "read_prompts",
    "resolve_precision",
    "standard_prompts",
    "structured_prompts",
]
