"""The family of a marginal model."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from multiway.arrays import Floats
from multiway.inference.p_values.trust import trusts_chi_squared
from multiway.inference.sampling import covariance
from multiway.models.base import ModelFamily
from multiway.models.marginal.constraint import Scope
from multiway.models.marginal.problem import Optimum, Problem, possible_cells
from multiway.models.marginal.quantities import estimates
from multiway.results.estimate import Estimates
from multiway.results.family import Family
from multiway.results.notes import occupied_levels
from multiway.results.p_value import PValue
from multiway.solvers.constraints.restrictions import Contrasts
from multiway.solvers.constraints.tangent import Tangent, totals_by
from multiway.solvers.margins import ratio
from multiway.tables.table import Table

_WELL_FILLED = 20


class MarginalFamily(ModelFamily):
    """The solution of a `Problem` for one table.

    Args:
        power: of the divergence that is minimised.
        sandwich: whether standard errors take the variance of the counts from the data.
    """

    def __init__(
        self,
        table: Table,
        problem: Problem,
        *,
        power: float = 0.0,
        sandwich: bool = False,
        starts: int | None = None,
    ) -> None:
        self.table, self.problem, self.power, self.sandwich = table, problem, power, sandwich
        self.fixed = table.axes(problem.specification.fixed)
        self.optimum = self._solve(starts)
        self.fitted = table.with_counts(self.optimum.p * table.n)

    def _solve(self, starts: int | None) -> Optimum:
        return self.problem.solve(self.observed, self.power, starts)

    def refit(self, table: Table) -> "MarginalFamily":
        """From one start, for speed: a worse branch only makes a bootstrap test cautious."""
        problem = self._primed.suiting(table)
        return type(self)(table, problem, power=self.power, sandwich=self.sandwich, starts=1)

    @cached_property
    def _primed(self) -> Problem:
        """A fit that leaves no cell empty halves the steps of a refit; one that does misleads."""
        problem, p = self.problem, self.optimum.p
        return replace(problem, near=p) if p[problem.allowed].all() else problem

    @property
    def refit_cost(self) -> float:
        return self.problem.cost

    @property
    def core(self) -> "MarginalFamily":
        """The fit on the variables that the constraints name."""
        return self

    @cached_property
    def tangent(self) -> Tangent:
        """The model to first order at the fit."""
        problem, optimum = self.problem, self.optimum
        return Tangent(optimum.p, optimum.pieces, problem.strata, problem.span(self.face))

    @cached_property
    def df(self) -> int:  # type: ignore[override]
        span = self.tangent.span
        left_out = 0 if span is None else int(self.face.sum()) - span.rank
        return left_out + self.tangent.rank

    @cached_property
    def n_parameters(self) -> int:  # type: ignore[override]
        allowed = self.problem.allowed
        if np.array_equal(allowed, self.face):
            return int(allowed.sum()) - self.df
        # Zeros do not lower the number, so it is found on a table that has none.
        filled = self.table.with_counts(self.observed + allowed * (self.n / allowed.sum() / 100))
        charged = self.problem.restricted_by(
            [r for r in self.problem.restrictions if not r.inequality]
        )
        rank = MarginalFamily(filled, charged, starts=1).df
        return int(allowed.sum()) - max(rank, self.df)

    def p_value(self, power: float) -> PValue:
        if self.df and not self.table.weighted and self.trusts_chi_squared(power):
            return PValue.chi_squared(self.divergence(power), self.df)
        return super().p_value(power)

    def trusts_chi_squared(self, power: float) -> bool:
        """The usual rule, or one in which a cell counts as far as the constraints bear on it.

        Few constraints on well-filled margins leave chi-squared sound even if most cells are empty.
        """
        if trusts_chi_squared(self.expected, self.df, power):
            return True
        for each in self.problem.restrictions:
            if not isinstance(each, Contrasts):
                return False
            totals = each.sums @ self.optimum.p * self.n
            if each.log and totals[each.sums @ self.problem.allowed > 0].min() < _WELL_FILLED:
                return False
        shares = np.minimum(3 * (1 - self.leverage()) ** 2, 1)
        return self.tangent.span is None and trusts_chi_squared(
            self.expected, self.df, power, shares
        )

    def leverage(self) -> Floats:
        return self.tangent.leverage()

    def project(self, change: Floats) -> Floats:
        return self.tangent.project(change)

    def coefficients(self, coding: str, level: float) -> Estimates:
        return estimates(self, level, coefficients=True)

    def linearised(self) -> tuple[Tangent, Floats]:
        """Where estimates are expanded, and the step from there to the estimate."""
        return self.tangent, np.zeros(self.table.size)

    def covariance_of(self, gradient: Floats) -> Floats:
        """The covariance of functions of the fit, from their derivatives by its probabilities."""
        tangent, _ = self.linearised()
        influence = tangent.influence(gradient) / self.n
        if self.table.weighted:
            return covariance(self.table, influence.T)
        counts = self.observed if self.sandwich else tangent.p * self.n
        influence = tangent.centred(influence, counts)
        return (influence * counts) @ influence.T


class SpreadFamily(ModelFamily):
    """A fit to a margin, with the other variables following it as they do in the data."""

    def __init__(self, table: Table, core: MarginalFamily) -> None:
        self.table, self.core = table, core
        self.fixed = table.axes(core.problem.specification.fixed)
        scope = Scope(table, dict(zip(table.variables, occupied_levels(table), strict=True)), ())
        scope.live = {**scope.live, **core.problem.scope.live}
        self._places = scope.numbers(core.table.variables)
        self._allowed = possible_cells(scope) & core.problem.allowed[self._places]
        # A margin cell without records shares its fitted count evenly.
        weights = np.where(core.observed[self._places] > 0, self.observed, self._allowed)
        self._shares = ratio(weights, totals_by(self._places, weights)[self._places])
        self.fitted = table.with_counts(core.expected[self._places] * self._shares)

    @property
    def df(self) -> int:  # type: ignore[override]
        return self.core.df

    @property
    def n_parameters(self) -> int:  # type: ignore[override]
        return self.core.n_parameters + int(self._allowed.sum() - self.core.problem.allowed.sum())

    @property
    def regular(self) -> bool:
        return self.core.regular

    @property
    def refit_cost(self) -> float:
        return self.core.refit_cost + 10 * self.table.size

    def refit(self, table: Table) -> "SpreadFamily":
        return SpreadFamily(table, self.core.refit(table.margin(*self.core.table.variables)))

    def p_value(self, power: float) -> PValue:
        return self.core.p_value(power)

    def nested_p_value(self, larger: Family, df: int) -> PValue:
        if isinstance(larger, SpreadFamily) and larger.core.table == self.core.table:
            return self.core.nested_p_value(larger.core, df)
        return super().nested_p_value(larger, df)

    def leverage(self) -> Floats:
        return self.face * (1 - self._shares * (1 - self.core.leverage())[self._places])

    def project(self, change: Floats) -> Floats:
        summed = totals_by(self._places, change * self.face, self.core.table.size)
        return self.face * (
            change - self._shares * (summed - self.core.project(summed))[self._places]
        )

    def coefficients(self, coding: str, level: float) -> Estimates:
        return self.core.coefficients(coding, level)
