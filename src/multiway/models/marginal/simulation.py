"""The parametric bootstrap of any statistic, for tables too sparse for its large-sample tail."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from multiway.arrays import Floats
from multiway.errors import MultiwayError
from multiway.inference import conditional
from multiway.inference.bootstrap import MAX_REFIT_COST
from multiway.inference.monte_carlo import Simulation, run_simulation
from multiway.results.family import Family
from multiway.results.p_value import PValue


def simulated(
    null: Family, statistic: Callable[[Floats], float], observed: float, cost: float
) -> PValue:
    """The p-value of a function of the flat counts, on tables drawn from `null`."""
    if (null.observed != np.rint(null.observed)).any():
        return conditional.FRACTIONAL
    if cost > MAX_REFIT_COST:
        return conditional.TOO_LARGE
    method = "simulated by the parametric bootstrap"
    return run_simulation(partial(_draw, null, statistic), observed, cost, Simulation(), method)


def _draw(
    null: Family, statistic: Callable[[Floats], float], rng: np.random.Generator, size: int
) -> Floats:
    statistics = np.full(size, np.inf)  # a table without a statistic counts against rejecting
    for sample in range(size):
        with suppress(MultiwayError):
            statistics[sample] = statistic(null.simulate(rng).counts.reshape(-1))
    return statistics
