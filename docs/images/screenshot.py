"""Take the explorer's screenshot: `python -m docs.images.screenshot`."""

from pathlib import Path

from playwright.sync_api import expect

import multiway as mw
from benchmarks.browser import chromium

expect.set_options(timeout=120_000)

with mw.explore(browser=False, wait=False) as explorer, chromium() as browser:
    page = browser.new_page(viewport={"width": 1440, "height": 880})
    page.goto(explorer.url)
    page.get_by_role("button", name="Titanic").click()
    for edge in "Gender × Survived", "Class × Gender", "Class × Age", "Class × Survived":
        page.get_by_label(f"Edge {edge}").locator("circle").click()
        expect(page.get_by_label(f"Edge {edge}")).to_be_checked()
    page.get_by_label("Levels of Class").click()
    expect(page.locator(".waiting:visible, .stale")).to_have_count(0)
    page.screenshot(path=Path(__file__).with_name("explorer.png"))
