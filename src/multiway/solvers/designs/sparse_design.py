"""A design given as a sparse matrix."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from multiway.arrays import Floats, Integers, Mask
from multiway.solvers.designs.design import Design

_BLOCK_ENTRIES = 2**22


class SparseDesign(Design):
    """Cells by parameters; the columns need not be independent."""

    def __init__(self, matrix: csr_array | Floats) -> None:
        self.matrix = csr_array(matrix, dtype=float)
        self.n_cells, self.n_parameters = self.matrix.shape

    @cached_property
    def _transposed(self) -> csr_array:
        return self.matrix.T.tocsr()

    def apply(self, parameters: Floats) -> Floats:
        return self.matrix @ parameters

    def collect(self, values: Floats) -> Floats:
        return self._transposed @ values

    def gram(self, weights: Floats) -> Floats:
        weighted = self._transposed.copy()
        weighted.data *= weights[weighted.indices]
        return (weighted @ self.matrix).toarray()

    def quadratic(self, matrix: Floats) -> Floats:
        height = max(_BLOCK_ENTRIES // max(self.n_parameters, 1), 1)
        blocks = (self.matrix[start : start + height] for start in range(0, self.n_cells, height))
        return np.concatenate([block.multiply(block @ matrix).sum(axis=1) for block in blocks])

    def rows(self, cells: Integers) -> csr_array:
        return self.matrix[cells]

    def column(self, number: int) -> Floats:
        """One column of X."""
        rows = self._transposed
        entries = slice(rows.indptr[number], rows.indptr[number + 1])
        return np.bincount(rows.indices[entries], rows.data[entries], self.n_cells).astype(float)

    def in_empty_margin(self, counts: Floats) -> Mask:
        sizes = abs(self._transposed)
        one_signed = np.abs(self._transposed.sum(axis=1)) == sizes.sum(axis=1)
        return sizes.T @ (one_signed & (sizes @ counts == 0)) > 0
