"""Fisher's p-value of an r×c table: by listing, through the network, or refused as too large."""

import math

import numpy as np
from scipy.special import gammaln

from multiway.arrays import Floats, Integers
from multiway.solvers.divergence import divergence
from multiway.solvers.exact.budget import Budget
from multiway.solvers.exact.halves import MOST_LISTED
from multiway.solvers.exact.noncentral import TIES
from multiway.solvers.exact.surprise import (
    cell_surprise,
    hypergeometric_surprise,
    independent_means,
)
from multiway.solvers.exact.two_way_listing import listed_tail

_UNDERFLOW = 746.0


def fisher_tail(counts: Floats, margin: float, budget: Budget) -> float:
    """The chance of a table whose log probability lies at least `margin` below that of `counts`.

    No row or column may be empty.
    """
    if log_tail_bound(counts) < -_UNDERFLOW:
        return 0.0
    if (listed := listed_tail(counts, cell_surprise, -margin, MOST_LISTED)) is not None:
        return listed
    counts = counts if len(counts) <= counts.shape[1] else counts.T
    rows, columns = (counts.sum(axis).astype(np.int64) for axis in (1, 0))
    log_arcs = _log_arcs(rows, columns, divergence(counts, independent_means(counts)))
    budget.check("arcs", math.exp(min(log_arcs - 1, 700)))

    from multiway.solvers.exact.fisher_network import network_tail

    return network_tail(rows, columns, float(hypergeometric_surprise(counts)) + margin, budget)


def log_tail_bound(counts: Floats) -> float:
    """The log of a bound on that chance: the probability of `counts` times the number of tables."""
    rows, columns = (np.sort(counts.sum(axis)) for axis in (1, 0))
    ways = min(_log_shares(columns[:-1], len(rows)), _log_shares(rows[:-1], len(columns)))
    return ways - float(hypergeometric_surprise(counts)) + TIES


def _log_shares(totals: Integers | Floats, parts: int) -> float:
    """The log of the number of ways to share each of the totals among some parts."""
    return float((gammaln(totals + parts) - gammaln(totals + 1) - gammaln(parts)).sum())


def _log_arcs(rows: Integers, columns: Integers, g2: float) -> float:
    """A low forecast for the network's middle layer.

    Its arcs are the tables of three columns (those before it, its own, and those after) that are
    likelier than the data, whatever the order of their rows. There are about as many as fill an
    ellipsoid of squared radius G², unless that is more than all of them (Good's approximation).
    """
    rising, n, size = np.sort(columns), int(rows.sum()), len(rows)
    middle = rising[(len(rising) - 1) // 2]
    after = max((n - middle) // 2, rising[-1])
    three, dimension = np.array([n - middle - after, middle, after]), 2 * (size - 1)
    log_variances = 2 * np.log(rows).sum() + (size - 1) * np.log(three.clip(1)).sum()
    log_variances -= (3 * size - 1) * math.log(n)
    log_ball = dimension / 2 * math.log(math.pi * max(g2, 1e-9)) - gammaln(dimension / 2 + 1)
    every = _log_shares(rows, 3) + _log_shares(three, size) - _log_shares(np.array([n]), 3 * size)
    return float(min(log_ball + log_variances / 2, every) - gammaln(size + 1))
