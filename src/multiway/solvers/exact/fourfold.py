"""Arithmetic on 2×2 tables, held as arrays (..., 2, 2) or as their four cells."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from multiway.arrays import Floats

Cells: TypeAlias = tuple[Floats, Floats, Floats, Floats]

SIGNS = np.array([[1.0, -1.0], [-1.0, 1.0]])
"""The one change of a 2×2 table that keeps its margins."""

QUOTIENTS: dict[str, Callable[[Floats, Floats, Floats, Floats], tuple[Floats, Floats]]] = {
    "odds_ratio": lambda a, b, c, d: (a * d, b * c),
    "risk_ratio": lambda a, b, c, d: (a * (c + d), c * (a + b)),
    "risk_difference": lambda a, b, c, d: (a * d - b * c, (a + b) * (c + d)),
}
"""The numerator and denominator of each effect of the first row on the first column."""


def fourfold_cells(tables: Floats) -> Cells:
    """The cells row by row."""
    return tables[..., 0, 0], tables[..., 0, 1], tables[..., 1, 0], tables[..., 1, 1]


def pooled_effect(effect: str, cells: Cells) -> Floats:
    """The Mantel-Haenszel estimate over strata along the last axis, none of them empty."""
    a, b, c, d = cells
    above, below = QUOTIENTS[effect](a, b, c, d)
    weights = 1 / (a + b + c + d)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.vecdot(above, weights) / np.vecdot(below, weights)


def departure(cells: Cells, odds_ratio: Floats | float) -> tuple[Floats, Floats]:
    """The first cell's excess over the table with its margins and this odds ratio; its variance.

    Both come from roots of a quadratic, in forms that take no difference of large numbers.
    """
    a, b, c, d = cells
    least, apart, off = np.minimum(a, d), np.abs(a - d), b + c
    diagonal, crossed = a + d, b * c
    direct = a * d
    spread = diagonal * off + 2 * (direct + crossed)
    root = np.sqrt(apart**2 + (odds_ratio * (b - c)) ** 2 + 2 * odds_ratio * spread)
    gap = 2 * (direct - odds_ratio * crossed) / (diagonal + odds_ratio * off + root)
    row, column = least + b, least + c
    fitted = 2 * odds_ratio * row * column / (apart + odds_ratio * (row + column) + root)
    return gap, fitted * (fitted + apart) / root
