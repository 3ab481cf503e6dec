"""The integer changes to a table that leave its sufficient statistics alone."""

import math
from fractions import Fraction

import numpy as np

from multiway.arrays import Floats, Integers
from multiway.solvers.cholesky import Cholesky

_LARGEST_ENTRY = 2**30  # the product of two entries then fits in 64 bits
_LARGEST_DENOMINATOR = 1_000
_REDUCTION_ROUNDS = 50


def whole_columns(matrix: Floats) -> Integers | None:
    """An integer matrix with the same column space, or None if only fine fractions would do."""
    if (matrix == np.rint(matrix)).all() and np.abs(matrix).max() < _LARGEST_ENTRY:
        return matrix.astype(np.int64)
    # Writing each row in terms of a few of them undoes any centring and scaling of scores.
    pivots = matrix[Cholesky(matrix @ matrix.T).independent]
    columns = []
    for column in np.linalg.lstsq(pivots.T, matrix.T, rcond=None)[0]:
        fractions = (Fraction(value) for value in np.unique(np.round(column % 1, 10)))
        scale = math.lcm(
            *(f.limit_denominator(_LARGEST_DENOMINATOR).denominator for f in fractions)
        )
        if scale > _LARGEST_DENOMINATOR:
            return None
        if np.abs(column * scale - np.rint(column * scale)).max() > 1e-7:
            return None
        columns.append(np.rint(column * scale))
    return np.transpose(columns).astype(np.int64)


def kernel(matrix: Integers) -> Integers | None:
    """A basis, in echelon form, of the integer rows v with v @ matrix = 0; None if it overflows."""
    height, width = matrix.shape
    rows = echelon(np.hstack([matrix, np.eye(height, dtype=np.int64)]))
    return None if rows is None else rows[~rows[:, :width].any(axis=1), width:]


def echelon(rows: Integers) -> Integers | None:
    """Rows that generate the same lattice, each starting, positive, later than the one before."""
    rows = rows.copy()
    waiting = np.ones(len(rows), dtype=bool)
    order = []
    for column in range(rows.shape[1]):
        while len(holding := np.flatnonzero(waiting & (rows[:, column] != 0))) > 1:
            holding = holding[::-1]  # late pivots keep the early cells out of other rows
            pivot = holding[np.abs(rows[holding, column]).argmin()]
            others = holding[holding != pivot]
            multiples = rows[others, column] // rows[pivot, column]
            changed = np.flatnonzero(rows[pivot])
            block = rows[others[:, None], changed] - multiples[:, None] * rows[pivot, changed]
            if np.abs(block).max() > _LARGEST_ENTRY:
                return None
            rows[others[:, None], changed] = block
        if len(holding):
            rows[holding] *= np.sign(rows[holding, column])
            waiting[holding] = False
            order.append(holding[0])
    return rows[order]


def shortened(basis: Integers, weights: Floats) -> Integers:
    """A basis of the same lattice whose rows are short in the norm Σ weight × entry²."""
    rows = basis.astype(float)
    for _ in range(_REDUCTION_ROUNDS if len(rows) else 0):
        rows = rows[np.argsort(rows**2 @ weights, kind="stable")]
        # Each row takes multiples of an earlier one only, so all can change at once.
        products = (rows * weights) @ rows.T
        lengths = products.diagonal()
        multiples = np.tril(np.rint(products / lengths), -1)
        gains = multiples * (2 * products - multiples * lengths)
        best = gains.argmax(axis=1)
        improved = np.flatnonzero(gains.max(axis=1) > 1e-9 * lengths)
        if not len(improved):
            break
        rows[improved] -= multiples[improved, best[improved], None] * rows[best[improved]]
    return rows.astype(np.int64)
