"""The site in Chromium, at a phone's width."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from support.small_site import small_project

pytestmark = pytest.mark.surroundings
QUIET = ["--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update"]
build = pytest.importorskip("tools.site", reason="needs requirements-site.txt", exc_type=ModuleNotFoundError).build


def test_reading_and_searching_in_both_themes(tmp_path):
    site = tmp_path / "site"
    build(small_project(tmp_path / "project"), site)
    chromium = os.environ.get("DRAFTLAB_CHROMIUM") or shutil.which("chromium")
    assert chromium, "Install Chromium, or set DRAFTLAB_CHROMIUM"
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(viewport={"width": 375, "height": 700})
        for theme, paper in {"light": "rgb(255, 255, 255)", "dark": "rgb(19, 20, 22)"}.items():
            page.emulate_media(color_scheme=theme)
            page.goto((site / "notebooks" / "01_first.html").as_uri())
            expect(page.locator("body")).to_have_css("background-color", paper)
            assert page.evaluate("document.documentElement.scrollWidth") <= 375

            accepted = page.locator(".cell_output mark").first
            expect(accepted).to_have_css("color", "rgb(17, 17, 17)")
            expect(accepted.locator("..")).to_have_css("background-color", "rgb(191, 231, 220)")
            above, below = (part.bounding_box() for part in page.locator("mfrac > *").all())
            assert above["y"] + above["height"] <= below["y"]

            answer = page.get_by_text("That is all.")
            expect(answer).to_be_hidden()
            page.get_by_text("Show an answer").click()
            expect(answer).to_be_visible()

        page.goto((site / "search.html").as_uri() + "?q=honeydew")
        expect(page.locator("ul.search a")).to_have_text(["Ants"])
