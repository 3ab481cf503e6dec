"""Moments of one cell's term of a power divergence, for a Poisson count."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, xlogy

from multiway.arrays import Floats
from multiway.solvers.divergence import divergence_terms

_LARGEST_MEAN = 150.0  # from here on, a term is chi-squared on 1 df but for a bias in 1/mean


class Moments(NamedTuple):
    """For a count y with mean m: u = (y - m)/√m, and the term is `mean` + `slope` × u + e.

    The other fields are the expectations of the products that their names spell.
    """

    mean: Floats
    slope: Floats
    ee: Floats
    eee: Floats
    euu: Floats
    eeu: Floats
    euuu: Floats
    eeuu: Floats


def term_moments(expected: Floats, power: float) -> Moments:
    """The moments for each positive expected count; `power` must exceed -1."""
    capped = np.minimum(expected, _LARGEST_MEAN)
    points = int(32 * len(capped) ** 0.25)  # keeps the summed error far below the deviation
    if len(capped) <= points:
        moments = _summed(capped, power)
    else:
        logs = np.log(capped)
        grid = np.linspace(logs.min(), logs.max() + 1e-9, points)
        below, beyond = np.divmod((logs - grid[0]) / (grid[-1] - grid[0]) * (points - 1), 1)
        at = below.astype(np.intp)
        known = _summed(np.exp(grid), power)
        moments = Moments(*(values[at] + beyond * np.diff(values)[at] for values in known))
    shrink = capped / expected
    return moments._replace(
        mean=1 + (moments.mean - 1) * shrink,
        slope=moments.slope * np.sqrt(shrink),
        eeu=moments.eeu * np.sqrt(shrink),
        euuu=moments.euuu * np.sqrt(shrink),
    )


def _summed(means: Floats, power: float) -> Moments:
    counts, means = np.arange(means.max() + 8 * np.sqrt(means.max()) + 12), means[:, None]
    chances = np.exp(xlogy(counts, means) - means - gammaln(counts + 1))

    def average(values: Floats) -> Floats:
        return np.einsum("ij,ij->i", chances, values)

    u = (counts - means) / np.sqrt(means)
    terms = divergence_terms(counts, means, power)
    mean, slope = average(terms), average(terms * u)
    e = terms - mean[:, None] - slope[:, None] * u
    ee, euu = e * e, e * u * u
    return Moments(mean, slope, *map(average, (ee, ee * e, euu, ee * u, euu * u, euu * e)))
