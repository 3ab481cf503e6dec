"""Fisher's p-value of an r×c table: by listing, through the network, or refused as too large."""

import math

import numpy as np
from scipy.special import gammaln

from multiway.arrays import Floats, Integers
from multiway.solvers.divergence import divergence
from multiway.solvers.exact.budget import Budget
from multiway.solvers.exact.halves import MOST_LISTED, Options, listed_mass
from multiway.solvers.exact.noncentral import TIES
from multiway.solvers.exact.surprise import (
    cell_surprise,
    hypergeometric_surprise,
    independent_means,
    table_surprise,
)

_UNDERFLOW = 746.0


def fisher_tail(counts: Floats, margin: float, budget: Budget) -> float:
    """The chance of a table whose log probability lies at least `margin` below that of `counts`.

    No row or column may be empty.
    """
    counts = counts if len(counts) <= counts.shape[1] else counts.T
    rows, columns = (counts.sum(axis).astype(np.int64) for axis in (1, 0))
    threshold = float(hypergeometric_surprise(counts)) + margin
    if log_tail_bound(counts) < -_UNDERFLOW:
        return 0.0
    means = independent_means(counts)
    if listing := _columns_as_options(rows, columns, means):
        poisson = float(table_surprise(counts, means)) + margin
        mass = listed_mass(*listing, poisson)
        if mass is not None:
            return min(mass * math.exp(poisson - threshold), 1.0)
    log_arcs = _log_arcs(rows, columns, divergence(counts, means))
    budget.check("arcs", math.exp(min(log_arcs - 1, 700)))

    from multiway.solvers.exact.fisher_network import network_tail

    return network_tail(rows, columns, threshold, budget)


def log_tail_bound(counts: Floats) -> float:
    """The log of a bound on that chance: the probability of `counts` times the number of tables."""
    rows, columns = (np.sort(counts.sum(axis)) for axis in (1, 0))
    ways = min(_log_shares(columns[:-1], len(rows)), _log_shares(rows[:-1], len(columns)))
    return ways - float(hypergeometric_surprise(counts)) + TIES


def _columns_as_options(
    rows: Integers, columns: Integers, means: Floats
) -> tuple[list[Options], int] | None:
    """Each column's fillings, and the key of the row totals: a digit for all rows but the last."""
    order = rows.argsort()
    rows, means = rows[order], means[order]
    bases = (np.minimum.outer(rows[:-1], columns).sum(axis=1) + 1).tolist()
    if math.prod(bases) > MOST_LISTED:
        return None
    digits, parts, size = np.cumprod([1, *bases[:-1]]), [], 1
    for total, expected in zip(columns, means.T, strict=True):
        upper = np.indices(np.minimum(rows[:-1], total) + 1).reshape(len(bases), -1)
        last = total - upper.sum(axis=0)
        cells = np.vstack([upper, last])[:, (last >= 0) & (last <= rows[-1])]
        if (size := size * cells.shape[1]) > MOST_LISTED**2:
            return None
        costs = cell_surprise(cells.astype(float), expected[:, None]).sum(axis=0)
        parts.append(Options(digits @ cells[:-1], costs))
    return parts, int(digits @ rows[:-1])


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
