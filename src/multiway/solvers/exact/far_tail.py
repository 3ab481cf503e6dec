"""Tiny p-values of Fisher's test by importance sampling.

Tables are filled cell by cell from hypergeometric probabilities raised to a power below 1,
chosen so that about half of the tables are as improbable as the data.
"""

import math

import numpy as np
from scipy.special import gammaln

from multiway.arrays import Integers
from multiway.solvers.divergence import divergence
from multiway.solvers.exact.surprise import independent_means

_WORK = 10**8  # probabilities evaluated
_MOST_TABLES = 50_000
_PILOT_TABLES = 100
_PILOTS = 10
_FEWEST_EFFECTIVE = 50  # with fewer, the weights are too uneven for their error to be believed
_MOST_RECORDS = 10**7


def far_tail(
    counts: Integers, threshold: float, rng: np.random.Generator
) -> tuple[float, float, int] | None:
    """The chance of a table that costs `threshold` or more, its error, and the tables drawn.

    Gives None where no sound estimate can be had at small cost.
    """
    rows, columns = np.sort(counts.sum(axis=1)), np.sort(counts.sum(axis=0))
    cost = int((np.minimum.outer(rows[:-1], columns[:-1]) + 4).sum())
    size = min(_WORK // cost, _MOST_TABLES)
    if size < _PILOTS * _PILOT_TABLES or rows.sum() > _MOST_RECORDS:
        return None
    # Only tables that cost within about 1 of the data have weight, and costs spread like G² / 2.
    df, observed = (len(rows) - 1) * (len(columns) - 1), counts.astype(float)
    spread = divergence(observed, independent_means(observed)) / math.sqrt(2 * df)
    if size < _FEWEST_EFFECTIVE * spread / 2:
        return None

    from multiway.solvers.exact.tempered import tempered

    factorials = gammaln(np.arange(rows.sum() + 1) + 1)
    low, high = -12.0, 0.0
    for _ in range(_PILOTS):
        log_power = (low + high) / 2
        costs, _ = tempered(rows, columns, factorials, math.exp(log_power), _PILOT_TABLES, rng)
        low, high = (log_power, high) if np.median(costs) > threshold else (low, log_power)
    costs, proposed = tempered(rows, columns, factorials, math.exp(log_power), size, rng)
    logs = (proposed - costs)[costs >= threshold]
    weights = np.exp(logs - logs.max(initial=-np.inf))
    total, squares = weights.sum(), weights @ weights
    if total**2 <= _FEWEST_EFFECTIVE * squares:
        return None
    scale = math.exp(logs.max()) / size
    return scale * total, scale * math.sqrt(max(squares - total**2 / size, 0)), size
