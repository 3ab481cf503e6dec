"""A design whose rows are looked up in a few small matrices.

Each block of columns depends on a few variables only. So X'WX needs one weighted two-way table
for each pair of blocks, however many columns they have.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from multiway.arrays import Floats, Integers
from multiway.solvers.designs.sparse_design import SparseDesign


class Block(NamedTuple):
    """Row i of the design has `matrix[rows[i]]` in the places `columns`."""

    matrix: Floats
    rows: Integers
    columns: Integers


class BlockDesign(SparseDesign):
    """Blocks that share out the columns between them."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self._blocks = blocks
        self.n_cells = len(blocks[0].rows)
        self.n_parameters = sum(len(block.columns) for block in blocks)

    @cached_property
    def matrix(self) -> csr_array:
        """The sparse form, for what is seldom asked."""
        joined = hstack([csr_array(block.matrix)[block.rows] for block in self._blocks], "csr")
        return joined[:, np.argsort(np.concatenate([block.columns for block in self._blocks]))]

    def apply(self, parameters: Floats) -> Floats:
        first, *others = ((b.matrix @ parameters[b.columns]).take(b.rows, 0) for b in self._blocks)
        return sum(others, first)

    def collect(self, values: Floats) -> Floats:
        totals = np.empty(self.n_parameters)
        for matrix, rows, columns in self._blocks:
            totals[columns] = np.bincount(rows, values, len(matrix)) @ matrix
        return totals

    def gram(self, weights: Floats) -> Floats:
        gram = np.empty((self.n_parameters, self.n_parameters))
        margins = {}
        for (i, first), (j, second) in combinations(enumerate(self._blocks), 2):
            shape = len(first.matrix), len(second.matrix)
            places = first.rows * shape[1]
            places += second.rows
            table = np.bincount(places, weights, shape[0] * shape[1]).reshape(shape)
            if i == 0:
                margins[j] = table.sum(axis=0)
            if j == 1:
                margins[0] = table.sum(axis=1)
            cross = first.matrix.T @ table @ second.matrix
            gram[first.columns[:, None], second.columns] = cross
            gram[second.columns[:, None], first.columns] = cross.T
        for i, (matrix, rows, columns) in enumerate(self._blocks):
            margin = margins[i] if margins else np.bincount(rows, weights, len(matrix))
            gram[columns[:, None], columns] = matrix.T * margin @ matrix
        return gram
