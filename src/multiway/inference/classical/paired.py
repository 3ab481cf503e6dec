"""Tests for the same subjects classified twice or more on one scale."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, chdtri

from multiway.arrays import Floats, Integers
from multiway.errors import InputError, UnsupportedError, listing
from multiway.inference.classical.circles import balanced_p
from multiway.inference.delta import MAX_CONTRASTS, check_contrasts, wald_test
from multiway.inference.p_values.monte_carlo import Simulation
from multiway.inference.p_values.reference import Null, Reference, untestable
from multiway.inference.p_values.trust import critical_value, trusts_chi_squared
from multiway.inference.square import Square, common_scale, square
from multiway.limits import check_array, check_limit
from multiway.results.p_value import PValue, chi_squared_tail
from multiway.results.test import Test
from multiway.solvers.cholesky import Cholesky
from multiway.solvers.exact.coins import heads
from multiway.solvers.parallel import DEFAULT_SEED
from multiway.tables.binary import without_spare_levels
from multiway.tables.table import Table, check_table

_SWAPPING = "simulated by swapping within pairs"
_NO_CHANGE = "no subject's answers differ"
_HIGHEST_LEVEL = 0.055  # of Bhapkar's chi-squared test at a nominal 5%
_RANK_TOLERANCE = 1e-14  # for each level
_FEWEST_CHANGES = 10  # in a pair of levels, as a harmonic mean, for Bowker's chi-squared


def mcnemar(
    table: Table,
    x: str | None = None,
    y: str | None = None,
    *,
    correction: bool = False,
    method: str = "auto",
    samples: int | None = None,
    seed: int = DEFAULT_SEED,
    executor: Executor | None = None,
) -> Test:
    """McNemar's test; with more than two levels, Bowker's test of symmetry.

    Levels are paired by label. A pair of cells that are both empty adds no df.

    Args:
        correction: whether to correct for continuity, for two levels.
        method: "auto", "chi-squared", "simulate", or for two levels "exact".
    """
    changes = _Changes(square(table, x, y))
    layout = changes.layout
    counts = changes.counts
    binary = len(counts) < 3 or np.count_nonzero(counts.sum(axis=0) + counts.sum(axis=1)) < 3
    name = f"McNemar's test of {layout}" if binary else f"Bowker's test of symmetry of {layout}"
    reference = Reference(layout.table, method, Simulation(samples, seed, executor))
    if correction and (layout.table.weighted or not binary):
        raise UnsupportedError("the continuity correction needs two levels and a simple sample")
    df = changes.n_pairs
    if not df:
        return untestable(name, (*layout.notes, _NO_CHANGE))
    if layout.table.weighted:
        check_contrasts(df, layout.table)
        return changes.design_based(name, np.eye(df))
    weights, excess = 1 / changes.pairs.totals, changes.pairs.excess
    statistic = partial(_bowker, weights)
    # The mean is always df, and the variance falls short of chi-squared's by the mean weight.
    # With few df the statistic is also coarse.
    trusted = (
        weights.sum() <= df / _FEWEST_CHANGES if df > 2 else weights.max() <= 0.5 / _FEWEST_CHANGES
    )
    null = changes.null(statistic, float(statistic(excess)), df, bool(trusted))
    if not correction:
        return reference.test(name, null, layout.notes)
    corrected = float(statistic(np.maximum(np.abs(excess) - 1, 0)))
    return reference.test(name, null, (*layout.notes, "corrected for continuity"), corrected)


bowker = mcnemar


def stuart_maxwell(
    table: Table,
    x: str | None = None,
    y: str | None = None,
    *,
    method: str = "auto",
    samples: int | None = None,
    seed: int = DEFAULT_SEED,
    executor: Executor | None = None,
) -> Test:
    """The Stuart-Maxwell score test that two paired variables have the same margin.

    A level that nobody enters or leaves adds no df. `method` is as for `mcnemar`.
    """
    return _margin_test(square(table, x, y), False, method, Simulation(samples, seed, executor))


def bhapkar(
    table: Table,
    x: str | None = None,
    y: str | None = None,
    *,
    method: str = "auto",
    samples: int | None = None,
    seed: int = DEFAULT_SEED,
    executor: Executor | None = None,
) -> Test:
    """Bhapkar's test: the Wald form of `stuart_maxwell`."""
    return _margin_test(square(table, x, y), True, method, Simulation(samples, seed, executor))


class _Pairs(NamedTuple):
    """The pairs of levels between which anyone moves, how many do, and the net movement."""

    low: Integers
    high: Integers
    totals: Floats
    excess: Floats


class _Changes:
    """The subjects whose two answers differ; `between` counts them for any two levels."""

    def __init__(self, paired: Square) -> None:
        self.paired, self.layout, self.counts = paired, paired.layout, paired.counts
        zeros = self.layout.table.structural_zeros
        if zeros is not None and (zeros & (paired.rows[:, None] != paired.columns)).any():
            raise UnsupportedError("a paired test allows structural zeros only on the diagonal")
        self.between = self.counts + self.counts.T
        self.between.flat[:: len(self.counts) + 1] = 0
        self.n_pairs = int(np.count_nonzero(self.between)) // 2

    @cached_property
    def pairs(self) -> _Pairs:
        rows, columns = self.between.nonzero()
        above = rows < columns
        low, high = rows[above], columns[above]
        up, down = self.counts[low, high], self.counts[high, low]
        return _Pairs(low, high, up + down, up - down)

    @cached_property
    def moves(self) -> Floats:
        """Pairs by levels: what a pair's excess adds to each level's row less its column."""
        size = len(self.counts)
        check_array((self.n_pairs, size))
        return np.eye(size)[self.pairs.low] - np.eye(size)[self.pairs.high]

    def null(
        self, statistic: Callable[[Floats], Floats], observed: float, df: int, trusted: bool
    ) -> Null:
        """That of a statistic of the excesses, when the answers within pairs are swapped."""
        draw, exact = partial(self._swapped, statistic), self._sign_test if df == 1 else None
        return Null(observed, df, trusted, draw, 2 * self.n_pairs, _SWAPPING, exact)

    def design_based(self, name: str, contrasts: Floats) -> Test:
        """The Wald test of some combinations of the excesses, given as pairs by contrasts."""
        (low, high, _, excess), layout = self.pairs, self.layout
        gradient = np.zeros((contrasts.shape[1], *self.counts.shape))
        gradient[:, low, high], gradient[:, high, low] = contrasts.T, -contrasts.T
        by_cell = np.moveaxis(self.paired.by_cell(gradient), 0, -1)
        return wald_test(name, layout.table, excess @ contrasts, by_cell, layout.notes)

    def _sign_test(self) -> float:
        total = self.pairs.totals[0]
        fewer = (total - abs(self.pairs.excess[0])) / 2
        return min(2 * float(betainc(total - fewer, fewer + 1, 0.5)), 1.0)

    def _swapped(
        self, statistic: Callable[[Floats], Floats], rng: np.random.Generator, size: int
    ) -> Floats:
        return statistic(2 * heads(self.pairs.totals, size, rng) - self.pairs.totals)


def _bowker(weights: Floats, excess: Floats) -> Floats:
    return (excess * excess).dot(weights)


def _score(changes: _Changes, variance: Cholesky, excess: Floats) -> Floats:
    net = excess @ changes.moves
    return np.vecdot(net, variance.solve(net.T).T)


def _margin_test(paired: Square, wald: bool, method: str, simulation: Simulation) -> Test:
    changes = _Changes(paired)
    layout, size = changes.layout, len(paired.labels)
    name = f"{'Bhapkar' if wald else 'Stuart-Maxwell'} test of equal margins of {layout}"
    reference = Reference(layout.table, method, simulation)
    if not changes.n_pairs:
        return untestable(name, (*layout.notes, _NO_CHANGE))
    check_contrasts(size, layout.table)
    traffic = changes.between.sum(axis=0)
    # The other levels settle the busiest one, whose variance might drown theirs in rounding.
    busiest = traffic.argmax()
    if layout.table.weighted:
        return changes.design_based(name, np.delete(changes.moves, busiest, axis=1))
    variance = -changes.between
    variance.flat[:: size + 1] = traffic
    variance[busiest] = variance[:, busiest] = 0
    factor, n = Cholesky(variance, _RANK_TOLERANCE * size), layout.table.n
    net = (changes.counts - changes.counts.T).sum(axis=1)
    df, score = factor.rank, float(net.dot(factor.solve(net)))
    trusted = trusts_chi_squared(traffic / 2, df, shares=2.0)
    null = changes.null(partial(_score, changes, factor), score, df, trusted)
    shown = score
    if wald:
        shown = score / (1 - score / n) if score < n * (1 - 1e-12) else np.inf
    test = reference.test(name, null, layout.notes, shown)
    if method != "auto" or (trusted and (not wald or _trusts_wald(df, n))):
        return test
    if trusted:
        return replace(test, p=PValue(chi_squared_tail(score, df), "score chi-squared"))
    # Swapping assumes symmetry, and is too bold where equal margins come from moves in a circle.
    if test.p_error is not None and _may_circle(changes, score, df):
        other = balanced_p(changes.counts, simulation)
        if other is not None and (other.value or 0) > (test.p_value or 0):
            return replace(test, p=other)
    return test


def _may_circle(changes: _Changes, score: float, df: int) -> bool:
    """Whether the asymmetry that leaves the margins alone is above its median under symmetry."""
    circles = changes.n_pairs - df
    rest = _bowker(1 / changes.pairs.totals, changes.pairs.excess) - score
    return bool(circles and rest > chdtri(circles, 0.5))


def _trusts_wald(df: int, n: float) -> bool:
    """Whether chi-squared holds for Bhapkar's statistic, if it does for the smaller score one."""
    critical = critical_value(df)
    return (chi_squared_tail(critical / (1 + critical / n), df) or 0) <= _HIGHEST_LEVEL


def cochran_q(
    table: Table,
    variables: Sequence[str] | None = None,
    *,
    method: str = "auto",
    samples: int | None = None,
    seed: int = DEFAULT_SEED,
    executor: Executor | None = None,
) -> Test:
    """Cochran's Q: do binary answers of the same subjects differ in their rates?

    Args:
        variables: the occasions or items; by default all variables.
        method: "auto", "chi-squared" or "simulate".
    """
    check_table(table)
    table = table if variables is None else table.margin(variables)
    items = len(table.variables)
    if items < 2 or not table.n:
        raise InputError("Cochran's Q needs records that are complete on two or more variables")
    check_limit("items", items, MAX_CONTRASTS)
    table = without_spare_levels(table, table.variables)
    labels, places, _, pairing = common_scale(table)
    if len(labels) > 2:
        raise InputError(f"Cochran's Q needs the same two levels throughout, not {listing(labels)}")
    name, notes = f"Cochran's Q for {listing(table.variables, 6)}", (*table.notes, *pairing)
    reference = Reference(table, method, Simulation(samples, seed, executor))
    codes, counts = table.cells()
    # A variable's first level is either the first or the second of the common scale.
    answers = codes.astype(np.int8) ^ np.array([place[:1] for place in places], dtype=np.int8)
    sums = answers.sum(axis=0)
    counts = counts * (sums % items > 0)  # subjects who always give one answer tell nothing
    if not counts.any():
        return untestable(name, (*notes, _NO_CHANGE))
    totals = np.einsum("ic,c->i", answers, counts)
    if table.weighted:
        check_contrasts(items - 1, table)
        cells = np.indices(table.shape).reshape(items, -1)
        values = np.array([place[row] for place, row in zip(places, cells, strict=True)])
        return wald_test(name, table, np.diff(totals), np.diff(values, axis=0).T * 1.0, notes)
    subjects = np.bincount(sums, counts, items)[:items]
    positives = np.arange(items)
    spread = float(subjects.dot(positives * (items - positives))) / (items * (items - 1))
    shares = [subjects.dot(positives) / items, subjects.dot(items - positives) / items]
    null = Null(
        float(_dispersion(totals, spread)),
        items - 1,
        trusts_chi_squared(shares, items - 1, shares=float(items)),
        partial(_shuffled, subjects.astype(np.int64), spread),
        items * items / 2,
        "simulated by shuffling within subjects",
    )
    return reference.test(name, null, notes)


def _dispersion(totals: Floats, spread: float) -> Floats:
    return np.square(totals - totals.sum(axis=0) / len(totals)).sum(axis=0) / spread


def _shuffled(subjects: Integers, spread: float, rng: np.random.Generator, size: int) -> Floats:
    """Deal out the items in turn; `subjects[u]` have u positive answers still to place."""
    items = len(subjects)
    waiting, totals = np.tile(subjects, (size, 1)), np.empty((items, size))
    for item in range(items):
        positive = rng.binomial(waiting, np.minimum(np.arange(items) / (items - item), 1))
        totals[item] = positive.sum(axis=1)
        waiting += np.roll(positive, -1, axis=1) - positive
    return _dispersion(totals, spread)
