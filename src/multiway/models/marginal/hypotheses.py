"""Wald and score tests of the constraints."""

from functools import partial

from multiway.arrays import Floats
from multiway.errors import UnsupportedError
from multiway.inference.delta import wald_test as design_based_test
from multiway.inference.p_values.trust import trusts_chi_squared
from multiway.models.marginal.family import MarginalFamily
from multiway.models.marginal.least_squares import NEYMAN, Departure
from multiway.models.marginal.simulation import simulated
from multiway.results.p_value import PValue, chi_squared_tail
from multiway.results.test import Test
from multiway.solvers.constraints.tangent import Tangent
from multiway.solvers.margins import ratio

_NAME = "Wald test of the constraints"


def wald_test(family: MarginalFamily) -> Test:
    """The constraints at the unconstrained fit, against their covariance there."""
    _refuse_inequalities(family, "Wald")
    if family.table.weighted:
        free, departure = _unconstrained(family, family.observed)
        gradient = free.tangent.influence(departure.gradient).T / family.n
        return design_based_test(_NAME, family.table, departure.values, gradient, ())
    statistic, df = _wald(family, family.observed)
    p = PValue.chi_squared(statistic, df)
    if not trusts_chi_squared(family.expected, df, NEYMAN, family.tangent.bearing() ** 2):
        p = simulated(family, partial(_wald_statistic, family), statistic, family.refit_cost)
    return Test(_NAME, statistic, df, p, chi_squared_tail(statistic, df))


def score_test(family: MarginalFamily) -> Test:
    """The score at the constrained fit: Pearson's X², or its part within the working model."""
    _refuse_inequalities(family, "score")
    if family.power != 0 or type(family) is not MarginalFamily:
        raise UnsupportedError("the score test needs the maximum-likelihood fit")
    statistic, df = _score(family), family.tangent.rank
    p = PValue.chi_squared(statistic, df)
    if family.tangent.span is None:
        p = family.p_value(1)
    elif family.table.weighted or family.sandwich:
        raise UnsupportedError("this score test takes the working model as true; use wald_test")
    elif not trusts_chi_squared(family.expected, df, 1, family.tangent.bearing()):
        p = simulated(family, partial(_refitted_score, family), statistic, family.refit_cost)
    return Test("Score test of the constraints", statistic, df, p, chi_squared_tail(statistic, df))


def _score(family: MarginalFamily) -> float:
    tangent = family.tangent
    free = Tangent(tangent.p, [], family.problem.strata, tangent.span)
    excess = free.project(family.observed - family.expected)
    return float(ratio(excess**2, family.expected).sum())


def _refitted_score(family: MarginalFamily, counts: Floats) -> float:
    return _score(family.refit(family.table.with_counts(counts)))


def _unconstrained(family: MarginalFamily, counts: Floats) -> tuple[MarginalFamily, Departure]:
    table = family.table if counts is family.observed else family.table.with_counts(counts)
    free = MarginalFamily(
        table, family.problem.restricted_by([], joint=True), sandwich=family.sandwich, starts=1
    )
    return free, Departure.at(free.optimum.p, family.tangent, "Wald's test")


def _wald(family: MarginalFamily, counts: Floats) -> tuple[float, int]:
    free, departure = _unconstrained(family, counts)
    if not len(departure.values):
        return 0.0, 0
    return departure.statistic(free.covariance_of(departure.gradient))


def _wald_statistic(family: MarginalFamily, counts: Floats) -> float:
    return _wald(family, counts)[0]


def _refuse_inequalities(family: MarginalFamily, name: str) -> None:
    if family.problem.has_inequalities:
        raise UnsupportedError(f"the {name} test is for equalities; use order_tests")
