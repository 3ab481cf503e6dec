"""Arithmetic on 2×2 tables, held as arrays (..., 2, 2)."""

import numpy as np

from multiway.arrays import Floats, Mask
from multiway.solvers.margins import ratio

SIGNS = np.array([[1.0, -1.0], [-1.0, 1.0]])
"""The one change of a 2×2 table that keeps its margins."""


def fourfold_cells(tables: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The cells row by row."""
    return tables[..., 0, 0], tables[..., 0, 1], tables[..., 1, 0], tables[..., 1, 1]


def fitted_fourfold(tables: Floats, odds_ratio: Floats | float) -> Floats:
    """The tables that have these margins and this odds ratio."""
    rows, columns = tables.sum(axis=-1, keepdims=True), tables.sum(axis=-2, keepdims=True)
    psi = np.asarray(odds_ratio)[..., None, None] ** SIGNS
    # Each cell solves its own quadratic, so that a small one is no difference of large ones.
    linear = rows[..., ::-1, :] - columns + psi * (rows + columns)
    constant = psi * rows * columns
    root = np.sqrt(
        (rows[..., ::-1, :] - columns) ** 2
        + (psi * (rows - columns)) ** 2
        + 2 * psi * (rows * rows[..., ::-1, :] + columns * columns[..., ::-1])
    )
    return np.where(
        linear > 0, ratio(2 * constant, linear + root), ratio(root - linear, 2 * (1 - psi))
    )


def departure(tables: Floats, fitted: Floats) -> Floats:
    """The excess of the first cell over a fit with the same margins, read off the smallest cell."""
    gaps = ((tables - fitted) * SIGNS).reshape(*fitted.shape[:-2], 4)
    smallest = fitted.reshape(gaps.shape).argmin(axis=-1, keepdims=True)
    return np.take_along_axis(gaps, smallest, -1)[..., 0]


def informative(strata: Floats) -> Mask:
    """The strata, of any shape, whose margins do not fix their cells."""
    rows, columns = (np.count_nonzero(strata.sum(axis), axis=-1) for axis in (-1, -2))
    return np.asarray((rows > 1) & (columns > 1))
