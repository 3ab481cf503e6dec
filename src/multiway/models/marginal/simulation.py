"""The parametric bootstrap of any statistic, for tables too sparse for its large-sample tail."""

from collections.abc import Callable

import numpy as np

from multiway.arrays import Floats
from multiway.errors import MultiwayError
from multiway.inference.p_values import conditional
from multiway.inference.p_values.bootstrap import MAX_REFIT_COST, resampled_p
from multiway.inference.p_values.monte_carlo import TOO_LARGE, Simulation
from multiway.results.family import Family
from multiway.results.p_value import PValue
from multiway.tables.table import Table


def simulated(
    null: Family, statistic: Callable[[Floats], float], observed: float, cost: float
) -> PValue:
    """The p-value of a function of the flat counts, on tables drawn from `null`."""
    if (null.observed != np.rint(null.observed)).any():
        return conditional.FRACTIONAL
    if cost > MAX_REFIT_COST:
        return TOO_LARGE

    def of_table(table: Table) -> float:
        return statistic(table.counts.reshape(-1))

    return resampled_p(null, of_table, observed, cost, Simulation(), (MultiwayError,))
