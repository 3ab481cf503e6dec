"""Smoothing a sparse table towards equal cells or towards a model, by an amount the data choose."""

from typing import Any

import numpy as np

from multiway.arrays import Floats
from multiway.errors import InputError, check_choice
from multiway.models.bayes.checks import check_sample
from multiway.models.fitting import fit
from multiway.solvers.bayes.dirichlet import log_rising
from multiway.tables.table import Table
from multiway.text import number

_NODES = 200
_NEGLIGIBLE = 25  # in log weight


def smooth(table: Table, model: Any = None, *, method: str = "fienberg-holland") -> Table:
    """Counts with the same total, mixed with those of a model so that chance zeros fill.

    The result is an estimate of the expected counts: do not test it as if it were data.

    Args:
        model: what to shrink towards, in any spelling; by default equal cells.
        method: "fienberg-holland" estimates the prior's weight that has the least squared
            error; "good" averages over it, with Good's log-Cauchy hyperprior.
    """
    check_sample(table)
    check_choice("method", method, ("fienberg-holland", "good"))
    counts, zeros = table.counts, table.structural_zeros
    if model is None:
        target = np.ones(table.shape) if zeros is None else 1.0 - zeros
    else:
        fitted = fit(table.complete(), model).fitted
        if fitted.variables != table.variables:
            raise InputError("the model to smooth towards must name every variable")
        target = fitted.counts
    shares = target / target.sum()
    weight = (_good if method == "good" else _fienberg_holland)(counts, shares)
    towards = "equal cells" if model is None else model
    note = f"smoothed by {method}: a share of {number(weight)} goes to {towards}"
    return table.with_counts((1 - weight) * counts + weight * table.n * shares, *table.notes, note)


def _fienberg_holland(counts: Floats, shares: Floats) -> float:
    """K / (n + K), with K = (n² - Σx²) / Σ(x - nλ)²."""
    n = counts.sum()
    spread, distance = n**2 - (counts**2).sum(), ((counts - n * shares) ** 2).sum()
    return float(spread / (n * distance + spread)) if spread > 0 else 0.0


def _good(counts: Floats, shares: Floats) -> float:
    """The posterior mean of K / (n + K), where log(K / cells) is Cauchy with scale π."""
    n, seen = counts.sum(), counts > 0
    # Cells with one count and shares within 0.1% are pooled at their mean share, good to 1e-7.
    keys = counts[seen] + 1j * np.log(shares[seen]).round(3)
    kinds, kind, repeats = np.unique(keys, return_inverse=True, return_counts=True)
    means = np.bincount(kind, shares[seen]) / repeats
    low, high = -np.pi / 2, np.pi / 2
    for _ in range(3):  # the angle is uniform a priori; each round narrows to where the mass is
        edges = np.linspace(low, high, _NODES + 1)
        logs = np.clip(np.pi * np.tan((edges[1:] + edges[:-1]) / 2), -200, 200)
        totals = np.count_nonzero(shares) * np.exp(logs)
        evidence = np.array([log_rising(k * means, kinds.real) @ repeats for k in totals])
        evidence -= log_rising(totals, n)
        evidence -= evidence.max()
        held = np.flatnonzero(evidence > -_NEGLIGIBLE)
        low, high = edges[max(held[0] - 1, 0)], edges[min(held[-1] + 2, _NODES)]
    return float(np.average(totals / (n + totals), weights=np.exp(evidence)))
