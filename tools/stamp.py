"""Write the project's address and "Open in Colab" badges into the notebooks and README: python -m tools.stamp"""

import argparse
import re
import subprocess
from pathlib import Path

import nbformat

from utils.errors import DraftlabError

from .tidy import ROOT

COLAB = "https://colab.research.google.com"
BADGE = r"\[!\[Open in Colab\]\([^)]*\)\]\([^)]*\)"


def _git(root: Path, *words: str) -> str:
    return subprocess.run(["git", *words], cwd=root, capture_output=True, text=True, check=False).stdout.strip()


def stamp(root: Path, remote: str = "origin") -> str:
    """Safe to repeat. Returns the address, which never includes credentials."""
    url = _git(root, "remote", "get-url", remote)
    if not url:
        raise DraftlabError(f"There is no remote {remote!r}. Add one with: git remote add {remote} URL")
    if not (found := re.search(r"(?:^|[/@])github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$", url)):
        raise DraftlabError(f"The remote {remote!r} is not on GitHub, and Colab opens notebooks only from there.")
    address, branch = f"https://github.com/{found[1]}.git", _git(root, "branch", "--show-current") or "main"
    readme = re.sub(f" {BADGE}", "", (root / "README.md").read_text("utf-8"))
    for path in sorted((root / "notebooks").glob("*.ipynb")):
        link = f"{COLAB}/github/{found[1]}/blob/{branch}/notebooks/{path.name}"
        badge = f"[![Open in Colab]({COLAB}/assets/colab-badge.svg)]({link})"
        notebook = nbformat.read(path, 4)
        title, _, rest = re.sub(f"\n\n{BADGE}", "", notebook.cells[0].source).partition("\n")
        notebook.cells[0].source = f"{title}\n\n{badge}\n{rest}"
        for cell in notebook.cells:
            if "setup" in cell.metadata.get("tags", ()):
                cell.source = re.sub(r'(?m)^PROJECT_URL = ".*?"', f'PROJECT_URL = "{address}"', cell.source)
        nbformat.write(notebook, path)
        readme = readme.replace(f"](notebooks/{path.name}) |", f"](notebooks/{path.name}) {badge} |")
    (root / "README.md").write_text(readme, encoding="utf-8", newline="\n")
    return address


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("remote", nargs="?", default="origin")
    try:
        print("Stamped", stamp(ROOT, parser.parse_args().remote))
    except DraftlabError as error:
        raise SystemExit(f"error: {error}") from None
