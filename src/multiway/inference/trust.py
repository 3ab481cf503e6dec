"""When the chi-squared tail can be trusted. `benchmarks/studies/calibration.py` tests the rule."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtrc, chdtri

_LEVEL = 0.05
_HIGHEST_LEVEL = 0.057


def trusts_chi_squared(expected: ArrayLike, df: float, power: float = 1) -> bool:
    """Whether a power divergence on these expected counts is close enough to chi-squared.

    Few cells may be small, and the leading error in the mean and the variance, summed over the
    cells, may not move a 5% test past 5.7%. Expected counts of zero are ignored.
    """
    expected = np.ravel(expected)
    expected = expected[expected > 0]
    if df <= 0:
        return True
    # With few df the statistic is coarse, and a single step of it holds much of the tail.
    small = 10 if df <= 2 else 5
    if power < 0 or power > 1:
        small *= 1 + 2 * abs(power)
    if np.count_nonzero(expected < small) > (df // 20 if 0 <= power <= 1 else 0):
        return False
    inverse = (1 / expected).sum()
    mean = df + abs((power - 1) * (3 * power - 2)) / 12 * inverse
    variance = 2 * df + abs(2 - 10 * power + 11 * power**2) / 3 * inverse
    scale = variance / (2 * mean)
    return bool(chdtrc(mean / scale, chdtri(df, _LEVEL) / scale) <= _HIGHEST_LEVEL)
