"""Random tables filled cell by cell from hypergeometric probabilities raised to a power."""

import math

import numpy as np

from multiway.arrays import Floats, Integers
from multiway.solvers.jit import compiled


@compiled
def tempered(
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
