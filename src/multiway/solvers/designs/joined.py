"""A design that is never stored, with a few stored columns beside it."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array, hstack

from multiway.arrays import Floats, Integers, Mask
from multiway.solvers.designs.design import Design
from multiway.solvers.designs.sparse_design import SparseDesign


class JoinedDesign(Design):
    """The columns of `first`, then those of `second`; X'WX takes a pass for each of the latter."""

    def __init__(self, first: Design, second: SparseDesign) -> None:
        self._first, self._second = first, second
        self._cut = first.n_parameters
        self.n_cells, self.n_parameters = first.n_cells, first.n_parameters + second.n_parameters

    def apply(self, parameters: Floats) -> Floats:
        left, right = np.split(parameters, [self._cut])
        return self._first.apply(left) + self._second.apply(right)

    def collect(self, values: Floats) -> Floats:
        return np.append(self._first.collect(values), self._second.collect(values))

    def gram(self, weights: Floats) -> Floats:
        cross = np.array([self._first.collect(weights * column) for column in self._columns()])
        return np.block([[self._first.gram(weights), cross.T], [cross, self._second.gram(weights)]])

    def quadratic(self, matrix: Floats) -> Floats:
        left, right = slice(self._cut), slice(self._cut, None)
        total = self._first.quadratic(matrix[left, left])
        total += self._second.quadratic(matrix[right, right])
        crosses = matrix[right, left] + matrix[left, right].T
        for column, cross in zip(self._columns(), crosses, strict=True):
            total += column * self._first.apply(cross)
        return total

    def rows(self, cells: Integers) -> csr_array:
        return hstack([self._first.rows(cells), self._second.rows(cells)], format="csr")

    def in_empty_margin(self, counts: Floats) -> Mask:
        return self._first.in_empty_margin(counts) | self._second.in_empty_margin(counts)

    def _columns(self) -> Iterator[Floats]:
        return map(self._second.column, range(self._second.n_parameters))
