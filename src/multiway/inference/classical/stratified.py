"""Cochran-Mantel-Haenszel tests, and the trend tests that are special cases of them."""

import math
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial

import numpy as np

from multiway.arrays import Floats, Mask
from multiway.errors import InputError, UnsupportedError, check_choice
from multiway.inference.classical.cmh_statistics import (
    Association,
    Contrasts,
    Sides,
    Trend,
    all_contrasts,
)
from multiway.inference.delta import check_contrasts, wald_test
from multiway.inference.layout import Layout, Names, Scores, check_cells, lay_out
from multiway.inference.p_values.monte_carlo import Simulation
from multiway.inference.p_values.reference import Reference, untestable
from multiway.results.test import Test
from multiway.solvers.exact.fourfold import departure, fourfold_cells
from multiway.solvers.exact.noncentral import ConditionalSum
from multiway.solvers.parallel import DEFAULT_SEED
from multiway.tables.table import Table
from multiway.text import number

# Each alternative, and whether it scores the rows and the columns.
_ALTERNATIVES = {
    "general": ("general association", False, False),
    "row-means": ("differing row mean scores", False, True),
    "column-means": ("differing column mean scores", True, False),
    "correlation": ("correlation", True, True),
}


def cmh(
    table: Table,
    x: str | None = None,
    y: str | None = None,
    *,
    given: Names | None = None,
    statistic: str = "general",
    scores: Scores = None,
    correction: bool = False,
    method: str = "auto",
    samples: int | None = None,
    seed: int = DEFAULT_SEED,
    executor: Executor | None = None,
) -> Test:
    """The Cochran-Mantel-Haenszel test that `x` and `y` are independent in every stratum.

    Args:
        given: the variables that form the strata; by default all the others.
        statistic: "general"; "row-means", which scores `y`; "column-means", which scores `x`;
            or "correlation", which scores both.
        scores: by variable, a number for each level; by default 1, 2, ...
        correction: whether to correct for continuity, for 2×2 strata.
        method: "auto", "chi-squared", "simulate", or for 2×2 strata "exact".
    """
    check_choice("statistic", statistic, _ALTERNATIVES)
    layout = lay_out(table, x, y, given)
    alternative, *scored = _ALTERNATIVES[statistic]
    if scores and not any(scored):
        raise InputError("the general statistic uses no scores; choose another statistic")
    name = f"Cochran-Mantel-Haenszel test of {layout}, against {alternative}"
    reference = Reference(layout.table, method, Simulation(samples, seed, executor))
    return _test(name, layout, scored, scores, reference, correction=correction)


def linear_by_linear(
    table: Table,
    x: str | None = None,
    y: str | None = None,
    *,
    given: Names = (),
    scores: Scores = None,
    method: str = "auto",
    samples: int | None = None,
    seed: int = DEFAULT_SEED,
    executor: Executor | None = None,
) -> Test:
    """The test of a linear trend between ordered variables, M² = (n − 1) r².

    The options are those of `cmh`.
    """
    layout = lay_out(table, x, y, given)
    name = f"Linear-by-linear test of {layout}" + ("" if layout.given else ", (n − 1) r²")
    reference = Reference(layout.table, method, Simulation(samples, seed, executor))
    return _test(name, layout, [True, True], scores, reference)


def cochran_armitage(
    table: Table,
    x: str | None = None,
    y: str | None = None,
    *,
    scores: Scores = None,
    method: str = "auto",
    samples: int | None = None,
    seed: int = DEFAULT_SEED,
    executor: Executor | None = None,
) -> Test:
    """The test of a trend in a proportion over ordered levels, n r². Either variable is binary.

    The options are those of `cmh`.
    """
    layout = lay_out(table, x, y)
    if min(layout.occupied().table.shape) > 2:
        raise InputError(f"one of {layout} must have two levels; otherwise use linear_by_linear")
    reference = Reference(layout.table, method, Simulation(samples, seed, executor))
    name = f"Cochran-Armitage trend test of {layout}, n r²"
    return _test(name, layout, [True, True], scores, reference, lost=0)


def _test(
    name: str,
    layout: Layout,
    scored: list[bool],
    scores: Scores,
    reference: Reference,
    *,
    lost: int = 1,
    correction: bool = False,
) -> Test:
    """`lost` is taken from each stratum's size in the denominator of its variance."""
    layout = layout.complete("a test of independence").noting_fixed_strata()
    table, strata, notes = layout.table, layout.strata, layout.notes
    occupied = layout.occupied()
    shape = occupied.table.shape[-2:]
    values: list[Floats | None] = [None, None]
    for side, variable in enumerate((layout.x, layout.y)):
        if scored[side]:
            values[side], order = layout.scored(variable, scores)
            notes += (order,)
        elif shape[side] == 2:  # any scores give the one contrast of two levels
            values[side] = np.arange(1.0, strata.shape[1 + side] + 1)
    if correction and (table.weighted or shape != (2, 2)):
        raise UnsupportedError("the continuity correction needs 2×2 strata of a simple sample")
    totals = layout.totals
    sizes = totals[0].sum(axis=1)
    used: slice | Mask = slice(None)
    if not layout.is_full or min(sizes.tolist()) <= lost:
        informative = layout.informative & (table.weighted | (sizes > lost))
        if not informative.any():
            return untestable(name, (*notes, "the margins fix every cell"))
        if not table.weighted:
            used = informative
            strata, sizes, totals = strata[used], sizes[used], (totals[0][used], totals[1][used])
    check_cells(strata.size)
    found = _association(table, strata, totals, sizes, values)
    if all(scored) and isinstance(found, Trend) and (r := found.correlation()) is not None:
        notes += (f"correlation of the scores{' within strata' * bool(layout.given)}: {number(r)}",)
    if table.weighted:
        return wald_test(name, table, found.excess, found.gradient(), notes)
    null = found.null(lost)
    if shape != (2, 2) or not null.df:
        return reference.test(name, null, notes)
    strata, statistic = occupied.strata[used], null.statistic
    if correction:
        gap = abs(departure(fourfold_cells(strata), 1.0)[0].sum())
        statistic *= (1 - 0.5 / max(gap, 0.5)) ** 2
        notes += ("corrected for continuity",)
    return reference.test(name, replace(null, exact=partial(_exact_p, strata)), notes, statistic)


def _association(
    table: Table, strata: Floats, totals: Sides, sizes: Floats, scores: list[Floats | None]
) -> Association:
    """A side without scores has all its contrasts."""
    rows, columns = scores
    if rows is not None and columns is not None:
        return Trend(strata, totals, sizes, (rows, columns))
    sides = [*zip(totals, scores, strict=True)]
    check_contrasts(math.prod(t.shape[1] - 1 for t, given in sides if given is None), table)
    rows, columns = (all_contrasts(t) if given is None else given[None] for t, given in sides)
    return Contrasts(strata, totals, sizes, (rows, columns))


def _exact_p(strata: Floats) -> float:
    return ConditionalSum(strata).p_value("two-sided", mid_p=False)
