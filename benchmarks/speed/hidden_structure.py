"""Latent classes, capture-recapture, Rasch, p1 and cell bounds."""

import time
from importlib.util import find_spec

import numpy as np
import pandas as pd
from scipy.optimize import LinearConstraint, milp
from scipy.special import expit

import multiway as mw
from benchmarks.harness import Row, has_r, peak_bytes, timed, timed_in_r


def binary_table(counts):
    return mw.Table(counts, {f"L{axis}": [0, 1] for axis in range(counts.ndim)})


def latent_class_row(items, levels, size, classes, target=None):
    rng = np.random.default_rng(1)
    chances = rng.dirichlet(np.full(levels, 1.5), (classes, items)).cumsum(axis=2)
    member = rng.choice(classes, size, p=rng.dirichlet(np.full(classes, 8)))
    values = (rng.random((size, items, 1)) > chances[member]).sum(axis=2)
    frame = pd.DataFrame(values).add_prefix("q")
    seconds, fit = timed(lambda: mw.latent_class(mw.tabulate(frame), classes, starts=1))
    workload = f"Latent classes: {items} items of {levels} levels, n = {size:,}, {classes} classes"
    row = Row(f"{workload}, one start", seconds, "stepmix", target=target, note="with tabulation")
    if find_spec("stepmix"):
        from stepmix import StepMix

        kind = "binary" if levels == 2 else "categorical"
        peer = StepMix(classes, measurement=kind, random_state=0, progress_bar=0)
        row.peer_seconds, _ = timed(lambda: peer.fit(values), warm_up=False)
        row.agrees = fit.loglik >= peer.score(values) * size - 1e-3
    return row


def recapture_row(size, target=None):
    rng = np.random.default_rng(2)
    caught = rng.random((size, 5)) < expit(
        rng.normal(size=(size, 1)) * 0.5 - np.linspace(0.5, 2.5, 5)
    )
    counts = np.bincount(caught @ 2 ** np.arange(5), minlength=32) * (np.arange(32) > 0)
    table = binary_table(counts.reshape((2,) * 5))
    seconds, (ranking, _) = timed(lambda: (found := mw.recapture(table), found.interval))
    fits = (ranking[place] for place in range(0, 6893, 200))
    sizes = ranking.columns["n_hat"][::200]
    agrees = np.allclose([fit.n_hat for fit in fits], sizes, equal_nan=True)
    workload = f"All 6,893 recapture models of five lists, {(counts[1:] == 0).sum()} cells empty"
    row = Row(
        workload, seconds, agrees=agrees, note="with the interval; checked against single fits"
    )
    if target:
        row.peer, row.peer_seconds, row.quoted, row.target = "Rcapture", 42, True, target
        if has_r("Rcapture"):
            histories = caught[caught.any(axis=1)]
            row.peer_seconds, _ = timed_in_r("Rcapture::closedpMS.t(x)", x=histories)
            row.quoted = False
    return row


def rasch_row(items, size, target=None):
    rng = np.random.default_rng(3)
    values = 1 * (
        rng.random((size, items)) < expit(rng.normal(size=(size, 1)) - rng.normal(size=items))
    )
    frame = pd.DataFrame(values).add_prefix("q")
    seconds, found = timed(lambda: mw.rasch(mw.tabulate(frame)).difficulties)
    workload = f"Rasch: {items} items, n = {size:,}, with standard errors"
    row = Row(workload, seconds, target=target, note="with tabulation")
    if target and has_r("eRm"):
        row.peer = "eRm"
        row.peer_seconds, easiness = timed_in_r(
            "RM(x)", "unname(result$betapar)", "library(eRm)", x=values
        )
        row.agrees = np.allclose(-found.estimate, easiness, atol=1e-3)
    return row


def bounds_row(mean, sampled, target=None):
    rng = np.random.default_rng(4)
    counts = rng.poisson(mean * rng.gamma(2, 0.5, (6, 6, 6)))
    table = mw.Table(counts, {name: range(6) for name in "ABC"})
    seconds, found = timed(lambda: mw.bounds(table, "two-way"))
    cells = np.eye(216).reshape(216, 6, 6, 6)
    matrix = np.hstack([cells.sum(axis).reshape(216, -1) for axis in (1, 2, 3)]).T
    margins = LinearConstraint(matrix, *[matrix @ counts.ravel()] * 2)
    start = time.perf_counter()
    theirs = [
        [
            sign * milp(sign * cell, integrality=1, constraints=margins).fun
            for cell in np.eye(216)[::sampled]
        ]
        for sign in (1, -1)
    ]
    peer_seconds = (time.perf_counter() - start) * sampled
    ours = [side.counts.ravel()[::sampled] for side in (found.lower, found.upper)]
    workload = f"Bounds of 6×6×6 under all two-way margins, n = {counts.sum():,}"
    note = "" if sampled == 1 else f"peer timed on one cell in {sampled}"
    agrees = found.sharp and np.allclose(ours, theirs)
    return Row(workload, seconds, "loop of scipy milp", peer_seconds, target, agrees, note=note)


def p1_row(nodes):
    rng = np.random.default_rng(5)
    sending, receiving = rng.normal(0, 0.7, (2, nodes))
    ties = rng.random((nodes, nodes)) < expit(sending[:, None] + receiving - 5.5)
    pairs = np.argwhere(ties | ties.T & (rng.random(ties.shape) < 0.3)).tolist()
    seconds, _ = timed(lambda: mw.p1(pairs).effects, warm_up=False)
    memory = peak_bytes(lambda: mw.p1(pairs).to_dict())
    note = f"{memory / 1e6:,.0f} MB at most with the test of fit; target 1,000 MB"
    return Row(f"p1: {nodes:,} nodes, with standard errors", seconds, note=note)


def rows():
    yield latent_class_row(20, 2, 100_000, 5, target=10)
    yield latent_class_row(12, 4, 20_000, 4)
    yield recapture_row(20_000, target=20)
    yield recapture_row(300, target=20)
    yield rasch_row(50, 2_000, target=10)
    yield rasch_row(200, 10_000)
    yield bounds_row(5, 1, target=10)
    yield bounds_row(0.4, 6)
    yield p1_row(1_000)
