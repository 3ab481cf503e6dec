"""Zelen's test as paths through a network whose nodes are partial sums of first cells."""

import math

import numpy as np

from multiway.arrays import Floats
from multiway.solvers.exact.budget import Budget
from multiway.solvers.exact.halves import MOST_LISTED, Options, listed_mass
from multiway.solvers.exact.noncentral import TIES, ConditionalSum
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
    parts = [
        Options(v, -np.log(row[v]), row[v]) for v, row in zip(held, probabilities, strict=True)
    ]
    wanted, threshold = distribution.observed - int(first.sum()), surprise - math.log(total) - TIES
    mass = listed_mass(parts, wanted, threshold, MOST_LISTED)
    if mass is None:
        mass = _network_mass(parts, wanted, threshold, budget)
    return min(mass / total, 1.0)


def _network_mass(parts: list[Options], wanted: int, threshold: float, budget: Budget) -> float:
    from multiway.solvers.exact.paths import Layer, improbable_mass

    least, most = (sum(int(part.keys[end]) for part in parts) for end in (0, -1))
    low = high = arcs = 0
    layers = []
    for values, costs, _ in parts:
        least, most = least - values[0], most - values[-1]
        sums = np.arange(low, high + 1)[:, None]
        arcs += len(sums) * len(values)
        budget.check("arcs", max(arcs, _TEMPORARIES * len(sums) * len(values)))
        low, high = max(low + values[0], wanted - most), min(high + values[-1], wanted - least)
        targets = sums + values - low
        open_ = (targets >= 0) & (targets <= high - low)
        starts = np.append(0, open_.sum(axis=1).cumsum())
        by_arc = np.broadcast_to(costs, targets.shape)[open_]
        layers.append(Layer(starts, targets[open_].astype(np.int32), by_arc))
    return improbable_mass(layers, threshold, budget)
