"""Association models and square tables, against gnm"""

from functools import partial

import numpy as np

import multiway as mw
from benchmarks.harness import Row, peak_bytes, timed, timed_in_r

FRAME = """
library(gnm)
d <- expand.grid(lapply(dim(counts), function(size) factor(seq_len(size))))
names(d) <- LETTERS[seq_along(d)]
d$n <- as.vector(counts)
if (nlevels(d$A) == nlevels(d$B)) d$pair <- Symm(d$A, d$B)
set.seed(1)
"""


def sample(logs, per_cell, rng):
    """A table with these interactions and random main effects."""
    for axis, size in enumerate(logs.shape):
        logs = logs + rng.normal(0, 0.3, size).reshape(-1, *[1] * (logs.ndim - axis - 1))
    shares = np.exp(logs) / np.exp(logs).sum()
    counts = rng.multinomial(round(per_cell * logs.size), shares.ravel()).reshape(logs.shape)
    return mw.Table(counts, dict(zip("ABC", map(range, logs.shape), strict=False)))


def scored(size, per_cell, rng, strengths=(0.4, 0.2)):
    rows, columns = rng.normal(size=(2, size, 2))
    return sample(rows * strengths @ columns.T, per_cell, rng)


def layered(per_cell, rng):
    return sample(rng.normal(0, 0.5, (10, 10, 1)) * rng.uniform(0.5, 1.5, 20), per_cell, rng)


def symmetric(size, per_cell, rng):
    half = rng.normal(0, 0.3, (size, size))
    return sample(half + half.T, per_cell, rng)


def g2_and_df(table, model):
    fit = mw.fit(table, model)
    return fit.g2, fit.df


def rows():
    rng = np.random.default_rng(1)
    rc = ". + RC(A, B, dim=2)", "n ~ B + instances(Mult(A, B), 2), eliminate = A"
    unidiff = "[A,C][B,C] + Unidiff(A, B, by=C)", "n ~ B:C + Mult(Exp(C), A:B), eliminate = A:C"
    square = "quasi-symmetry", "n ~ A, eliminate = pair"
    for name, table, (model, formula), target in [
        ("RC(2) on 30×30", scored(30, 50, rng), rc, 10),
        ("RC(2) on 30×30, 5 records a cell", scored(30, 5, rng), rc, None),
        ("UNIDIFF on 10×10×20", layered(50, rng), unidiff, 10),
        ("UNIDIFF on 10×10×20, 5 records a cell", layered(5, rng), unidiff, None),
        ("Quasi-symmetry on 50×50", symmetric(50, 50, rng), square, 2),
        ("Quasi-symmetry on 50×50, 1 record a cell", symmetric(50, 1, rng), square, None),
    ]:
        seconds, (g2, _) = timed(partial(g2_and_df, table, model))
        call = f"gnm({formula}, family = poisson, data = d, verbose = FALSE)"
        peer, peer_g2 = timed_in_r(call, "deviance(result)", FRAME, 30, counts=table.counts)
        agrees = g2 <= peer_g2 + 1e-6 if peer_g2 else None
        yield Row(name, seconds, "gnm, one start", peer, target, agrees)
    for per_cell in (20, 0.05):
        call = partial(g2_and_df, symmetric(300, per_cell, rng), "quasi-symmetry")
        note = f"peak memory {peak_bytes(call) / 1e6:.0f} MB; target under 1 GB"
        name = f"Quasi-symmetry on 300×300, {per_cell} records a cell"
        yield Row(name, timed(call, warm_up=False)[0], note=note)
