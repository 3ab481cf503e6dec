"""The shaded mosaic"""

import tempfile
from pathlib import Path

import numpy as np

import multiway as mw
from benchmarks.harness import Row, has_r, timed, timed_in_r

_SETUP = """
library(vcd)
dimnames(x) <- setNames(lapply(dim(x), seq_len), LETTERS[seq_along(dim(x))])
x <- as.table(x)
"""
_VCD = """
png("mosaic.png", {width}, {height}, res = 200); mosaic(x, shade = TRUE); dev.off()
"""


def _table(shape, per_cell):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(3, per_cell / 3, shape))
    return mw.Table(counts, {chr(65 + i): range(1, size + 1) for i, size in enumerate(shape)})


def _row(shape, per_cell, path):
    """Both sides fit mutual independence and write a PNG with the same number of pixels."""
    table = _table(shape, per_cell)
    seconds, _ = timed(lambda: mw.mosaic(table).save(path))
    in_svg, _ = timed(lambda: mw.mosaic(table, shading="bonferroni").svg(), budget=0.3)
    plot = mw.mosaic(table)
    peer_seconds = g2 = None
    if has_r("vcd"):
        call = _VCD.format(width=int(200 * plot.size[0]), height=int(200 * plot.size[1]))
        answer = "loglin(x, as.list(seq_along(dim(x))), print = FALSE)$lrt"
        peer_seconds, g2 = timed_in_r(call, answer, _SETUP, x=table.counts)
    return Row(
        f"Mosaic of {table.size:,} tiles to PNG; {len(shape)} variables, {per_cell} a cell",
        seconds,
        "vcd",
        peer_seconds,
        target=5,
        agrees=None if g2 is None else bool(np.isclose(plot.to_dict()["g2"], g2)),
        note=f"to SVG with Bonferroni shading: {1000 * in_svg:.0f} ms",
    )


def rows():
    with tempfile.TemporaryDirectory() as folder:
        for shape, per_cell in [((4,) * 5, 20), ((2,) * 10, 2), ((8, 16, 8), 5)]:
            yield _row(shape, per_cell, Path(folder, "mosaic.png"))
