"""The conditional distribution of a power divergence on a large sparse table, from its moments.

The cells are taken as independent Poisson counts with the fitted means. Conditioning on the
sufficient statistics removes the part of the statistic that is linear in them, and an Edgeworth
expansion gives the next correction to the mean and the variance, as in McCullagh's analysis of
sparse data. A shifted and scaled chi-squared then matches three moments.

The fall in G² between nested models is a chi-squared scaled by Bartlett's factor.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from multiway.inference.p_values.bartlett import bartlett_factor
from multiway.inference.p_values.monte_carlo import UpperBound
from multiway.inference.p_values.trust import has_leverage
from multiway.results.p_value import PValue
from multiway.solvers.fibres.fibre import Fibre
from multiway.solvers.fibres.poisson_moments import term_moments

FEWEST_DF = 100
"""The df from which a test of fit is approximated."""

_MOST_SKEWNESS = 0.6
_MOST_DOUBT = 0.3
_CLEARLY_FITS = 0.1
_DECISIVE = 1e-3
_METHOD = "large-sparse approximation given the margins"


class Shape(NamedTuple):
    """Three conditional moments, and the size of what they neglect in standard deviations."""

    mean: float
    deviation: float
    skewness: float
    doubt: float


def large_sparse_p(fibre: Fibre, statistic: float, power: float) -> PValue | None:
    """The approximate p-value, or None where the approximation is not good enough."""
    if fibre.df < FEWEST_DF or power <= -1 or not has_leverage(fibre):
        return None
    shape = conditional_shape(fibre, power)
    if not abs(shape.skewness) <= _MOST_SKEWNESS:
        return None
    return _from_shape(shape, statistic, _MOST_DOUBT if power == 0 else _MOST_DOUBT / 2)


def nested_sparse_p(smaller: Fibre, larger: Fibre, fall: float, df: int) -> PValue | None:
    """The same for a fall in G², with both models taken at the smaller one's fitted counts."""
    if not (has_leverage(smaller) and has_leverage(larger)):
        return None
    if (factor := bartlett_factor(smaller, larger, df)) is None:
        return None
    deviation = factor.value * np.sqrt(2 * df)
    shape = Shape(factor.value * df, deviation, np.sqrt(8 / df), factor.doubt * df / deviation)
    # More doubt does no harm to the level if the p-value is large at either end of it.
    lowest = _tail((fall - shape.mean) / deviation + shape.doubt, shape.skewness)
    return _from_shape(shape, fall, _MOST_DOUBT * (2 if lowest > _CLEARLY_FITS else 1))


def _from_shape(shape: Shape, statistic: float, most_doubt: float) -> PValue | None:
    score = (statistic - shape.mean) / shape.deviation
    if shape.doubt <= most_doubt:
        return PValue(_tail(score, shape.skewness), _METHOD)
    # Moments that are too rough for a p-value may still leave no doubt about a misfit.
    p = _tail((score - shape.doubt) / 2, max(shape.skewness, _MOST_SKEWNESS))
    return UpperBound(p, f"{_METHOD}, widened for its error") if p <= _DECISIVE else None


def _tail(score: float, skewness: float) -> float:
    df = 8 / max(skewness, 1e-3) ** 2
    return float(chdtrc(df, max(df + score * np.sqrt(2 * df), 0)))


def conditional_shape(fibre: Fibre, power: float) -> Shape:
    """The statistic's moments given the sufficient statistics."""
    expected, root = fibre.expected, np.sqrt(fibre.expected)
    m = term_moments(expected, power)
    leverage = fibre.leverage
    # What is left of each term is r = e + slope × u; these are its joint cumulants with u.
    slope = m.slope - root * fibre.smooth(m.slope * root)
    rr = m.ee + slope**2
    ruu = m.euu + slope / root
    rruu = m.eeuu - m.ee + 2 * slope * m.euuu + slope**2 / expected
    rrr = m.eee + 3 * slope * m.eeu + 3 * slope**2 * m.euu + slope**3 / root
    rru = m.eeu + 2 * slope * m.euu + slope**2 / root
    variance = rr.sum() + leverage @ (ruu**2 - rruu + fibre.smooth(rru * root)) / 2
    if variance <= 0:
        return Shape(np.nan, np.nan, np.nan, np.inf)
    deviation = np.sqrt(variance)
    skewness = rrr.sum() * variance / rr.sum() / deviation**3
    # The next term of the expansion is of the order of leverage², in cells that are not large.
    doubt = leverage**2 @ (np.abs(ruu) / (1 + expected) / np.minimum(expected, 1) ** 0.5)
    return Shape(m.mean.sum() - leverage @ ruu / 2, deviation, skewness, doubt / deviation)
