"""Exact tests of two-way tables"""

import resource

import numpy as np
from scipy import stats

import multiway as mw
from benchmarks.harness import Row, timed, timed_in_r

# Each table with its p-value.
TABLES = {
    "A": (
        "1088 126 342 516 594 578 528 378 272 160 68 40 22 4 2 / 5 1 2 2 5 4 4 3 2 1 0 1 0 0 1",
        0.262392,
    ),
    "D": ("6 9 2 6 1 / 4 6 3 3 0 / 5 4 3 5 3 / 3 1 4 3 4 / 4 2 5 10 4", 0.238810),
    "E": (
        "3 5 0 3 0 0 / 4 1 2 0 2 1 / 1 3 1 1 0 1 / 0 1 3 1 2 5 / 3 2 1 1 1 5 / 0 0 1 2 2 2",
        0.042046,
    ),
    "B": ("49 54 56 38 45 / 45 48 44 47 51 / 33 36 40 50 64", 0.071129),
    "C": ("17 20 7 13 / 11 12 15 9 / 11 6 15 14 / 7 13 12 18", 0.041931),
}

# The fastest of R, fexact and fisher-rxc, each with its workspace raised, on two shared cores.
BASELINES = {"A": 1.7, "D": 19.0, "E": 2.2}


def as_table(counts):
    return mw.Table(counts, {f"V{axis}": range(size) for axis, size in enumerate(counts.shape)})


def in_r(counts, timeout):
    return timed_in_r(
        "fisher.test(x, workspace = 2e8)", "result$p.value", x=counts, timeout=timeout
    )


def rows():
    for name, (text, p) in TABLES.items():
        counts = np.array([row.split() for row in text.split("/")], dtype=float)
        seconds, test = timed(lambda counts=counts: mw.fisher_exact(as_table(counts)))
        agrees = test.p_method == "exact" and abs(test.p_value - p) < 1e-6
        workload = (
            f"Fisher, table {name}: {'×'.join(map(str, counts.shape))}, n = {counts.sum():,.0f}"
        )
        peak = f"process peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB"
        if name not in BASELINES:
            note = f"no peer finishes; {peak}"
            yield Row(workload, seconds, "best peer on D", BASELINES["D"], 1, agrees, True, note)
            continue
        peer = "best of R, fexact, fisher-rxc"
        yield Row(workload, seconds, peer, BASELINES[name], 3, agrees, True, peak)
        if name != "D":
            theirs, answer = in_r(counts, timeout=20)
            agrees = None if answer is None else abs(answer - test.p_value) < 1e-6
            yield Row("The same", seconds, "R fisher.test", theirs, 3, agrees)
    counts = np.array([[70.0, 230.0], [105.0, 215.0]])
    for ours, peer in (mw.barnard, stats.barnard_exact), (mw.boschloo, stats.boschloo_exact):
        seconds, test = timed(lambda ours=ours: ours(as_table(counts)))
        theirs, answer = timed(lambda peer=peer: peer(counts.T, n=128), warm_up=False)
        agrees = bool(np.isclose(test.p_value, answer.pvalue, rtol=1e-4))
        yield Row(f"{ours.__name__.title()}, n = 620", seconds, "SciPy", theirs, None, agrees)
