"""Tiny p-values of Fisher's test by importance sampling.

Tables are filled cell by cell from hypergeometric probabilities raised to a power below 1,
chosen so that about half of the tables are as improbable as the data.
"""

import math

import numpy as np
from scipy.special import gammaln

from multiway.arrays import Floats, Integers
from multiway.solvers.jit import compiled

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
    factorials = gammaln(np.arange(rows.sum() + 1) + 1)
    low, high = -12.0, 0.0
    for _ in range(_PILOTS):
        log_power = (low + high) / 2
        costs, _ = _tempered(rows, columns, factorials, math.exp(log_power), _PILOT_TABLES, rng)
        low, high = (log_power, high) if np.median(costs) > threshold else (low, log_power)
    costs, proposed = _tempered(rows, columns, factorials, math.exp(log_power), size, rng)
    logs = (proposed - costs)[costs >= threshold]
    weights = np.exp(logs - logs.max(initial=-np.inf))
    total, squares = weights.sum(), weights @ weights
    if total**2 <= _FEWEST_EFFECTIVE * squares:
        return None
    scale = math.exp(logs.max()) / size
    return scale * total, scale * math.sqrt(max(squares - total**2 / size, 0)), size


@compiled
def _tempered(
    rows: Integers,
    columns: Integers,
    factorials: Floats,
    power: float,
    size: int,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Minus the log probabilities of random tables: under independence, and as they were drawn."""
    constant = factorials[-1] - factorials[rows].sum() - factorials[columns].sum()
    costs, proposed = np.full(size, constant), np.zeros(size)
    logs, steps = np.empty(rows[-1] + 1), np.empty(rows[-1] + 1)
    for table in range(size):
        left = rows.copy()
        for total in columns:
            below = left.sum()
            for i in range(len(rows)):
                below -= left[i]
                low, high = max(total - below, 0), min(left[i], total)
                least, mass = np.inf, 0.0
                for x in range(low, high + 1):
                    here = factorials[x] + factorials[left[i] - x]
                    logs[x] = here + factorials[total - x] + factorials[below - total + x]
                    least = min(least, logs[x])
                for x in range(low, high + 1):
                    mass += math.exp(power * (least - logs[x]))
                    steps[x] = mass
                count, point = low, rng.random() * mass
                while count < high and steps[count] <= point:
                    count += 1
                proposed[table] += math.log(mass) + power * (logs[count] - least)
                costs[table] += factorials[count]
                left[i] -= count
                total -= count
    return costs, proposed
