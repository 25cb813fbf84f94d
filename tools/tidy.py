"""What a committed notebook may hold. Tidying removes what belongs to one session; it never rewrites a result."""

import hashlib
import json
import re
from pathlib import Path

import nbformat
from nbformat import NotebookNode

ROOT = Path(__file__).resolve().parents[1]
NOTEBOOKS = ROOT / "notebooks"
WIDGET = "application/vnd.jupyter.widget-view+json"
LOCAL_PATH = re.compile(r"(?<![\w.:/-])/(home|root|Users|tmp|work|var|opt|mnt|usr)/|\b[A-Z]:\\\\[A-Za-z]")
MAX_BYTES = 1_000_000


def code_digest(notebook: NotebookNode) -> str:
    """Of the code that the outputs came from. The set-up cell is left out, because stamping changes it."""
    cells = [c.source for c in notebook.cells if c.cell_type == "code" and "setup" not in c.metadata.get("tags", ())]
    return hashlib.sha256(json.dumps(cells).encode()).hexdigest()[:16]


def tidy(notebook: NotebookNode) -> None:
    """Drop live widgets and progress bars, and join streamed text."""
    for cell in notebook.cells:
        cell.metadata.pop("execution", None)
        if cell.cell_type != "code":
            continue
        kept: list[NotebookNode] = []
        for output in cell.outputs:
            if WIDGET in output.get("data", {}):
                continue
            if output.output_type == "stream" and output.name == "stderr":
                output.text = re.sub(r"\r[^\n]*\n?|\x1b\[A", "", output.text)  # a bar redraws its line
                if not output.text.strip():
                    continue
            if output.output_type == "stream" and kept and kept[-1].get("name") == output.name:
                kept[-1].text += output.text
            else:
                kept.append(output)
        cell.outputs = kept
    notebook.metadata = nbformat.from_dict(
        {
            "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
            "language_info": {"name": "python"},
            "draftlab": {"code": code_digest(notebook)},
        }
    )


def problems(path: Path) -> list[str]:
    notebook = nbformat.read(path, 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    outputs = [output for cell in cells for output in cell.outputs]
    text = json.dumps([{**output, "data": {**output.get("data", {}), "image/png": ""}} for output in outputs])
    run = notebook.metadata.get("draftlab", {})
    checks = {
        "stale execution counts": [cell.execution_count for cell in cells] != list(range(1, len(cells) + 1)),
        "code changed since it was run": run.get("code") != code_digest(notebook),
        "not a full-size run on smollm2": run.get("pair") != "smollm2" or run.get("quick"),
        "error output": any(output.output_type == "error" for output in outputs) or "Warning:" in text,
        "a local path": LOCAL_PATH.search(text.replace("\\n", " ")),
        "widget state": "widgets" in notebook.metadata or WIDGET in text,
        "over 1 MB": path.stat().st_size > MAX_BYTES,
    }
    return [problem for problem, found in checks.items() if found]
