"""The correlation of two normal variables that were cut into ordered levels."""

import math

import numpy as np

from multiway.arrays import Floats
from multiway.errors import check_choice, check_level
from multiway.inference.delta import NO_SPREAD, standard_error, wald_method
from multiway.inference.layout import Layout, lay_out
from multiway.inference.sampling import design_df
from multiway.limits import check_limit
from multiway.results.estimate import Estimate, wald_interval
from multiway.solvers.association.bivariate_normal import PERFECT, fit_bivariate_normal
from multiway.tables.table import Table

MAX_POLYCHORIC_LEVELS = 100


def polychoric(
    table: Table,
    x: str | None = None,
    y: str | None = None,
    *,
    method: str = "ml",
    level: float = 0.95,
) -> Estimate:
    """The polychoric correlation, with an interval on Fisher's z scale.

    Args:
        method: "ml" fits the thresholds too; "two-step" takes them from the margins.
    """
    check_choice("method", method, ("ml", "two-step"))
    layout = lay_out(table, x, y).occupied()
    order = layout.table.require_order(layout.x, layout.y)
    return latent_correlation(layout.noting(*order), method, level)


def tetrachoric(
    table: Table, x: str | None = None, y: str | None = None, *, level: float = 0.95
) -> Estimate:
    """The tetrachoric correlation: the polychoric one of a 2×2 table."""
    layout = lay_out(table, x, y).fourfold("the tetrachoric correlation")
    return latent_correlation(layout, "ml", level)


def latent_correlation(layout: Layout, method: str, level: float) -> Estimate:
    """The estimate for a layout whose order is settled."""
    check_level(level)
    layout = layout.complete("the polychoric correlation").occupied()
    table, p = layout.table, layout.counts / layout.table.n
    check_limit("levels for a polychoric correlation", max(p.shape), MAX_POLYCHORIC_LEVELS)
    name = f"{'Tetra' if p.shape == (2, 2) else 'Poly'}choric correlation of {layout}"
    notes, rho, se = layout.notes, math.nan, math.nan
    if min(p.shape) < 2:
        notes = (*notes, "undefined, as all records share one row or one column")
    elif not (_has_concordant_pair(p) and _has_concordant_pair(p[::-1])):
        rho = 1.0 if _has_concordant_pair(p) else -1.0
    else:
        rho, se = _estimate(table, p, method)
    limits = (math.nan, math.nan)
    if abs(rho) == 1:
        notes = (*notes, NO_SPREAD)
    elif se > 0:
        z = wald_interval(math.atanh(rho), se / (1 - rho * rho), level, design_df(table))
        limits = math.tanh(z[0]), math.tanh(z[1])
    return Estimate(name, rho, se, limits, level, f"{wald_method(table)} on Fisher's z", notes)


def _has_concordant_pair(p: Floats) -> bool:
    return bool((p.cumsum(axis=0).cumsum(axis=1)[:-1, :-1] * p[1:, 1:]).any())


def _estimate(table: Table, p: Floats, method: str) -> tuple[float, float]:
    point, (scores, hessian) = fit_bivariate_normal(p, free_thresholds=method == "ml")
    if abs(point[0]) > PERFECT:
        return math.copysign(1, point[0]), math.nan
    if method == "ml":
        inverse = np.linalg.solve(-hessian, np.eye(len(point))[0])
        if not table.weighted:
            return float(point[0]), math.sqrt(inverse[0] / table.n)
        return float(point[0]), standard_error(table, inverse @ scores)
    rows, columns = np.indices(p.shape).reshape(2, -1)
    below = [rows <= cut for cut in range(p.shape[0] - 1)]
    below += [columns <= cut for cut in range(p.shape[1] - 1)]
    by_threshold = hessian[0, 1:] * np.sqrt(2 * np.pi) * np.exp(point[1:] ** 2 / 2)
    gradient = -(scores[0] + by_threshold @ np.array(below)) / hessian[0, 0]
    return float(point[0]), standard_error(table, gradient)
