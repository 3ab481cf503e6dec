"""The parametric bootstrap, for a model that has no sufficient statistics to condition on."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from multiway.arrays import Floats
from multiway.errors import ConvergenceError, InputError
from multiway.inference.p_values.monte_carlo import WORK, Simulation, run_simulation
from multiway.limits import fits_in_array
from multiway.results.family import Family
from multiway.results.p_value import PValue
from multiway.solvers.designs.corner import CornerDesign
from multiway.solvers.fibres.poisson_moments import term_moments
from multiway.solvers.loglinear.hypergraph import is_decomposable
from multiway.tables.table import Table

MAX_REFIT_COST = 3 * 10**6
"""The work of one refit, in hypergeometric draws, past which a default p-value is not tried."""

Failures = tuple[type[Exception], ...]


def bootstrap_p(
    family: Family, power: float, larger: Family | None, simulation: Simulation
) -> PValue:
    """The p-value of a power divergence, or of the fall in G² to `larger`, by refitting."""
    cost = bootstrap_cost(family, larger)
    statistic = partial(_refitted, family, power, larger)
    return resampled_p(family, statistic, _statistic(family, power, larger), cost, simulation)


def resampled_p(
    null: Family,
    statistic: Callable[[Table], float],
    observed: float,
    cost: float,
    simulation: Simulation,
    failures: Failures = (ConvergenceError, InputError),
) -> PValue:
    """The p-value of any statistic, on tables drawn from `null`.

    A table whose statistic raises one of `failures` counts against rejecting.
    """
    draw = partial(_draw, null, statistic, failures)
    return run_simulation(draw, observed, cost, simulation, "simulated by the parametric bootstrap")


def bootstrap_cost(family: Family, larger: Family | None) -> float:
    """That of one table, to which the model is refitted, and the larger one if there is any."""
    return refit_cost(family) + (0 if larger is None else refit_cost(larger))


def refit_cost(family: Family) -> float:
    """The family's own `refit_cost`, or else a guess from its size, in hypergeometric draws."""
    cells = min(family.table.size, len(family.pairs[0]))
    guess = WORK / 200 + cells * family.n_parameters + family.n_parameters**3 / 50
    design = family.design if family.loglinear and fits_in_array(family.table.shape) else None
    if isinstance(design, CornerDesign) and is_decomposable(design.generators):
        guess = WORK / 500 + 2 * cells
    return float(getattr(family, "refit_cost", guess))


def _draw(
    null: Family,
    statistic: Callable[[Table], float],
    failures: Failures,
    rng: np.random.Generator,
    size: int,
) -> Floats:
    statistics = np.full(size, np.inf)
    for sample in range(size):
        table = null.simulate(rng)
        with suppress(*failures):
            statistics[sample] = statistic(table)
    return statistics


def _refitted(family: Family, power: float, larger: Family | None, table: Table) -> float:
    other = None if larger is None else larger.refit(table)
    return _statistic(family.refit(table), power, other)


def _statistic(family: Family, power: float, larger: Family | None) -> float:
    """The statistic, standardised so that its distribution depends little on the parameters.

    A fit is more uneven than the truth, so tables drawn from it are sparser than the data. Left
    as it is, their G² would run too low.
    """
    if larger is not None:
        return family.g2 - larger.g2
    value = family.divergence(power)
    if power <= -1 or not fits_in_array(family.table.shape):
        return value
    expected = family.pairs[1]
    expected = expected[expected > 1e-12]
    moments = term_moments(expected, power)
    free = max(family.df, 0) / len(expected)
    return (value - free * moments.mean.sum()) / math.sqrt(free * moments.ee.sum() + 1e-6)
