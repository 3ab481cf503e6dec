"""Many small designs of binary variables, worked on at once. Arrays have a row for each."""

import numpy as np

from multiway.arrays import Floats, Mask

# With this ridge a dependent column's pivot is near its root, and that of any other far above.
_RIDGE, _LEAST_PIVOT = 1e-10, 3e-3
_ROUNDING = 1e-15  # of the diagonal: keeps the matrix regular however unequal the weights


def corner_matrix(size: int) -> Floats:
    """Cells by terms, both sets of variables held as bits: 1 where the cell contains the term."""
    sets = np.arange(size)
    return (sets[:, None] & sets == sets).astype(float)


class StackedDesigns:
    """Each design has the columns of `corner_matrix` that its row of `models` marks.

    The product of two columns is the column of their union, so X'WX is a gather from X'w.
    """

    def __init__(self, models: Mask) -> None:
        count, size = models.shape
        terms = np.argsort(~models, axis=1, kind="stable")[:, : models.sum(axis=1).max()]
        self._held = np.take_along_axis(models, terms, axis=1)
        # Shorter designs are padded with a place past the last term, which always holds zero.
        terms[~self._held] = size
        rows = np.arange(count)[:, None] * (size + 1)
        self._terms = rows + terms
        self._unions = rows[:, None] + np.minimum(terms[:, :, None] | terms[:, None], size)
        self._matrix = np.pad(corner_matrix(size), ((0, 0), (0, 1)))

    def independent(self, cells: Mask) -> Mask:
        """The terms of each design that form a basis on some cells; earlier ones come first."""
        gram = self._gram(cells.astype(float))
        np.einsum("mii->mi", gram)[:] += _RIDGE
        pivots = np.linalg.cholesky(gram).diagonal(0, 1, 2).astype(float)
        return self._by_term(pivots)[:, :-1] > _LEAST_PIVOT

    def project(self, values: Floats, weights: Floats) -> Floats:
        """X (X'WX)⁻¹ X'v. The designs must have full rank where the weights are positive."""
        gram = self._gram(weights)
        diagonal = np.einsum("mii->mi", gram)
        diagonal += np.where(self._held, _ROUNDING * diagonal, 1)
        right = (values @ self._matrix).take(self._terms)
        return self._by_term(np.linalg.solve(gram, right[:, :, None])[:, :, 0]) @ self._matrix.T

    def _gram(self, weights: Floats) -> Floats:
        return (weights @ self._matrix).take(self._unions)

    def _by_term(self, values: Floats) -> Floats:
        spread = np.zeros((len(values), self._matrix.shape[1]))
        spread.put(self._terms, values)
        return spread
