"""Hierarchical fits"""

import math
import subprocess
import sys
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path

import numpy as np

import multiway as mw
from benchmarks.harness import Row, has_r, peak_bytes, timed, timed_in_r
from benchmarks.inputs import as_table, cut_normals, two_way_sample

TITANIC_MODEL = "[Class,Gender,Age][Class,Survived][Gender,Age,Survived]"
UPPER_FIFTH = [0.8416]


def g2_and_df(table, model):
    fit = mw.fit(table, model)
    return fit.g2, fit.df


def beside_loglin(name, counts, target=None):
    table = as_table(counts)
    seconds, (g2, _) = timed(lambda: g2_and_df(table, "two-way"))
    copies = peak_bytes(lambda: g2_and_df(table, "two-way")) / table.counts.nbytes
    peer_seconds, peer_g2 = timed_in_r(
        "loglin(x, combn(length(dim(x)), 2, simplify=FALSE), "
        "eps=1e-8*sum(x), iter=5000, print=FALSE)",
        "result$lrt",
        x=counts,
    )
    agrees = peer_g2 and math.isclose(g2, peer_g2, rel_tol=1e-6)
    note = f"{copies:.1f} copies of the table"
    workload = f"All two-way terms, {name}"
    return Row(workload, seconds, "R `loglin`", peer_seconds, target, agrees, note=note)


def two_way_fits():
    rows = []
    for size, axes in (5, 8), (3, 13), (2, 20), (10, 7):
        rows.append(beside_loglin(f"{size}^{axes}", two_way_sample((size,) * axes), 20))
        yield rows[-1]
    if all(row.peer_seconds for row in rows):
        ours, theirs = np.exp(
            np.log([(row.seconds, row.peer_seconds) for row in rows]).mean(axis=0)
        )
        yield Row("Geometric mean of those four", ours, "R `loglin`", theirs, 50)
    yield beside_loglin("2×9×3×14×5×2×7×4", two_way_sample((2, 9, 3, 14, 5, 2, 7, 4)))
    yield beside_loglin("3^9, strong association", two_way_sample((3,) * 9, 1.0, 50))
    yield beside_loglin("4^8, 98% zeros", two_way_sample((4,) * 8, 0.2, 0.02))


def with_standard_errors(size, axes):
    counts = two_way_sample((size,) * axes)
    table = as_table(counts)
    seconds, _ = timed(lambda: mw.fit(table, "two-way").coefficients)
    workload = f"The same with all standard errors, {size}^{axes}"
    if not find_spec("glum"):
        return Row(workload, seconds)
    from glum import GeneralizedLinearRegressor
    from scipy import sparse

    codes = np.indices(counts.shape).reshape(axes, -1)
    mains = [[column == level for level in range(1, size)] for column in codes]
    pairs = [a & b for one, other in combinations(mains, 2) for a in one for b in other]
    design = np.transpose([column for main in mains for column in main] + pairs).astype(float)

    def peer(matrix):
        model = GeneralizedLinearRegressor(family="poisson", alpha=0, gradient_tol=1e-8)
        model.fit(matrix, counts.ravel())
        return model.std_errors(matrix, counts.ravel(), dispersion=1, robust=False)

    runs = [timed(lambda x=x: peer(x)) for x in (design, sparse.csc_matrix(design))]
    peer_seconds, peer_errors = min(runs, key=lambda run: run[0])
    errors = mw.fit(table, "two-way").estimates("reference").se
    inflation = math.sqrt(counts.size / (counts.size - len(errors)))  # glum's small-sample factor
    agrees = bool(np.allclose(errors * inflation, peer_errors, rtol=1e-3))
    return Row(workload, seconds, "glum", peer_seconds, 25, agrees)


def small_table():
    table = mw.datasets.titanic()
    seconds, (g2, _) = timed(lambda: g2_and_df(table, TITANIC_MODEL))
    peer_seconds, peer_g2 = timed_in_r(
        "loglm(~ Class*Sex*Age + Class*Survived + Sex*Age*Survived, Titanic)",
        "result$lrt",
        "library(MASS)",
    )
    agrees = peer_g2 and math.isclose(g2, peer_g2, rel_tol=1e-4)
    return Row("One model on the Titanic table", seconds, "`MASS::loglm`", peer_seconds, 2, agrees)


def facial_sets():
    installed = has_r("eMLEloglin")
    for axes, n, order, baseline in (12, 300, 2, 15.8), (12, 300, 3, 60), (16, 1000, 2, None):
        counts = cut_normals(axes, n, UPPER_FIFTH)
        table = as_table(counts)
        seconds, _ = timed(lambda t=table, k=order: g2_and_df(t, f".^{k}"))
        workload = f"Facial set and fit, 2^{axes}, n = {n}, all {order}-way terms"
        if baseline is None:
            yield Row(workload, seconds)
            continue
        measured = None
        if installed:
            setup = "library(eMLEloglin); d <- as.data.frame.table(x, responseName='freq')"
            call = f"facial_set(freq ~ .^{order}, d)"
            measured, _ = timed_in_r(call, setup=setup, timeout=60, x=counts)
        yield Row(workload, seconds, "eMLEloglin", measured or baseline, 100, quoted=not measured)


def start_up():
    def process(*command):
        return timed(lambda: subprocess.run(command, check=True, capture_output=True), 3)[0]

    command = Path(sys.executable).with_name("multiway")
    seconds = process(command, "fit", mw.datasets.path("titanic"), TITANIC_MODEL)
    peer_seconds = process(sys.executable, "-c", "import statsmodels.api")
    workload = "`multiway fit` on the Titanic file, whole process"
    return Row(workload, seconds, "`import statsmodels.api`", peer_seconds, 2)


def rows():
    yield from two_way_fits()
    yield with_standard_errors(4, 7)
    yield with_standard_errors(2, 16)
    yield small_table()
    yield from facial_sets()
    yield start_up()
