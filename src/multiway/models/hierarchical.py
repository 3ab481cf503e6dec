"""Hierarchical loglinear models of tables that fit in an array."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from multiway.arrays import Axes, Floats
from multiway.errors import UnsupportedError
from multiway.limits import MAX_LEVERAGE_CELLS
from multiway.models.contrasts import effects
from multiway.models.graphical.wide import ProductFit, fit_wide
from multiway.models.loglinear import LoglinearFamily, LoglinearFit
from multiway.results.family import Family
from multiway.results.fit import Fit
from multiway.solvers.designs.corner import CornerDesign
from multiway.solvers.fibres.fibre import Fibre
from multiway.solvers.loglinear.hierarchical import fit_hierarchical
from multiway.tables.table import Table

_FEW_PARAMETERS = 200


class HierarchicalFamily(LoglinearFamily):
    """The model with these generators, which must cover the table's axes."""

    def __init__(
        self,
        table: Table,
        generators: Sequence[Axes],
        *,
        offset: Floats | None = None,
        fixed: Axes | None = None,
    ) -> None:
        self.table = table
        self.generators = tuple(tuple(sorted(axes)) for axes in generators)
        self.offset, self.fixed = offset, fixed
        self._solve()

    def _solve(self) -> None:
        table, zeros = self.table, self.table.structural_zeros
        expected, rank, self.n_parameters = fit_hierarchical(
            table.sample_counts,
            self.generators,
            None if zeros is None else ~zeros,
            None if self.offset is None else self.offset.reshape(table.shape),
        )
        self.fitted = table.with_counts(expected)
        self.df = int(np.count_nonzero(expected > 0)) - rank

    @cached_property
    def design(self) -> CornerDesign:
        return CornerDesign(self.table.shape, self.generators)

    def leverage(self) -> Floats:
        """A decomposable model has a closed form, which needs no information matrix."""
        if self.n_parameters > _FEW_PARAMETERS and self.table.size <= MAX_LEVERAGE_CELLS:
            shape, design = self.table.shape, self.design
            fibre = Fibre(shape, design, self.observed, self.expected, self.df, self.offset)
            if fibre.leaves is not None:
                return fibre.spread(fibre.leverage)
        return super().leverage()

    def contains(self, smaller: Family) -> bool | None:
        plain = self.offset is None and smaller.offset is None
        if not (isinstance(smaller, HierarchicalFamily) and plain):
            return None
        varying = {axis for axis, seen in enumerate(self.occupied) if seen.sum() > 1}
        return all(
            any(varying.intersection(axes).issubset(mine) for mine in self.generators)
            for axes in smaller.generators
        )

    def _coordinates(self, predictor: Floats) -> Floats:
        if self.span.cells.all():
            return self.design.parameters_of(predictor)
        return super()._coordinates(predictor)

    def contrasts(self, coding: str) -> tuple[Sequence[str], Floats]:
        return effects(self.table, self.design, coding, self.occupied)

    def modifiers(self, axes: Axes) -> Axes:
        if self.offset is not None:
            return super().modifiers(axes)
        holding = (generator for generator in self.generators if set(axes) <= set(generator))
        return tuple(sorted(set().union(*holding) - set(axes)))


class HierarchicalFit(LoglinearFit):
    """A fitted hierarchical model."""

    def margin(self, *variables: str) -> Fit:
        """The fit seen on a few variables: its residuals, its mosaic and a test of that margin."""
        if self.family.offset is not None or self.table.structural_zeros is not None:
            raise UnsupportedError("a margin is not tested with an offset or structural zeros")
        return self._on_junction_tree.margin(*variables)

    @cached_property
    def _on_junction_tree(self) -> ProductFit:
        return fit_wide(self.table.complete(), self.model)
