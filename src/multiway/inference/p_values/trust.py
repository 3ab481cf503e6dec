"""When the chi-squared tail can be trusted. `benchmarks/studies/calibration.py` tests the rules."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, chdtri

from multiway.arrays import Floats
from multiway.inference.p_values.bartlett import bartlett_factor
from multiway.limits import MAX_PARAMETERS
from multiway.solvers.fibres.fibre import Fibre

_LEVEL = 0.05
_HIGHEST_LEVEL = 0.057
_MANY_DF = 50


def trusts_chi_squared(
    expected: ArrayLike, df: float, power: float = 1, shares: Floats | float = 1.0
) -> bool:
    """Whether a power divergence on these expected counts is close enough to chi-squared.

    Few cells may be small, and the leading error in the mean and the variance, summed over the
    cells, may not move a 5% test past 5.7%. Expected counts of zero are ignored, and `shares`
    says how much each cell counts.
    """
    if df <= 0:
        return True
    expected = np.asarray(expected).ravel()
    least = expected.min(initial=np.inf)
    if not least > 0:
        expected = np.where(expected > 0, expected, np.inf)
    usual = 0 <= power <= 1
    # With few df the statistic is coarse, and a single step of it holds much of the tail.
    small = (10 if df <= 2 else 5) * (1 if usual else 1 + 2 * abs(power))
    if not least >= small and (shares * (expected < small)).sum() > (df / 20 if usual else 0):
        return False
    inverse = float((shares / expected).sum())
    # Fitting raises even the mean of X², by df/n in each stratum. That tells in many strata.
    fitted_share = 1 - df / len(expected) if df > _MANY_DF else 0
    mean = df + max(abs((power - 1) * (3 * power - 2)), fitted_share) / 12 * inverse
    variance = 2 * df + abs(2 - 10 * power + 11 * power**2) / 3 * inverse
    return _keeps_level(df, mean, variance)


def _keeps_level(df: float, mean: float, variance: float) -> bool:
    """Whether a statistic with these moments may be taken for chi-squared on `df`."""
    scale = variance / (2 * mean)
    return bool(chdtrc(mean / scale, critical_value(df) / scale) <= _HIGHEST_LEVEL)


@lru_cache(maxsize=256)
def critical_value(df: float) -> float:
    """Where a chi-squared test at 5% rejects."""
    return float(chdtri(df, _LEVEL))


def trusts_fit(fibre: Fibre, power: float) -> bool:
    """The rule for a test of fit. Cells that the model always fits exactly do not count."""
    expected = fibre.expected
    if trusts_chi_squared(expected, fibre.df, power):
        return True
    # Leverage is costly, so it is consulted only if leaving such cells out would be enough.
    suspects = np.abs(fibre.observed - expected) < 1e-6 * expected
    if not (suspects.any() and trusts_chi_squared(expected[~suspects], fibre.df, power)):
        return False
    if not has_leverage(fibre):
        return False
    free = fibre.leverage < 1 - 1e-6
    return trusts_chi_squared(expected[free], fibre.df, power)


def trusts_nested(smaller: Fibre, larger: Fibre, df: int) -> bool:
    """The rule for a fall in G², with both models taken at the smaller one's fitted counts.

    What matters is not the size of the cells but how well the larger model's parameters are
    determined, in the cells whose leverage it raises. A few that are not may still pass, if they
    leave the statistic's mean close to its df.
    """
    if trusts_any_nested(smaller.expected, df):
        return True
    if not (has_leverage(smaller) and has_leverage(larger)):
        return False
    gains = np.maximum(larger.leverage - smaller.leverage, 0)
    if trusts_chi_squared(1 / np.maximum(larger.predictor_variance, 1e-300), df, 0, 2 * gains):
        return True
    factor = bartlett_factor(smaller, larger, df)
    if factor is None:
        return False
    scale = 1 + abs(factor.value - 1)
    return _keeps_level(df, scale * df, 2 * scale**2 * df)


def trusts_any_nested(expected: Floats, df: int) -> bool:
    """Whether that rule holds whatever the larger model, as if it added only the smallest cell."""
    least = expected.min(initial=np.inf, where=expected > 0)
    return trusts_chi_squared([least], df, 0, 2.0 * df)


def has_leverage(fibre: Fibre) -> bool:
    """Whether the leverage can be found."""
    return fibre.design.n_parameters <= MAX_PARAMETERS or fibre.leaves is not None
