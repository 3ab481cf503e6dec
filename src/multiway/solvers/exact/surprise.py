"""Negative log probabilities that keep their digits for counts in the billions."""

import math
from typing import TypeVar

import numpy as np
from scipy.special import gammaln, xlogy

from multiway.arrays import Floats
from multiway.solvers.divergence import divergence_terms

Value = TypeVar("Value", float, Floats)

_SMALL = np.arange(128.0)

REMAINDERS = gammaln(_SMALL + 1) - xlogy(_SMALL, _SMALL) + _SMALL
"""log(n!) − n log n + n for small n."""


def stirling_remainder(count: Value) -> Value:
    """log(n!) − n log n + n for large n. Scalars serve too, so that numba can compile it."""
    return 0.5 * np.log(2 * math.pi * count) + (1 - 1 / (30 * count * count)) / (12 * count)


def _remainders(counts: Floats) -> Floats:
    small = len(REMAINDERS)
    remainders = REMAINDERS[np.minimum(counts, small - 1).astype(np.intp)]
    if counts.max(initial=0) < small:
        return remainders
    return np.where(counts < small, remainders, stirling_remainder(np.maximum(counts, 1.0)))


def cell_surprise(counts: Floats, means: Floats) -> Floats:
    """Minus the log probabilities of Poisson counts."""
    return divergence_terms(counts, means, 0) / 2 + _remainders(counts)


def table_surprise(tables: Floats, means: Floats) -> Floats:
    """Minus the log probability of tables (..., r, c) of independent Poisson counts."""
    return cell_surprise(tables, means).sum(axis=(-2, -1))


def independent_means(tables: Floats) -> Floats:
    """The expected counts under independence."""
    rows, columns = tables.sum(axis=-1, keepdims=True), tables.sum(axis=-2, keepdims=True)
    return rows * columns / rows.sum(axis=-2, keepdims=True)


def hypergeometric_surprise(tables: Floats) -> Floats:
    """Minus the log probability of tables (..., r, c) given their margins."""
    rows, columns = tables.sum(axis=-1), tables.sum(axis=-2)
    margins = _remainders(rows).sum(axis=-1) + _remainders(columns).sum(axis=-1)
    return table_surprise(tables, independent_means(tables)) - margins + _remainders(rows.sum(-1))
