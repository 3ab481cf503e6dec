"""The Cochran-Mantel-Haenszel statistics: contrasts of rows by columns, summed over strata."""

import math
from abc import ABC, abstractmethod
from functools import partial
from typing import TypeAlias

import numpy as np

from multiway.arrays import Floats
from multiway.inference.delta import whitener
from multiway.inference.p_values.reference import Null
from multiway.inference.p_values.trust import trusts_chi_squared
from multiway.limits import check_array
from multiway.solvers.fibres.random_tables import random_tables
from multiway.solvers.margins import ratio

Sides: TypeAlias = tuple[Floats, Floats]
"""Something of the rows, and the same of the columns."""

# When a single contrast is near enough to normal; `benchmarks/studies/classical_level.py` checks.
_FEWEST_RECORDS = 39
_FEWEST_TERMS = 10


def all_contrasts(totals: Floats) -> Floats:
    """Contrasts by levels that set each level against the commonest."""
    check_array((*totals.shape, totals.shape[1]))
    return np.delete(np.eye(totals.shape[1]), totals.sum(axis=0).argmax(), axis=0)


class Association(ABC):
    """Contrasts of the rows by contrasts of the columns, in strata with these totals and sizes.

    Attributes:
        excess: each product of two contrasts, summed over the records, less its null mean.
    """

    excess: Floats

    def __init__(self, strata: Floats, totals: Sides, sizes: Floats, contrasts: Sides) -> None:
        self._strata, self._totals, self._sizes, self._contrasts = strata, totals, sizes, contrasts
        divisors = np.maximum(sizes, 1e-300)[:, None]
        self._shares = totals[0] / divisors, totals[1] / divisors
        self._rows = _centred(contrasts[0], self._shares[0])
        self._columns = _centred(contrasts[1], self._shares[1])

    @abstractmethod
    def null(self, lost: int) -> Null:
        """The test statistic; `lost` is taken from each stratum's size in its variance."""

    def gradient(self) -> Floats:
        """The derivatives of the excess by the counts, where there is independence."""
        rows, columns = (np.array(side, ndmin=3) for side in (self._rows, self._columns))
        return np.einsum("ika,jkb->kabij", rows, columns)

    def _draw(self, standardise: Floats, rng: np.random.Generator, size: int) -> Floats:
        change = random_tables(*self._totals, size, rng).sum(axis=1) - self._strata.sum(axis=0)
        for contrasts in self._contrasts:
            change = np.tensordot(change, np.atleast_2d(contrasts), (1, 1))
        standard = (self.excess + change.reshape(size, -1)) @ standardise
        return np.vecdot(standard, standard)


class Trend(Association):
    """One score for each row and for each column."""

    def __init__(self, strata: Floats, totals: Sides, sizes: Floats, contrasts: Sides) -> None:
        super().__init__(strata, totals, sizes, contrasts)
        by_row = np.vecdot(strata, self._columns[:, None])
        self.excess = np.array([np.vdot(self._rows, by_row)])
        self._by_rows = _even_moments(self._rows, self._shares[0])
        self._by_columns = _even_moments(self._columns, self._shares[1])

    def correlation(self) -> float | None:
        """That of the scores within the strata, if both vary."""
        spread = math.sqrt(self._sizes.dot(self._by_rows[0]) * self._sizes.dot(self._by_columns[0]))
        return self.excess.item() / spread if spread else None

    def null(self, lost: int) -> Null:
        (rows, rows_fourth), (columns, columns_fourth) = self._by_rows, self._by_columns
        sizes, cost = self._sizes, self._strata.size
        weights = sizes * sizes / (sizes - lost)
        variance = float(weights.dot(rows * columns))
        if not variance > 0:
            return Null(0.0, 0, True, partial(self._draw, np.empty((1, 0))), cost)
        # The excess is a sum over records, and the heavier their tails, the fewer of them count.
        terms = variance * variance / weights.dot(rows_fourth * columns_fourth)
        fewest = _FEWEST_TERMS * (2 if self._strata.shape[1:] == (2, 2) else 1)
        records = sum(sizes.tolist())
        free = records - len(sizes)
        trusted = free >= _FEWEST_RECORDS and terms * (free / records) ** 2 >= fewest
        draw = partial(self._draw, np.array([[variance**-0.5]]))
        return Null(self.excess.item() ** 2 / variance, 1, bool(trusted), draw, cost)


class Contrasts(Association):
    """A matrix of contrasts by levels for the rows, and one for the columns."""

    def __init__(self, strata: Floats, totals: Sides, sizes: Floats, contrasts: Sides) -> None:
        super().__init__(strata, totals, sizes, contrasts)
        by_stratum = self._rows.transpose(1, 0, 2) @ strata @ self._columns.transpose(1, 2, 0)
        self.excess = by_stratum.sum(axis=0).ravel()

    def null(self, lost: int) -> Null:
        sizes, sides = self._sizes, [*zip((self._rows, self._columns), self._shares, strict=True)]
        rows, columns = (
            (c * shares).transpose(1, 0, 2) @ c.transpose(1, 2, 0) for c, shares in sides
        )
        rows *= (sizes * sizes / (sizes - lost))[:, None, None]
        variance = np.tensordot(rows, columns, (0, 0)).transpose(0, 2, 1, 3)
        standardise = whitener(variance.reshape(len(self.excess), -1))
        standard, df = self.excess @ standardise, standardise.shape[1]
        rows, columns = (_spreads(centred, shares, sizes) for centred, shares in sides)
        trusted = trusts_chi_squared(rows.T * sizes @ columns, df)
        draw, cost = partial(self._draw, standardise), self._strata.size + df * df / 100
        return Null(float(standard @ standard), df, trusted, draw, cost)


def _centred(contrasts: Floats, shares: Floats) -> Floats:
    """Contrasts (..., levels) with mean zero in each stratum, as (..., strata, levels)."""
    # Measuring from the commonest level gives exact zeros where a contrast does not vary.
    shifted = contrasts[..., None, :] - contrasts.take(shares.argmax(1, keepdims=True), -1)
    return shifted - np.vecdot(shifted, shares)[..., None]


def _even_moments(centred: Floats, shares: Floats) -> tuple[Floats, Floats]:
    squares = centred * centred
    return np.vecdot(squares, shares), np.vecdot(squares * squares, shares)


def _spreads(centred: Floats, shares: Floats, sizes: Floats) -> Floats:
    """Strata by groups: what turns a stratum's size into the counts that a statistic rests on.

    A single contrast counts as two groups, as uneven as its kurtosis implies.
    """
    if len(centred) > 1:
        return ratio(shares * (1 - shares), 1 - sizes @ shares / sizes.sum())
    second, fourth = _even_moments(centred[0], shares)
    spread = ratio(second**2, fourth + 3 * second**2)
    gap = math.sqrt(max(0.25 - sizes @ spread / sizes.sum(), 0))
    return ratio(spread[:, None], np.array([0.5 + gap, 0.5 - gap]))
