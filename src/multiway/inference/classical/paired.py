"""Tests for the same subjects classified twice or more on one scale."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import betainc, chdtri

from multiway.arrays import Floats, Integers
from multiway.errors import InputError, UnsupportedError, listing
from multiway.inference.delta import MAX_CONTRASTS, check_contrasts, wald_test, whitener
from multiway.inference.p_values.monte_carlo import Simulation
from multiway.inference.p_values.reference import Null, Reference, untestable
from multiway.inference.p_values.trust import trusts_chi_squared
from multiway.inference.square import Square, common_scale, square
from multiway.limits import check_array, check_limit
from multiway.results.p_value import PValue, chi_squared_tail
from multiway.results.test import Test
from multiway.solvers.parallel import DEFAULT_SEED
from multiway.tables.binary import without_spare_levels
from multiway.tables.table import Table, check_table

_SWAPPING = "simulated by swapping within pairs"
_NO_CHANGE = "no subject's answers differ"
_HIGHEST_LEVEL = 0.055  # of Bhapkar's chi-squared test at a nominal 5%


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
    binary = np.count_nonzero(changes.counts.sum(axis=0) + changes.counts.sum(axis=1)) < 3
    name = f"McNemar's test of {layout}" if binary else f"Bowker's test of symmetry of {layout}"
    reference = Reference(layout.table, method, Simulation(samples, seed, executor))
    if correction and (layout.table.weighted or not binary):
        raise UnsupportedError("the continuity correction needs two levels and a simple sample")
    df = len(changes.totals)
    if not df:
        return untestable(name, (*layout.notes, _NO_CHANGE))
    if layout.table.weighted:
        return changes.design_based(name, np.eye(changes.checked(df)))
    gaps = np.maximum(np.abs(changes.excess) - correction, 0)
    null = Null(
        float(_bowker(changes.totals, changes.excess)),
        df,
        trusts_chi_squared(np.repeat(changes.totals / 2, 2), df),
        partial(_swapped, changes.totals, partial(_bowker, changes.totals)),
        2 * df,
        _SWAPPING,
        changes.sign_test if df == 1 else None,
    )
    notes = (*layout.notes, *["corrected for continuity"] * correction)
    return reference.test(name, null, notes, float(_bowker(changes.totals, gaps)))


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


class _Changes:
    """The pairs of levels between which anyone moves, and the net movement."""

    def __init__(self, paired: Square) -> None:
        self.paired, self.layout, self.counts = paired, paired.layout, paired.counts
        zeros = self.layout.table.structural_zeros
        if zeros is not None and (zeros & (paired.rows[:, None] != paired.columns)).any():
            raise UnsupportedError("a paired test allows structural zeros only on the diagonal")
        self.low, self.high = np.nonzero(np.triu(self.counts + self.counts.T, 1))
        up, down = self.counts[self.low, self.high], self.counts[self.high, self.low]
        self.totals, self.excess = up + down, up - down

    def sign_test(self) -> float:
        total, fewer = self.totals[0], (self.totals[0] - abs(self.excess[0])) / 2
        return min(2 * float(betainc(total - fewer, fewer + 1, 0.5)), 1.0)

    def checked(self, contrasts: int) -> int:
        check_contrasts(contrasts, self.layout.table)
        return contrasts

    def design_based(self, name: str, contrasts: Floats) -> Test:
        """The Wald test of some combinations of the excesses, given as pairs by contrasts."""
        gradient = np.zeros((contrasts.shape[1], *self.counts.shape))
        gradient[:, self.low, self.high] = contrasts.T
        gradient[:, self.high, self.low] = -contrasts.T
        by_cell = np.moveaxis(self.paired.by_cell(gradient), 0, -1)
        layout = self.layout
        return wald_test(name, layout.table, self.excess @ contrasts, by_cell, layout.notes)


def _bowker(totals: Floats, excess: Floats) -> Floats:
    return (excess**2 / totals).sum(axis=-1)


def _squared_length(standardise: Floats, excess: Floats) -> Floats:
    return np.square(excess @ standardise).sum(axis=-1)


def _swapped(
    totals: Floats, statistic: "partial[Floats]", rng: np.random.Generator, size: int
) -> Floats:
    return statistic(2 * rng.binomial(totals.astype(np.int64), 0.5, (size, len(totals))) - totals)


def _margin_test(paired: Square, wald: bool, method: str, simulation: Simulation) -> Test:
    changes = _Changes(paired)
    layout, totals, size = changes.layout, changes.totals, len(paired.labels)
    name = f"{'Bhapkar' if wald else 'Stuart-Maxwell'} test of equal margins of {layout}"
    reference = Reference(layout.table, method, simulation)
    if not len(totals):
        return untestable(name, (*layout.notes, _NO_CHANGE))
    check_array((len(totals), changes.checked(size)))
    moves = np.eye(size)[changes.low] - np.eye(size)[changes.high]
    traffic = totals @ np.abs(moves)
    moves = np.delete(moves, traffic.argmax(), axis=1)
    if layout.table.weighted:
        return changes.design_based(name, moves)
    standardise = moves @ whitener(moves.T * totals @ moves)
    df, n = standardise.shape[1], layout.table.n
    score = float(_squared_length(standardise, changes.excess))
    trusted = trusts_chi_squared(np.repeat(traffic / 2, 2), df)
    shown = score
    if wald:
        shown = score / (1 - score / n) if score < n * (1 - 1e-12) else np.inf
        critical = chdtri(df, 0.05)
        trusted &= (chi_squared_tail(critical / (1 + critical / n), df) or 0) <= _HIGHEST_LEVEL
    draw = partial(_swapped, totals, partial(_squared_length, standardise))
    exact = changes.sign_test if df == 1 else None
    null = Null(score, df, trusted, draw, 2 * len(totals), _SWAPPING, exact)
    test = reference.test(name, null, layout.notes, shown)
    # Swapping assumes symmetry, and is too bold where equal margins come from moves in a circle.
    if method == "auto" and test.p_error is not None:
        tail = chi_squared_tail(score, df) or 0
        if tail > (test.p_value or 0):
            return replace(test, p=PValue(tail, "score chi-squared, being above the simulated"))
    return test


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
    answers = np.array(
        [place.astype(np.int8)[row] for place, row in zip(places, codes, strict=True)]
    )
    sums = answers.sum(axis=0)
    mixed = (sums > 0) & (sums < items)
    if not mixed.any():
        return untestable(name, (*notes, _NO_CHANGE))
    totals = answers[:, mixed] @ counts[mixed]
    if table.weighted:
        check_contrasts(items - 1, table)
        cells = np.indices(table.shape).reshape(items, -1)
        values = np.array([place[row] for place, row in zip(places, cells, strict=True)])
        return wald_test(name, table, np.diff(totals), np.diff(values, axis=0).T * 1.0, notes)
    subjects = np.bincount(sums[mixed], counts[mixed], items)
    positives = np.arange(items)
    spread = float(subjects @ (positives * (items - positives))) / (items * (items - 1))
    shares = [totals.mean(), subjects.sum() - totals.mean()]
    null = Null(
        float(_dispersion(totals, spread)),
        items - 1,
        trusts_chi_squared(np.repeat(shares, items), items - 1),
        partial(_shuffled, subjects.astype(np.int64), spread),
        items * items / 2,
        "simulated by shuffling within subjects",
    )
    return reference.test(name, null, notes)


def _dispersion(totals: Floats, spread: float) -> Floats:
    return np.square(totals - totals.mean(axis=0)).sum(axis=0) / spread


def _shuffled(subjects: Integers, spread: float, rng: np.random.Generator, size: int) -> Floats:
    """Deal out the items in turn; `subjects[u]` have u positive answers still to place."""
    items = len(subjects)
    waiting, totals = np.tile(subjects, (size, 1)), np.empty((items, size))
    for item in range(items):
        positive = rng.binomial(waiting, np.minimum(np.arange(items) / (items - item), 1))
        totals[item] = positive.sum(axis=1)
        waiting += np.roll(positive, -1, axis=1) - positive
    return _dispersion(totals, spread)
