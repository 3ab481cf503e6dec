"""Hierarchical models of tables too wide for an array, fitted by their prime components."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

from multiway.errors import LimitError, UnsupportedError, listing
from multiway.formula.model import Model, maximal
from multiway.models.graphical.coefficients import WideCoefficients
from multiway.models.graphical.fitted_margin import MarginFamily
from multiway.models.graphical.product import Margins, ProductFamily
from multiway.results.estimate import Estimates
from multiway.results.family import Family
from multiway.results.fit import Fit
from multiway.results.notes import empty_level_notes
from multiway.solvers.designs.corner import CornerDesign
from multiway.solvers.graphs.factorisation import Factorisation, prime_components
from multiway.solvers.graphs.junction import JunctionTree
from multiway.tables.cliques import Cliques
from multiway.tables.table import Table, check_complete
from multiway.text import Summary, fixed, number, plural

if TYPE_CHECKING:
    import pandas as pd

_LONGEST_TITLE = 200


def fit_wide(
    table: Table, model: Model, *, notes: Iterable[str] = (), margins: Margins | None = None
) -> "ProductFit":
    """Fit a hierarchical model that names all the table's variables, without a full array."""
    generators = [tuple(sorted(table.axes(generator))) for generator in model.generators]
    tree = JunctionTree.covering(generators, table.shape)
    plan = Factorisation(tree, prime_components(tree, generators))
    return ProductFit(model, WideFamily(table, plan, margins), notes)


class WideFamily(ProductFamily):
    """A hierarchical model, with a block for each prime component."""

    @property
    def loglinear(self) -> bool:  # type: ignore[override]
        """Whether the methods of loglinear fits apply; they work cell by cell."""
        return self.is_dense

    def contains(self, smaller: Family) -> bool | None:
        if not isinstance(smaller, WideFamily):
            return None
        own = self.plan.generators
        return set(maximal([*own, *smaller.plan.generators])) == set(maximal(own))

    @cached_property
    def design(self) -> CornerDesign:
        if not self.is_dense:
            raise UnsupportedError("a wide fit has this only on a margin: use fit.margin(...)")
        return CornerDesign(self.table.shape, self.plan.generators)

    def coefficients(self, coding: str, level: float) -> Estimates:
        return WideCoefficients(self, coding).estimates(level)


class ProductFit(Fit):
    """A fit that never forms the whole table. `fitted` gives any margin or slice on demand."""

    family: ProductFamily

    @cached_property
    def fitted(self) -> Table:
        """The expected counts, on the scale of the counts or of the sampling weights."""
        family = self.family
        return self.table.with_counts(Cliques(family.product, family.n / family.scale))

    @property
    def asymptotic_p(self) -> float | None:
        """The textbook chi-squared tail of G², which means little on a wide table."""
        return 1.0 if self.df > 10**300 else super().asymptotic_p

    @cached_property
    def dissimilarity(self) -> float:
        """The share of records that would have to change cell; NaN for a wide lazy frame."""
        hidden = self.table.storage.lazy and not self.family.is_dense
        return math.nan if hidden else super().dissimilarity

    def margin(self, *variables: str) -> Fit:
        """The fit seen on a few variables: its residuals, its mosaic and a test of that margin."""
        observed = self.table.margin(*variables)
        check_complete(observed)
        title = f"The margin of {listing(observed.variables)} under the fitted model"
        return Fit(title, MarginFamily(self.family, observed))

    def residuals(self, kind: str = "pearson") -> "pd.Series":
        """Residuals by cell, if the table fits in an array; otherwise use `margin`."""
        if not self.family.is_dense:
            raise LimitError("a wide fit has residuals on a margin: fit.margin(...).residuals()")
        return super().residuals(kind)

    def table_notes(self) -> tuple[str, ...]:
        table = self.table
        notes = table.notes
        if table.incomplete:
            how = (
                "each clique uses the records that answer it, as if missing completely at random, "
                "and G² is that of the filled-in margins"
                if table.storage.lazy
                else "they are used by EM as missing at random, and G² compares each pattern of "
                "gaps with its own saturated model"
            )
            share = f"{number(table.incomplete)} of {plural(table.n + table.incomplete, 'record')}"
            notes = (*notes[:-1], f"{share} lack some answer: {how}")
        if table.weighted and not self.family.is_dense:
            notes += ("each test uses the mean design effect of the variables that it concerns",)
        return notes

    def zero_notes(self) -> list[str]:
        if self.family.is_dense:
            return super().zero_notes()
        notes = empty_level_notes(self.table.levels, self.family.occupied)
        if (lost := self.n_parameters - self.family.rank) > 0:
            notes.append(f"zeros in the margins leave {plural(lost, 'parameter')} with no estimate")
        return notes

    def summary(self) -> Summary:
        title = str(self.model)
        if self.family.is_dense and len(title) <= _LONGEST_TITLE:
            return super().summary()
        cliques = self.family.plan.tree.cliques
        lines = [
            f"G² {fixed(self.g2)} on {number(self.df)} df, {self.p}",
            f"AIC {fixed(self.aic)}, BIC {fixed(self.bic)}, "
            f"{plural(self.n_parameters, 'parameter')}, n = {number(self.n, 6)}",
            f"{plural(len(self.table.shape), 'variable')} in "
            f"{plural(len(cliques), 'clique table')} "
            f"of at most {plural(max(map(len, cliques)), 'variable')}",
        ]
        if len(title) > _LONGEST_TITLE:
            title = f"{title[:_LONGEST_TITLE]}…"
        return Summary(title, [*lines, *self.details()], self.notes)
