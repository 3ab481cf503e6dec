"""Residuals, cell by cell."""

from typing import Protocol

import numpy as np

from multiway.arrays import Floats
from multiway.errors import check_choice
from multiway.solvers.divergence import divergence_terms
from multiway.solvers.margins import ratio
from multiway.tables.table import Table

KINDS = ("pearson", "deviance", "adjusted", "standardized_deviance", "freeman_tukey", "raw")

# A cell with less residual variance than this is fitted exactly, whatever its count.
_EXACT_FIT = 1e-9


class Cells(Protocol):
    """Observed and expected counts: a model family, or a margin of one."""

    @property
    def table(self) -> Table: ...
    @property
    def observed(self) -> Floats: ...
    @property
    def expected(self) -> Floats: ...
    def residual_variance(self) -> Floats: ...


def residuals(family: Cells, kind: str) -> Floats:
    """Flat residuals: NaN for a structural zero, and 0 for a cell that is fitted exactly."""
    kind = kind.replace("-", "_").replace(" ", "_")
    check_choice("residual", kind, KINDS)
    observed, expected = family.observed, family.expected
    if kind == "raw":
        values = observed - expected
    elif kind == "freeman_tukey":
        values = np.sqrt(observed) + np.sqrt(observed + 1) - np.sqrt(4 * expected + 1)
    elif kind in ("pearson", "adjusted"):
        values = ratio(observed - expected, np.sqrt(expected))
    else:
        terms = np.maximum(divergence_terms(observed, expected, 0), 0)
        values = np.sign(observed - expected) * np.sqrt(terms)
    if kind in ("adjusted", "standardized_deviance"):
        values = ratio(values, np.sqrt(_without_rounding(family.residual_variance())))
    if family.table.structural_zeros is not None:
        values[family.table.structural_zeros.reshape(-1)] = np.nan
    return values


def cooks_distance(family: Cells, leverage: Floats) -> Floats:
    """How far leaving each cell out would move the estimates; NaN for a cell fitted exactly."""
    free = _without_rounding(1 - leverage)
    distance = ratio(residuals(family, "adjusted") ** 2 * leverage, free * leverage.sum())
    return np.where(free > 0, distance, np.nan)


def _without_rounding(variance: Floats) -> Floats:
    return np.where(variance > _EXACT_FIT, variance, 0.0)
