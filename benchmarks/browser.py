"""The Chromium on the PATH, for the explorer's tests, timings and screenshot."""

import shutil
from contextlib import contextmanager
from importlib.util import find_spec

# Without these Chromium calls its makers' servers at every start.
_OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def has_browser():
    return bool(shutil.which("chromium") and find_spec("playwright"))


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=_OFFLINE
        )
        try:
            yield browser
        finally:
            browser.close()
