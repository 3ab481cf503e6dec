"""A design with few columns and few zeros."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from multiway.arrays import Floats, Mask
from multiway.solvers.designs.sparse_design import SparseDesign


class DenseDesign(SparseDesign):
    """Cells by parameters in an array, for products that BLAS does faster than sparse code."""

    def __init__(self, array: Floats) -> None:
        self.array = array
        self.n_cells, self.n_parameters = array.shape

    @cached_property
    def matrix(self) -> csr_array:
        """The sparse form, for what is seldom asked."""
        return csr_array(self.array)

    def apply(self, parameters: Floats) -> Floats:
        return self.array @ parameters

    def collect(self, values: Floats) -> Floats:
        return self.array.T @ values

    def gram(self, weights: Floats) -> Floats:
        return self.array.T * weights @ self.array

    def quadratic(self, matrix: Floats) -> Floats:
        return (self.array @ matrix * self.array).sum(axis=1)

    def in_empty_margin(self, counts: Floats) -> Mask:
        empty = (self.array.min(axis=0) >= 0) & (self.collect(counts) == 0)
        return np.asarray(self.array[:, empty].any(axis=1))
