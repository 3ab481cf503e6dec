"""The test of proportional odds."""

import numpy as np

from multiway.errors import ConvergenceError, UnsupportedError
from multiway.inference.p_values.bootstrap import resampled_p
from multiway.inference.p_values.monte_carlo import Simulation
from multiway.inference.surveys.coefficient_tests import design_based_p
from multiway.models.logit.family import ResponseFamily
from multiway.results.p_value import PValue, chi_squared_tail
from multiway.results.test import Test
from multiway.solvers.cholesky import Cholesky
from multiway.solvers.regression.response_fit import ResponseFit, Stack
from multiway.tables.table import Table

_FEWEST_EXPECTED = 5  # for a free coefficient: below it the score test rejects too often
_MOST_REFIT_COST = 10**6


def parallel_test(family: ResponseFamily) -> Test:
    """The score test against the model with its own slopes at each cut.

    That model is never fitted, so the test exists also where its curves would cross.
    """
    solution, model = family.solution, family.model
    stack = solution.stack
    if len(stack.places) == 1 or stack.separate.all():
        raise UnsupportedError("the test needs an ordinal model with effects common to its cuts")
    wider = Stack(stack.design, len(stack.places), np.ones(len(stack.separate), dtype=bool))
    statistic, factor = _score_statistic(solution, wider)
    df = factor.rank - solution.rank
    if df <= 0:
        p = PValue.chi_squared(0, 0)
    elif family.table.weighted:
        inverse = factor.inverse()
        robust = inverse @ family.patterns.design_covariance(solution.scores(wider), family.levels)
        places = wider.places[:, ~stack.separate]
        steps = np.eye(wider.size)[places[1:].ravel()] - np.eye(wider.size)[places[:-1].ravel()]
        naive, robust = steps @ inverse @ steps.T, steps @ robust @ inverse @ steps.T
        p = design_based_p(statistic, naive, robust, family.interval_df)
    elif _is_dense(family) or family.refit_cost > _MOST_REFIT_COST:
        p = PValue.chi_squared(statistic, df)
    else:
        p = _bootstrapped(family, wider, statistic)
    odds = (model.kind, model.link) == ("cumulative", "logit")
    name = f"Score test of {'proportional odds' if odds else 'parallel effects'}"
    return Test(name, statistic, df, p, chi_squared_tail(statistic, df))


def _score_statistic(solution: ResponseFit, wider: Stack) -> tuple[float, Cholesky]:
    point = solution.point()
    score = wider.collect(point.derivatives(solution.counts)[0])
    information = wider.information(point.derivatives(solution.expected)[1])
    factor = Cholesky(information)
    return max(float(score @ factor.solve(score)), 0.0), factor


def _is_dense(family: ResponseFamily) -> bool:
    """Whether each level is expected often enough, for each coefficient and in each group."""
    solution = family.solution
    expected = solution.expected
    totals = [
        np.bincount(row, level) for row in family.patterns.codes.values() for level in expected
    ]
    scored = family.coding.scores
    names = [name for name in family.patterns.codes for _ in expected]
    fewest = [t[t > 0].min() for name, t in zip(names, totals, strict=True) if name not in scored]
    fewest.append(expected.sum(axis=1).min() / family.coding.size)
    fractional = (solution.totals != np.rint(solution.totals)).any()
    return bool(min(fewest) >= _FEWEST_EXPECTED or fractional)


def _bootstrapped(family: ResponseFamily, wider: Stack, statistic: float) -> PValue:
    compact = family.compact

    def of_table(table: Table) -> float:
        return _score_statistic(compact.resolved(table.counts).solution, wider)[0]

    cost = family.refit_cost
    return resampled_p(compact, of_table, statistic, cost, Simulation(), (ConvergenceError,))
