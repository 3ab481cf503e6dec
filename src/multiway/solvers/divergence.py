"""The Cressie-Read power divergences between counts and expected counts."""

from numbers import Real

import numpy as np

from multiway.arrays import Floats
from multiway.errors import InputError, check_choice

POWERS = {
    "lr": 0.0,
    "pearson": 1.0,
    "cressie-read": 2 / 3,
    "freeman-tukey": -0.5,
    "modified-lr": -1.0,
    "neyman": -2.0,
}

_TINY = np.finfo(float).tiny
_FEW = 256
_MODEST_COUNT = 1e6
_CHUNK = 2**15  # temporaries of this size stay in the cache


def power_of(statistic: str | float) -> float:
    """The power λ of a divergence given by name or by number."""
    if isinstance(statistic, str):
        check_choice("statistic", statistic, POWERS)
        return POWERS[statistic]
    if not (isinstance(statistic, Real) and np.isfinite(float(statistic))):
        raise InputError(f"the power of a divergence must be finite, not {statistic!r}")
    return float(statistic)


def divergence_terms(observed: Floats, expected: Floats, power: float) -> Floats:
    """Each cell's non-negative share of the divergence; zero where both counts are zero."""
    excess = observed - expected
    floor = np.maximum(expected, _TINY)
    with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
        if power == 1:
            return excess**2 / floor
        if power == 0:
            # log1p keeps the digits that counts in the billions would lose to cancellation.
            return 2 * (observed * np.log1p(np.maximum(excess / floor, 2**-53 - 1)) - excess)
        if power == -1:
            infinite = (observed == 0) & (expected > 0)
            return np.where(infinite, np.inf, divergence_terms(expected, observed, 0))
        growth = expected * np.expm1((power + 1) * np.log1p(excess / floor))
        return 2 * (growth - (power + 1) * excess) / (power * (power + 1))


def divergence(observed: Floats, expected: Floats, power: float = 0.0) -> float:
    """The divergence summed over all cells: G² for power 0 and X² for power 1."""
    observed, expected = observed.reshape(-1), expected.reshape(-1)
    chunks = (slice(start, start + _CHUNK) for start in range(0, observed.size, _CHUNK))
    return max(sum(_summed(observed[c], expected[c], power) for c in chunks), 0.0)


def _summed(observed: Floats, expected: Floats, power: float) -> float:
    if power == 0 and observed.size > _FEW and observed.max() < _MODEST_COUNT:
        # Only occupied cells need a logarithm, and modest counts lose no digits to the plain one.
        occupied = np.flatnonzero(observed > 0)
        counts = observed.take(occupied)
        logs = np.log(counts / np.maximum(expected.take(occupied), _TINY * _MODEST_COUNT))
        return 2 * float((counts * logs).sum() + (expected - observed).sum())
    return float(divergence_terms(observed, expected, power).sum())
