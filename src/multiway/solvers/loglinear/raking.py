"""The table nearest to a seed that has given margins."""

from collections.abc import Sequence

import numpy as np

from multiway.arrays import Axes, Floats, Mask
from multiway.errors import ConvergenceError
from multiway.limits import check_limit
from multiway.solvers.designs.corner import CornerDesign
from multiway.solvers.loglinear.facial import facial_set
from multiway.solvers.loglinear.poisson import fit_poisson
from multiway.solvers.loglinear.proportional import Margins
from multiway.solvers.margins import spread_shape

MAX_CHECKED_CELLS = 200_000
"""Occupied cells in the linear program that takes over when proportional fitting is slow."""

_SWEEPS = 500
_ACCURACY = 1e-8


class UnreachableError(Exception):
    """No table with the seed's zeros has the margins.

    Attributes:
        share: how much of the total can be placed without passing any target.
        clashing: for each margin, the cells whose targets cannot all be met.
    """

    def __init__(self, share: float, clashing: list[Mask]) -> None:
        self.share, self.clashing = share, clashing


def raked(seed: Floats, margins: Sequence[Axes], targets: Sequence[Floats]) -> Floats:
    """Scale `seed` to flat targets with one total. Success is judged on every cell of them."""
    plan = Margins(seed.shape, margins)
    total = float(targets[0].sum())
    shares = [target / target.sum() for target in targets]
    table, met = plan.fit(shares, seed / seed.sum(), _SWEEPS)
    if not met:
        # Sweeps crawl both when there is no solution and when it has zeros that the seed lacks.
        feasible = _feasible_table(seed, margins, shares)
        possible = seed.reshape(-1) > 0
        span = facial_set(CornerDesign(seed.shape, margins), feasible, possible)
        offset = np.log(seed.reshape(-1), np.zeros(seed.size), where=possible)
        table = fit_poisson(span, feasible, offset).reshape(seed.shape)
    if not np.allclose(np.concatenate(plan.of(table)), np.concatenate(shares), _ACCURACY, 1e-13):
        raise ConvergenceError("raking did not meet the targets: they are on the edge of its reach")
    return table * total


def _feasible_table(seed: Floats, margins: Sequence[Axes], shares: Sequence[Floats]) -> Floats:
    """Place as much as the targets allow in the occupied cells; flat."""
    from scipy.optimize import linprog
    from scipy.sparse import csr_array

    from multiway.solvers.fibres.cell_bounds import Sums

    cells = np.flatnonzero(seed)
    advice = "proportional fitting does not settle, so the targets may be out of reach"
    check_limit("occupied cells to check", len(cells), MAX_CHECKED_CELLS, advice)
    shapes = (spread_shape(seed.shape, axes) for axes in margins)
    sums = Sums.of([*map(np.reshape, shares, shapes)], np.array(np.nonzero(seed)))
    places = sums.rows.reshape(-1), np.tile(np.arange(len(cells)), len(margins))
    matrix = csr_array((np.ones(sums.rows.size), places), (len(sums.totals), len(cells)))
    scale = 1e6  # the solver's tolerances are absolute
    solution = linprog(-np.ones(len(cells)), matrix, scale * sums.totals)
    if not solution.success:
        raise ConvergenceError(f"could not tell whether the targets can be met: {solution.message}")
    placed = np.where(solution.x > 1e-7, solution.x / scale, 0.0)
    if placed.sum() < 1 - 1e-11:
        prices = -solution.ineqlin.marginals
        wanting = (sums.totals > 0) & (prices < prices.max() / 2)
        ends = np.cumsum([len(target) for target in shares])
        raise UnreachableError(float(placed.sum()), np.split(wanting, ends[:-1]))
    return np.bincount(cells, placed, seed.size).astype(float)
