"""JupyterLab in Chromium. Set DRAFTLAB_SCREENSHOTS to a folder to keep pictures of both themes."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import nbformat
import psutil
import pytest
from playwright.sync_api import expect, sync_playwright
from support.shell import ROOT

pytestmark = pytest.mark.surroundings
QUIET = ["--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update"]


def code(number):
    path = next((ROOT / "notebooks").glob(f"{number}_*.ipynb"))
    return [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


@pytest.fixture
def lab(tmp_path, tiny):
    """Serves notebook 05, then notebook 10's playground, with the remembered choices kept apart from the user's."""
    shutil.copytree(ROOT / "utils", tmp_path / "utils")
    shutil.copy(ROOT / "requirements.txt", tmp_path)
    (tmp_path / "notebooks").mkdir()
    setup, dropdowns, *rest = code("05")
    playground = (
        "from utils.playground import playground\nfrom utils.runtimes import NumpyEngine\n"
        "engine, question, budget = NumpyEngine(models), 'Hello', 12\n"
    ) + next(cell for cell in code("10") if cell.startswith("playground("))
    trace = (
        "from utils.runtimes import Settings\n"
        "trace = engine.generate('Hi', Settings(method='static', max_new_tokens=6)).trace\n"
        "figures.trace_html(trace, lambda token: '<script>$x$')"
    )
    cells = [setup, dropdowns, "print('Chosen:', pair.value.name)", *rest, playground, trace]
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells], metadata=metadata)
    nbformat.write(notebook, tmp_path / "notebooks" / "test.ipynb")

    settings = tmp_path / "settings" / "@jupyterlab"
    for name, values in {
        "notebook-extension/tracker": {"windowingMode": "none"},
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    }.items():
        (settings / name).parent.mkdir(parents=True)
        (settings / f"{name}.jupyterlab-settings").write_text(json.dumps(values))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    env = os.environ | {"DRAFTLAB_HOME": str(tmp_path / "home"), "DRAFTLAB_MODELS": str(tiny.target.parent)}
    env |= {
        "DRAFTLAB_PAIR": "gpt2",
        "JUPYTERLAB_SETTINGS_DIR": str(settings.parent),
        "JUPYTERLAB_WORKSPACES_DIR": str(tmp_path),
    }
    env |= {"JUPYTER_RUNTIME_DIR": str(tmp_path / "runtime"), "PATH": f"{Path(sys.executable).parent}:{env['PATH']}"}
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", "--IdentityProvider.token=test"]
    options += ["--expose-app-in-browser", "--LabApp.extension_manager=readonly"]
    server = psutil.Popen(
        [sys.executable, "-m", "jupyterlab", *options], cwd=tmp_path, env=env, stdin=subprocess.DEVNULL
    )
    try:
        for _ in range(600):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/lab/tree/notebooks/test.ipynb?token=test"
    finally:
        for process in [*server.children(recursive=True), server]:
            process.kill()


def test_dropdown_slider_and_playground(lab, tmp_path):
    chromium = os.environ.get("DRAFTLAB_CHROMIUM") or shutil.which("chromium")
    assert chromium, "Install Chromium, or set DRAFTLAB_CHROMIUM"
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET).new_page(
            viewport={"width": 1300, "height": 950}
        )
        page.set_default_timeout(120_000)
        page.goto(lab)
        expect(page.get_by_text("| Idle")).to_be_visible()

        def command(name, **args):
            page.evaluate("([name, args]) => { window.jupyterapp.commands.execute(name, args) }", [name, args])

        def select(index):
            page.locator(".jp-Notebook .jp-Cell").nth(index).locator(".jp-InputPrompt").click()

        select(2)
        command("notebook:run-all-above")
        menu = page.locator(".widget-dropdown", has_text="Pair").locator("select")
        menu.select_option(menu.locator("option", has_text="tiny").get_attribute("value"))
        choices = tmp_path / "home" / "choices.json"
        for _ in range(300):
            if choices.exists():
                break
            page.wait_for_timeout(200)
        assert json.loads(choices.read_text())["choices"] == {"pair": "tiny"}
        select(2)
        command("notebook:run-all-below")
        expect(page.locator(".jp-OutputArea").get_by_text("Chosen: tiny")).to_be_attached()
        trace = page.locator(".jp-RenderedHTML .mathjax_ignore").last
        expect(trace).to_contain_text("<script>$x$")

        picture = page.locator("img.widget-image")
        still = picture.get_attribute("src")
        page.locator(".noUi-handle").press("ArrowRight")
        expect(page.locator(".widget-readout")).to_have_text("0.60")
        expect(picture).not_to_have_attribute("src", still)

        page.locator(".widget-textarea textarea").fill("Count from 1 to 9")
        page.get_by_role("button", name="Race").click()
        expect(page.locator(".widget-label", has_text="Finished.")).to_be_visible()
        expect(page.locator(".widget-html-content")).to_contain_text("auto: 12 tokens")
        assert page.locator("[data-mime-type='application/vnd.jupyter.error']").count() == 0
        assert trace.locator("mjx-container").count() == 0

        if folder := os.environ.get("DRAFTLAB_SCREENSHOTS"):
            for theme in ("Light", "Dark"):
                command("apputils:change-theme", theme=f"JupyterLab {theme}")
                page.wait_for_timeout(4000)
                for name, part in (("dropdowns", menu), ("slider", picture), ("playground", trace)):
                    part.scroll_into_view_if_needed()
                    page.screenshot(path=Path(folder, f"{name}-{theme.lower()}.png"))
