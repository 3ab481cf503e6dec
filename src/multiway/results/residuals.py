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
_CHUNK = 2**15  # cells at a time, so that a large table is copied only once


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
    kind = str(kind).replace("-", "_").replace(" ", "_")
    check_choice("residual", kind, KINDS)
    observed, expected = family.observed, family.expected
    variance = family.residual_variance() if kind in ("adjusted", "standardized_deviance") else None
    values = np.empty(len(observed))
    for start in range(0, len(values), _CHUNK):
        part = slice(start, start + _CHUNK)
        values[part] = _unscaled(observed[part], expected[part], kind)
        if variance is not None:
            values[part] = ratio(values[part], np.sqrt(_without_rounding(variance[part])))
    if family.table.structural_zeros is not None:
        values[family.table.structural_zeros.reshape(-1)] = np.nan
    return values


def _unscaled(observed: Floats, expected: Floats, kind: str) -> Floats:
    if kind == "raw":
        return observed - expected
    if kind == "freeman_tukey":
        return np.sqrt(observed) + np.sqrt(observed + 1) - np.sqrt(4 * expected + 1)
    if kind in ("pearson", "adjusted"):
        return ratio(observed - expected, np.sqrt(expected))
    terms = np.maximum(divergence_terms(observed, expected, 0), 0)
    return np.sign(observed - expected) * np.sqrt(terms)


def cooks_distance(family: Cells, leverage: Floats) -> Floats:
    """How far leaving each cell out would move the estimates; NaN for a cell fitted exactly."""
    free = _without_rounding(1 - leverage)
    distance = ratio(residuals(family, "adjusted") ** 2 * leverage, free * leverage.sum())
    return np.where(free > 0, distance, np.nan)


def _without_rounding(variance: Floats) -> Floats:
    return np.where(variance > _EXACT_FIT, variance, 0.0)
