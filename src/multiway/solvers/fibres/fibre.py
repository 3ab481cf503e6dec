"""The fibre of a table: all tables with its sufficient statistics under a loglinear model.

Given those statistics, a table y has a chance proportional to Π exp(offset × y) / y!, whatever
the parameters. Every table of the fibre has the same fitted counts.
"""

import math
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from multiway.arrays import Axes, Floats, Integers, Shape
from multiway.solvers.designs.corner import CornerDesign
from multiway.solvers.designs.design import Design, Information
from multiway.solvers.fibres import lattice
from multiway.solvers.loglinear.hypergraph import Leaf, peel
from multiway.solvers.margins import ratio, spread_margin, spread_shape

MAX_LATTICE_CELLS = 600
"""Cells with a positive fit for which an integer basis of the moves is worked out."""


class Fibre:
    """A fitted loglinear model, cut down to the cells with a positive fit.

    Attributes:
        cells: the places of those cells in the flat table. Tables and moves have only these.
    """

    def __init__(
        self,
        shape: Shape,
        design: Design,
        counts: Floats,
        expected: Floats,
        df: int,
        offset: Floats | None = None,
    ) -> None:
        self.shape, self.design, self.df = shape, design, df
        self.cells = np.flatnonzero(expected)
        self.observed: Floats = counts[self.cells]
        self.expected: Floats = expected[self.cells]
        self.offset = None if offset is None else offset[self.cells]
        self.n = round(self.observed.sum())

    @cached_property
    def whole(self) -> bool:
        """Whether the counts are whole numbers, without which there is no fibre to sample."""
        return self.n < 2**53 and bool((self.observed == np.rint(self.observed)).all())

    @cached_property
    def counts(self) -> Integers:
        """The data as a table of the fibre."""
        return self.observed.astype(np.int64)

    def spread(self, values: Floats | Integers) -> Floats:
        """Values on the fibre's cells as a full flat table."""
        table = np.zeros(self.design.n_cells)
        table[self.cells] = values
        return table

    def log_weights(self, tables: Integers) -> Floats:
        """The log of each table's chance, up to a constant."""
        weights = -gammaln(tables + 1.0).sum(axis=-1)
        return weights if self.offset is None else weights + tables @ self.offset

    @property
    def is_multinomial(self) -> bool:
        """Whether only the total is fixed."""
        return len(self.cells) - self.df == 1

    @cached_property
    def leaves(self) -> list[Leaf] | None:
        """For a decomposable model, its generators in an order in which they can be joined."""
        if not isinstance(self.design, CornerDesign) or self.offset is not None:
            return None
        core, leaves = peel(self.design.generators)
        covered = {axis for leaf in leaves for axis in leaf.axes}
        if any(core) or any(size > 1 for a, size in enumerate(self.shape) if a not in covered):
            return None
        emptied = np.count_nonzero(self.design.in_empty_margin(self.spread(self.expected)))
        has_other_zeros = emptied + len(self.cells) < self.design.n_cells
        return None if has_other_zeros else leaves[::-1]

    @cached_property
    def matrix(self) -> Integers | None:
        """Cells by sufficient statistics, in whole numbers; None if there is no such matrix."""
        return lattice.whole_columns(self.design.rows(self.cells).toarray())

    @cached_property
    def basis(self) -> Integers | None:
        """Moves that generate all others, in echelon form; None if they are out of reach."""
        if len(self.cells) > MAX_LATTICE_CELLS or self.matrix is None:
            return None
        return lattice.kernel(self.matrix)

    @cached_property
    def short_basis(self) -> Integers | None:
        """Moves that generate all others and that random tables can often take."""
        return None if self.basis is None else lattice.shortened(self.basis, self.stiffness)

    @cached_property
    def stiffness(self) -> Floats:
        """A table can take the move v with a chance of about exp(-Σ stiffness × v² / 2)."""
        return np.log1p(1 / self.expected)

    def margin_numbers(self, axes: Axes) -> Integers:
        """For each cell, its place in the margin on `axes`."""
        shape = spread_shape(self.shape, axes)
        places = np.arange(math.prod(shape)).reshape(shape)
        return np.broadcast_to(places, self.shape).reshape(-1)[self.cells]

    def smooth(self, values: Floats) -> Floats:
        """X (X'WX)⁻ X' values, with the fitted counts as W."""
        table = self.spread(values)
        if self.leaves is None:
            solved = self._information.solve(self.design.collect(table))
            return self.design.apply(solved)[self.cells]
        return self._over_cliques(table)

    @cached_property
    def predictor_variance(self) -> Floats:
        """The variance of each log fitted count: the leverage over the fitted count."""
        if self.leaves is None:
            return self._information.leverage()[self.cells] / self.expected
        return self._over_cliques(None)

    @property
    def leverage(self) -> Floats:
        """The diagonal of the hat matrix."""
        return np.clip(self.expected * self.predictor_variance, 0, 1)

    @cached_property
    def _information(self) -> Information:
        expected = self.spread(self.expected)
        return self.design.span(expected > 0).information(expected)

    def _over_cliques(self, values: Floats | None) -> Floats:
        """A decomposable model's projection is a signed sum of projections on margins."""
        expected = self.spread(self.expected).reshape(self.shape)

        def on_margin(axes: Axes) -> Floats:
            totals = spread_margin(expected, axes)
            if values is None:
                return ratio(np.ones_like(totals), totals)
            return ratio(spread_margin(values.reshape(self.shape), axes), totals)

        total = np.zeros(self.shape) + on_margin(())
        for leaf in self.leaves or ():
            total += on_margin(leaf.axes) - on_margin(leaf.separator)
        return total.reshape(-1)[self.cells]
