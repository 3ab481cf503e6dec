"""The explorer: from a click to the new mosaic"""

import contextlib
import io
import statistics

import numpy as np

import multiway as mw
from benchmarks.browser import chromium, has_browser
from benchmarks.harness import Row, has_r, timed_in_r
from benchmarks.speed.displays import _SETUP, _table

# The clock stops after the browser has painted the frame that holds the new figure.
_CLICK = """(edge) => new Promise((done) => {
  const start = performance.now();
  new MutationObserver((_, observer) => {
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => done((performance.now() - start) / 1000)));
  }).observe(document.querySelector("#g2"), { childList: true });
  edge.dispatchEvent(new MouseEvent("click"));
})"""
_PEER = """
fit <- MASS::loglm(~ {formula}, x, fitted = TRUE)
png("mosaic.png", 900, 700); mosaic(fit, shade = TRUE); dev.off()
fit
"""


def _row(browser, shape, per_cell, clicks):
    """Each click adds an edge, so no model comes twice; simulations run on between the clicks."""
    table = _table(shape, per_cell)
    with contextlib.redirect_stdout(io.StringIO()):
        explorer = mw.explore(table, browser=False, wait=False)
    with explorer, browser.new_page(viewport={"width": 1440, "height": 900}) as page:
        page.goto(explorer.url)
        page.wait_for_selector("#suggestions button")
        times = []
        for edge in range(clicks):
            page.wait_for_timeout(700)
            times.append(page.locator("#graph .edge").nth(edge).evaluate(_CLICK))
        model, g2 = page.input_value("#model"), float(page.inner_text("#g2").replace(",", ""))
    formula = model.strip("[]").replace("][", " + ").replace(",", "*")
    peer_seconds = peer_g2 = None
    if has_r("MASS", "vcd"):
        call = _PEER.format(formula=formula)
        peer_seconds, peer_g2 = timed_in_r(call, "result$lrt", _SETUP, x=table.counts)
    return Row(
        f"Click to painted mosaic, {table.size:,} cells; {len(shape)} variables, {per_cell} a cell",
        statistics.median(times),
        "loglm and vcd",
        peer_seconds,
        target=10,
        agrees=None if peer_g2 is None else bool(np.isclose(g2, peer_g2, rtol=1e-4)),
        note=f"median of {clicks} clicks; the slowest took {1000 * max(times):.0f} ms",
    )


def rows():
    if has_browser():
        with chromium() as browser:
            for case in [((4,) * 5, 20, 7), ((10, 10, 10), 5, 3), ((2,) * 10, 2, 11)]:
                yield _row(browser, *case)
