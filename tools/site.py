"""Build the web site from the stored notebooks and the docs, without running a cell: python -m tools.site [FOLDER]"""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from sphinx.cmd.build import build_main

ROOT = Path(__file__).resolve().parents[1]
CONFIG = Path(__file__).with_name("site_config")


def build(root: Path, folder: Path) -> None:
    """Every warning, such as a broken link, is an error, and then nothing is written to `folder`."""
    try:
        with TemporaryDirectory() as scratch:
            pages = Path(scratch, "pages")
            options = ["--quiet", "--fail-on-warning", "--conf-dir", CONFIG, "--doctree-dir", Path(scratch, "trees")]
            if build_main([str(word) for word in (*options, root, pages)]):
                raise SystemExit("error: The site was not written. Mend what is listed above.")
            shutil.copy(pages / "README.html", pages / "index.html")
            shutil.copytree(pages, folder, dirs_exist_ok=True)
    except OSError as error:
        raise SystemExit(f"error: The site cannot be written to {folder}: {error}. Name another folder.") from None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "build" / "site", help="default: build/site")
    destination = parser.parse_args().folder
    build(ROOT, destination)
    print("Open", destination / "index.html")
