"""Minimum chi-squared, Neyman's estimator and weighted least squares for loglinear models."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from multiway.arrays import Axes, Floats
from multiway.errors import UnsupportedError, check_choice
from multiway.models.loglinear import LoglinearFamily, LoglinearFit
from multiway.models.marginal.constraint import Scope
from multiway.models.marginal.least_squares import NEYMAN, large_sample_p, needs_counts
from multiway.models.marginal.problem import fixed_totals
from multiway.results.family import Family
from multiway.results.fit import Fit
from multiway.results.p_value import PValue, chi_squared_tail
from multiway.results.test import Test
from multiway.solvers.constraints.constrained import minimise
from multiway.solvers.constraints.tangent import totals_by
from multiway.solvers.designs.design import Information
from multiway.solvers.margins import ratio
from multiway.tables.table import Table
from multiway.text import Grid

ESTIMATORS = {
    "ml": ("maximum likelihood", 0.0),
    "minimum-chi-squared": ("minimum chi-squared", 1.0),
    "neyman": ("Neyman's minimum modified chi-squared", NEYMAN),
    "gsk": ("Grizzle-Starmer-Koch weighted least squares", NEYMAN),
}
"""Each estimator's name in words, and the power of the divergence that it minimises."""


class EstimatedFit(Fit):
    """A fit that knows its estimator, and the statistic which that minimises."""

    estimator: str = "ml"

    @cached_property
    def statistic(self) -> float:
        """What the estimator minimised: G², X², Neyman's X² or a weighted sum of squares."""
        family: Any = getattr(self.family, "core", self.family)
        if self.estimator == "gsk":
            return float(family.residual_statistic)
        return float(family.divergence(ESTIMATORS[self.estimator][1]))

    def estimator_test(self) -> Test:
        """The test of fit by `statistic`."""
        return self._estimator_test

    @cached_property
    def _estimator_test(self) -> Test:
        family = getattr(self.family, "core", self.family)
        name, power = ESTIMATORS[self.estimator]
        if self.estimator == "gsk" and not self.table.weighted:
            p = large_sample_p(family, self.statistic, self.df)
        else:
            p = self.p if power == 0 else family.p_value(power)
        return Test(name, self.statistic, self.df, p, chi_squared_tail(self.statistic, self.df))

    def details(self) -> list[str | Grid]:
        if self.estimator == "ml":
            return []
        test = self.estimator_test()
        return [f"By {test.name}: statistic {test.statistic:,.2f}, {test.p}"]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"estimator": self.estimator, "statistic": self.statistic}


class EstimatedLoglinearFit(EstimatedFit, LoglinearFit):
    """A loglinear model that is not fitted by maximum likelihood."""


class EstimatedLoglinear(LoglinearFamily):
    """The model of `likeliest`, on its facial set, by another estimator."""

    loglinear = False  # the fit is no function of the sufficient statistics
    residual_statistic: float

    def __init__(self, likeliest: LoglinearFamily, estimator: str) -> None:
        self._likeliest, self._estimator, self._design = likeliest, estimator, likeliest.design
        self.table, self.offset, self.fixed = likeliest.table, likeliest.offset, likeliest.fixed
        self.span, self.df, self.n_parameters = likeliest.span, likeliest.df, likeliest.n_parameters
        name, power = ESTIMATORS[estimator]
        face, fixed = likeliest.face, [self.table.variables[axis] for axis in self.fixed or ()]
        counts, strata = self.observed[face], Scope(self.table, {}, fixed).numbers(fixed)[face]
        if power == NEYMAN and not counts.all():
            raise needs_counts(name)
        if estimator == "gsk":
            shares = self._least_squares()
        else:
            totals, start = [fixed_totals(counts, strata)], likeliest.expected[face] / self.n
            shares = minimise(
                counts, totals, power=power, span=self.span, start=start
            ).probabilities
        expected = np.zeros(len(face))
        expected[face] = (
            shares * ratio(totals_by(strata, counts), totals_by(strata, shares))[strata]
        )
        self.fitted = self.table.with_counts(expected)

    def _least_squares(self) -> Floats:
        """Regress the log counts on the design, with the counts as weights."""
        face = self._likeliest.face
        logs = np.log(
            ratio(self.observed, self._likeliest.expected), np.zeros(len(face)), where=face
        )
        fitted = self.design.apply(
            self.information.solve(self.design.collect(self.observed * logs))
        )
        self.residual_statistic = float(self.observed @ (logs - fitted) ** 2)
        return self._likeliest.expected[face] * np.exp(fitted[face])

    @cached_property
    def information(self) -> Information:
        return self.span.information(self.observed if self._estimator == "gsk" else self.expected)

    def refit(self, table: Table) -> "EstimatedLoglinear":
        return EstimatedLoglinear(self._likeliest.refit(table), self._estimator)

    def p_value(self, power: float) -> PValue:
        if ESTIMATORS[self._estimator][1] != NEYMAN or self.table.weighted:
            return super().p_value(power)
        return large_sample_p(self, self.divergence(power), self.df)

    def contains(self, smaller: Family) -> bool | None:
        return self._likeliest.contains(getattr(smaller, "_likeliest", smaller))

    def contrasts(self, coding: str) -> tuple[Sequence[str], Floats]:
        return self._likeliest.contrasts(coding)

    def modifiers(self, axes: Axes) -> Axes:
        return self._likeliest.modifiers(axes)


def with_estimator(fit: Fit, estimator: str) -> Fit:
    """The model of a maximum-likelihood loglinear fit, by any of `ESTIMATORS`."""
    check_choice("estimator", estimator, ESTIMATORS)
    if estimator == "ml":
        return fit
    if not isinstance(fit.family, LoglinearFamily):
        raise UnsupportedError(f"estimator={estimator!r} is for loglinear and marginal models")
    result = EstimatedLoglinearFit(fit.model, EstimatedLoglinear(fit.family, estimator), fit._notes)
    result.estimator = estimator
    return result
