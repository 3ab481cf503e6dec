"""Random two-way tables with given margins, drawn many at a time."""

import numpy as np
from numpy.typing import ArrayLike

from multiway.arrays import Integers

_NUMPY_POPULATION = 10**9  # NumPy's hypergeometric sampler refuses urns of this size


def random_tables(
    rows: ArrayLike, columns: ArrayLike, size: int, rng: np.random.Generator
) -> Integers:
    """Tables drawn under independence, given their margins.

    `rows` has the shape (..., r) and `columns` (..., c), any leading axes being strata. The
    result has the shape (size, ..., r, c).
    """
    rows, columns = np.asarray(rows, dtype=np.int64), np.asarray(columns, dtype=np.int64)
    rows = np.broadcast_to(rows, (size, *rows.shape))
    return _split_rows(rows, np.broadcast_to(columns, (size, *columns.shape)), rng)


def hypergeometric(
    good: Integers, bad: Integers, taken: Integers, rng: np.random.Generator
) -> Integers:
    """How many good items are among those taken, for urns of any size."""
    if max(good.max(initial=0), bad.max(initial=0)) < _NUMPY_POPULATION:
        return rng.hypergeometric(good, bad, taken)
    # Taking each item independently gives a uniform subset of nearly the right size. The
    # surplus or shortfall is then a far smaller draw of the same kind.
    drawn = np.zeros(taken.shape, dtype=np.int64)
    sign = np.ones_like(drawn)
    while taken.any():
        share = taken / np.maximum(good + bad, 1)
        good_in, bad_in = rng.binomial(good, share), rng.binomial(bad, share)
        drawn += sign * good_in
        surplus = good_in + bad_in > taken
        good = np.where(surplus, good_in, good - good_in)
        bad = np.where(surplus, bad_in, bad - bad_in)
        taken = np.abs(good_in + bad_in - taken)
        sign = np.where(surplus, -sign, sign)
    return drawn


def _split_rows(rows: Integers, columns: Integers, rng: np.random.Generator) -> Integers:
    """Share the columns' totals between two halves of the rows, and so on within each half."""
    count = rows.shape[-1]
    if count == 1:
        return columns[..., None, :].copy()
    halves = _halves(rows)
    upper = _take(columns, halves[..., 0, :].sum(axis=-1), rng)
    tables = _split_rows(halves, np.stack([upper, columns - upper], axis=-2), rng)
    return tables.reshape(*rows.shape[:-1], -1, columns.shape[-1])[..., :count, :]


def _take(urn: Integers, taken: Integers, rng: np.random.Generator) -> Integers:
    """A multivariate hypergeometric draw along the last axis."""
    count = urn.shape[-1]
    if count == 1:
        return taken[..., None]
    halves = _halves(urn)
    totals = halves.sum(axis=-1)
    first = hypergeometric(totals[..., 0], totals[..., 1], taken, rng)
    drawn = _take(halves, np.stack([first, taken - first], axis=-1), rng)
    return drawn.reshape(*urn.shape[:-1], -1)[..., :count]


def _halves(totals: Integers) -> Integers:
    """The last axis cut in two, after padding it with a zero if its length is odd."""
    if totals.shape[-1] % 2:
        totals = np.concatenate([totals, np.zeros_like(totals[..., :1])], axis=-1)
    return totals.reshape(*totals.shape[:-1], 2, -1)
