"""A design with a large block of group indicators, which is solved for in closed form.

Quasi-symmetry on 300 levels has 45,150 such columns and 599 others; only the 599 are factored.
"""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from multiway.arrays import Floats, Integers, Mask
from multiway.solvers.cholesky import Cholesky
from multiway.solvers.designs.design import Information, Span
from multiway.solvers.designs.sparse_design import SparseDesign
from multiway.solvers.margins import ratio

_BATCH = 2**22  # entries at a time: the means of large groups fill the rows


class EliminatedDesign(SparseDesign):
    """A matrix whose columns `block` are indicators of the groups that `groups` puts cells in."""

    def __init__(self, matrix: csr_array, block: slice, groups: Integers) -> None:
        super().__init__(matrix)
        self.block, self.groups = block, groups
        self.n_groups: int = block.stop - block.start
        self.others: Integers = np.delete(np.arange(self.n_parameters), block)
        self.rest: csr_array = self.matrix[:, self.others]

    def span(self, cells: Mask) -> "EliminatedSpan":
        return EliminatedSpan(self, cells)

    def gram_along(self, directions: Floats, weights: Floats) -> Floats:
        cells = np.flatnonzero(weights)
        moves = self.matrix[cells] @ directions
        return moves.T * weights[cells] @ moves


class EliminatedSpan(Span):
    """The span, found from how the other columns differ from one anchor cell in each group."""

    design: EliminatedDesign

    def __init__(self, design: EliminatedDesign, cells: Mask) -> None:
        super().__init__(design, cells)
        members = np.flatnonzero(cells)
        anchors = np.zeros(design.n_groups, dtype=int)
        anchors[design.groups[members]] = members
        self.occupied: Mask = np.bincount(design.groups[members], minlength=design.n_groups) > 0
        self.anchored: csr_array = design.rest[anchors]
        self._all_differences = design.rest - self.anchored[design.groups]
        self.within = Span(SparseDesign(self._all_differences), cells)

    @property
    def rank(self) -> int:
        return int(self.occupied.sum()) + self.within.rank

    @cached_property
    def columns(self) -> Integers:
        groups = self.design.block.start + np.flatnonzero(self.occupied)
        return np.sort(np.append(self.design.others[self.within.columns], groups))

    @cached_property
    def differences(self) -> SparseDesign:
        """The independent columns among the differences."""
        return SparseDesign(self._all_differences[:, self.within.columns])

    def directions_within(self, outer: Span) -> Floats:
        reduced = self.within.directions_within(Span(self.within.design, outer.cells))
        directions = np.zeros((self.design.n_parameters, reduced.shape[1]))
        directions[self.design.others] = reduced
        groups = np.flatnonzero(self.occupied)
        directions[self.design.block.start + groups] = -(self.anchored[groups] @ reduced)
        return directions

    def coordinates(self, values: Floats) -> Floats:
        known = np.where(self.cells, values, 0.0)
        return self.information(self.cells.astype(float)).solve(self.design.collect(known))

    def information(self, weights: Floats) -> "EliminatedInformation":
        return EliminatedInformation(self, weights)


class EliminatedInformation(Information):
    """X'WX, known by its diagonal block and that block's Schur complement."""

    design: EliminatedDesign

    def __init__(self, span: EliminatedSpan, weights: Floats) -> None:
        design = self.design = span.design
        self.weights, self._span = weights, span
        totals = np.bincount(design.groups, weights, design.n_groups).astype(float)
        self._per_total = ratio(np.ones(design.n_groups), totals)
        shares = weights * self._per_total[design.groups]
        places = design.groups, np.arange(design.n_cells)
        averaging = csr_array((shares, places), (design.n_groups, design.n_cells))
        self._means = SparseDesign(averaging @ span.differences.matrix)
        self._factor = Cholesky(span.differences.gram(weights) - self._means.gram(totals), 1e-15)

    def solve(self, score: Floats) -> Floats:
        design, span = self.design, self._span
        by_group, free = score[design.block], span.within.columns
        # A column is its differences plus its anchors' values, which the groups take up.
        rest = (score[design.others] - span.anchored.T @ by_group)[free]
        slopes = np.zeros_like(score[design.others])
        slopes[free] = self._factor.solve(rest - self._means.collect(by_group))
        step = np.empty(score.shape)
        step[design.others] = slopes
        levels = (by_group.T * self._per_total).T - self._means.apply(slopes[free])
        step[design.block] = levels - span.anchored @ slopes
        return step

    def inverse(self) -> Floats:
        self.design.check_size()
        return self.solve(np.eye(self.design.n_parameters))

    def leverage(self) -> Floats:
        groups, inverse = self.design.groups, self._factor.inverse()
        differences, variances = self._span.differences.matrix, self._per_total[groups]
        height = _BATCH // max(len(inverse), 1) + 1
        for rows in (slice(first, first + height) for first in range(0, len(groups), height)):
            centred = SparseDesign(differences[rows] - self._means.matrix[groups[rows]])
            variances[rows] += centred.quadratic(inverse)
        return np.clip(self.weights * variances, 0, 1)
