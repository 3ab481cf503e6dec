"""Zelen's test as paths through a network whose nodes are partial sums of first cells."""

import math

import numpy as np

from multiway.arrays import Floats
from multiway.solvers.exact.noncentral import TIES, ConditionalSum
from multiway.solvers.exact.paths import Budget, Layer, improbable_mass
from multiway.solvers.exact.surprise import hypergeometric_surprise

_TEMPORARIES = 8  # building a layer takes this many times the memory of its arcs


def log_conditional_probability(distribution: ConditionalSum, strata: Floats, tilt: float) -> float:
    """The log probability of the strata given their margins and the sum of their first cells."""
    values, tilted, log_scale = distribution.against_null(tilt)
    place = distribution.observed - values[0]
    log_sum = math.log(tilted[place]) + log_scale[place]
    return min(float(-hypergeometric_surprise(strata).sum() - log_sum), 0.0)


def zelen_tail(distribution: ConditionalSum, tilt: float, surprise: float, budget: Budget) -> float:
    """The chance of strata whose conditional log probability is `-surprise` or less."""
    window = distribution.window(tilt)
    total = float(window.probabilities[distribution.observed - window.first])
    negligible = min(surprise + 50, 740)
    first, probabilities = (p[distribution.kind] for p in distribution.strata(tilt, negligible))
    held = [np.flatnonzero(row > math.exp(-negligible)) for row in probabilities]
    wanted = distribution.observed - int(first.sum())
    least, most = (sum(int(values[end]) for values in held) for end in (0, -1))
    low = high = arcs = 0
    layers = []
    for values, row in zip(held, probabilities, strict=True):
        least, most = least - values[0], most - values[-1]
        sums = np.arange(low, high + 1)[:, None]
        arcs += len(sums) * len(values)
        budget.check("arcs", max(arcs, _TEMPORARIES * len(sums) * len(values)))
        low, high = max(low + values[0], wanted - most), min(high + values[-1], wanted - least)
        targets = sums + values - low
        open_ = (targets >= 0) & (targets <= high - low)
        costs = np.broadcast_to(-np.log(row[values]), targets.shape)[open_]
        starts = np.append(0, open_.sum(axis=1).cumsum())
        layers.append(Layer(starts, targets[open_].astype(np.int32), costs))
    return min(improbable_mass(layers, surprise - math.log(total) - TIES, budget) / total, 1.0)
