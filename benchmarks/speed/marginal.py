"""Marginal models"""

import numpy as np
import pandas as pd
from scipy.special import ndtri

import multiway as mw
from benchmarks.harness import Row, has_r, peak_bytes, timed, timed_in_r
from benchmarks.inputs import as_table, cut_normals
from multiway import constraints

# Stated baselines, in seconds: these peers exist only as source.
_CMM_HOMOGENEITY, _HMMM_GLOBAL, _CMM_8_ITEMS, _CMM_7_ITEMS = 6.1, 3.5, 10.5, 1.5

_CMM = """
library(cmm); d <- length(dim(x))
margins <- MarginalMatrix(1:d, as.list(1:d), dim(x))
equal <- kronecker({contrasts}, cbind(0, diag(dim(x)[1] - 1)))
"""
_CMM_FIT = """
MarginalModelFit(as.vector(aperm(x)), list(equal, "log", margins), ShowSummary = FALSE,
                 ShowProgress = FALSE)
"""
_HMMM = """
library(hmmm); k <- dim(x); q <- prod(k - 1)
equal <- cbind(matrix(0, q - 1, sum(k - 1)), diff(diag(q)))
model <- hmmm.model(marg.list(c("g-m", "m-g", "g-g"), mflag = "m"), lev = k, E = equal)
"""


def _equal_levels(variables, levels, n):
    return cut_normals(variables, n, ndtri(np.arange(1, levels) / levels))


def _fit(table, constraint):
    fit = mw.fit_marginal(table, constraint)
    return fit, fit.g2, fit.df


def _against(row, g2, call, answer, setup, counts):
    """Time the row's peer if it is installed and finishes; otherwise keep the stated baseline."""
    if has_r(row.peer):
        attempt = f"tryCatch({call}, error = function(e) NULL)"
        checked = f"if (is.null(result)) NA else {answer}"
        seconds, theirs = timed_in_r(attempt, checked, setup, timeout=10, x=counts)
        if isinstance(theirs, float):
            row.peer_seconds, row.quoted = seconds, False
            row.agrees = row.agrees and g2 <= theirs * (1 + 1e-5)
    return row


def _against_cmm(row, g2, contrasts, counts):
    setup = _CMM.format(contrasts=contrasts)
    return _against(row, g2, _CMM_FIT, "result$LogLikelihoodRatio", setup, counts)


def _homogeneity(variables, n):
    table = as_table(_equal_levels(variables, 5, n))
    constraint = constraints.homogeneity(*table.variables)
    seconds, (fit, g2, df) = timed(lambda: _fit(table, constraint), warm_up=variables < 8)
    margins = np.array([fit.fitted.margin(name).counts for name in table.variables])
    agrees = df == 4 * (variables - 1) and bool(np.ptp(margins, axis=0).max() < 1e-8 * n)
    workload = f"Marginal homogeneity, 5^{variables}, n = {n:,}"
    if variables == 6:
        row = Row(workload, seconds, "cmm", _CMM_HOMOGENEITY, 50, agrees, quoted=True)
        return _against_cmm(row, g2, "diff(diag(d))", table.counts)
    peak = peak_bytes(lambda: _fit(table, constraint))
    return Row(workload, seconds, agrees=agrees and peak < 1e9, note=f"{peak / 1e6:.0f} MB")


def _global_odds_ratio(n):
    table = as_table(_equal_levels(2, 20, n))
    constraint = constraints.odds_ratios("V1", "V2", kind="global")
    seconds, (fit, g2, df) = timed(lambda: _fit(table, constraint))
    low = fit.fitted.counts.cumsum(axis=0).cumsum(axis=1)
    both, rows, columns = low[:-1, :-1], low[:-1, -1:], low[-1:, :-1]
    ratios = np.log(both * (n - rows - columns + both) / ((rows - both) * (columns - both)))
    agrees = df == 360 and bool(np.ptp(ratios) < 1e-8)
    workload = f"Uniform global odds ratio, 20×20, n = {n:,}"
    row = Row(workload, seconds, "hmmm", _HMMM_GLOBAL, 20, agrees, quoted=True)
    return _against(
        row, g2, "hmmm.mlfit(as.vector(x), model)", "c(result$Gsq)", _HMMM, table.counts
    )


def _paired_items(items, n, stated, target):
    rng = np.random.default_rng(1)
    answers = (rng.normal(size=(n, 2 * items)) + rng.normal(size=(n, 1)) > 0).astype(np.int8)
    table = mw.tabulate(pd.DataFrame(answers).add_prefix("x"))
    pairs = [(f"x{i}", f"x{i + items}") for i in range(items)]
    seconds, test = timed(lambda: mw.simultaneous_homogeneity(table, pairs))
    workload = f"Likelihood-ratio test, {items} paired items, n = {n:,}"
    row = Row(workload, seconds, "cmm, on 7 items", stated, target, quoted=True, note=test.p_method)
    if items > 8:
        return row
    full = mw.fit_marginal(table, [constraints.homogeneity(*pair) for pair in pairs])
    row.peer, row.agrees = "cmm", bool(abs(full.g2 - test.statistic) < 1e-6)
    return _against_cmm(row, test.statistic, "cbind(diag(d / 2), -diag(d / 2))", table.counts)


def rows():
    for n in (500, 5**6, 10**6):
        yield _homogeneity(6, n)
    for n in (2_000, 10**6):
        yield _homogeneity(8, n)
    for n in (400, 2_000, 100_000):
        yield _global_odds_ratio(n)
    for n in (100, 1_000):
        yield _paired_items(8, n, _CMM_8_ITEMS, 100)
    yield _paired_items(100, 10_000, _CMM_7_ITEMS, 1)
