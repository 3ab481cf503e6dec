"""Logit models from a million records, tabulation included"""

import numpy as np
import pandas as pd

import multiway as mw
from benchmarks.harness import Row, timed, timed_in_r

RECORDS = 10**6
LEVELS = (2, 3, 4, 5, 3, 4, 2)

# Every peer is at its fastest when it is handed cells with their counts, so each gets its own
# language's quickest tabulation. On the records themselves they take from seconds to minutes.
R_RECORDS = """
library(nnet); library(ordinal)
d <- as.data.frame(lapply(seq_len(ncol(codes)), function(j) factor(as.integer(codes[, j]))))
names(d) <- c(LETTERS[seq_len(ncol(codes) - 1)], "Y")
model <- reformulate(head(names(d), -1), "Y")
cells <- function() subset(as.data.frame(table(d)), Freq > 0)
"""
R_FITS = {
    "binary": ("R glm", "glm(model, binomial, cells(), Freq)", "-deviance(result) / 2"),
    "baseline": (
        "R nnet",
        "multinom(model, cells(), Freq, trace = FALSE, maxit = 1000, reltol = 1e-10)",
        "-deviance(result) / 2",
    ),
    "cumulative": ("R ordinal", "clm(model, data = cells(), weights = Freq)", "result$logLik"),
}


def records(outcomes, levels=LEVELS, size=RECORDS):
    """Correlated predictors, and a response cut from their effects plus logistic noise."""
    rng = np.random.default_rng(outcomes)
    shared, latent, columns = rng.normal(size=size), rng.logistic(size=size), {}
    for place, count in enumerate(levels):
        cuts = np.linspace(-2, 2, count + 1)[1:-1]
        codes = np.searchsorted(cuts, 0.5 * shared + rng.normal(size=size))
        latent += rng.normal(0, 0.4, count)[codes]
        columns[f"X{place}"] = codes
    columns["Y"] = np.searchsorted(np.linspace(-2, 2, outcomes + 1)[1:-1], latent)
    return pd.DataFrame({v: pd.Categorical(c, ordered=True) for v, c in columns.items()})


def ours(frame, kind):
    fit = mw.logit(mw.tabulate(frame), "Y ~ .", kind=kind)
    fit.estimates()
    return fit.loglik


def statsmodels_on_cells(frame):
    from statsmodels.api import GLM, families

    cells = frame.groupby(list(frame), observed=True).size().unstack(fill_value=0)
    x = pd.get_dummies(cells.index.to_frame(index=False), drop_first=True, dtype=float)
    counts = cells.to_numpy()[:, ::-1]
    fit = GLM(counts, x.assign(constant=1.0).to_numpy(), families.Binomial()).fit()
    assert fit.bse.all()
    return (counts * np.log(np.column_stack([fit.mu, 1 - fit.mu]))).sum()


def statsmodels_on_records(frame):
    from statsmodels.api import Logit

    x = pd.get_dummies(frame.drop(columns="Y"), drop_first=True, dtype=float).assign(constant=1.0)
    return Logit(frame.Y.cat.codes.to_numpy(), x.to_numpy()).fit(disp=False).llf


def rows():
    for kind, outcomes in ("binary", 2), ("baseline", 4), ("cumulative", 4):
        frame = records(outcomes)
        seconds, loglik = timed(lambda frame=frame, kind=kind: ours(frame, kind))
        name, call, answer = R_FITS[kind]
        codes = np.column_stack([frame[column].cat.codes for column in frame])
        peers = {f"{name}, on cells": timed_in_r(call, answer, R_RECORDS, codes=codes)}
        if kind == "binary":
            peers["statsmodels, on cells"] = timed(lambda frame=frame: statsmodels_on_cells(frame))
            peers["statsmodels, on records"] = timed(
                lambda frame=frame: statsmodels_on_records(frame), budget=0, warm_up=False
            )
        workload = f"{kind.title()} logit; a million records of 8 variables"
        for peer, (peer_seconds, value) in peers.items():
            agrees = None if value is None else bool(abs(value / loglik - 1) < 1e-7)
            yield Row(workload, seconds, peer, peer_seconds, 10, agrees)
    wide = records(2, (2, 3) * 15, RECORDS // 10)
    seconds, loglik = timed(lambda: ours(wide, "binary"))
    peer_seconds, value = timed(lambda: statsmodels_on_records(wide), budget=0, warm_up=False)
    workload = "Binary logit; 100,000 records of 31 variables"
    agrees = bool(abs(value / loglik - 1) < 1e-7)
    yield Row(workload, seconds, "statsmodels, on records", peer_seconds, agrees=agrees)
