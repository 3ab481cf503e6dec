"""Measures of association as functions of cell probabilities.

Each takes an array (..., rows, columns) whose tables sum to 1, and gives the values (...) and
their gradients (..., rows, columns), the latter up to a constant for each table. An undefined
value is NaN. Empty levels count for nothing. The column is the response.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from multiway.arrays import Floats
from multiway.solvers.exact.fourfold import QUOTIENTS
from multiway.solvers.margins import ratio


class Graded(NamedTuple):
    """Values with their derivatives by the cells."""

    value: Floats
    gradient: Floats

    def over(self, other: "Graded") -> "Graded":
        """The quotient."""
        spread = (..., *[None] * (self.gradient.ndim - np.ndim(self.value)))
        with np.errstate(divide="ignore", invalid="ignore"):
            value = np.asarray(self.value / other.value)
            change = self.gradient - value[spread] * other.gradient
            return Graded(value, change / np.asarray(other.value)[spread])

    def mapped(self, value: Floats, slope: Floats) -> "Graded":
        """A function of these values, given with its derivative."""
        with np.errstate(invalid="ignore"):
            return Graded(value, np.asarray(slope)[..., None, None] * self.gradient)

    def root(self) -> "Graded":
        """The square root."""
        value = np.sqrt(self.value)
        return self.mapped(value, _inverse(2 * value))


Measure: TypeAlias = Callable[[Floats], Graded]


def _total(cells: Floats) -> Floats:
    return cells.sum(axis=(-2, -1))


def _rows(p: Floats) -> Floats:
    return p.sum(axis=-1, keepdims=True)


def _columns(p: Floats) -> Floats:
    return p.sum(axis=-2, keepdims=True)


def _inverse(values: Floats) -> Floats:
    return 1 / np.where(values == 0, np.nan, values)


def _log(p: Floats) -> Floats:
    return np.log(np.where(p > 0, p, 1))


def _narrower_side(p: Floats) -> Floats:
    return np.minimum(_total(np.sign(_rows(p))), _total(np.sign(_columns(p))))


def _mean_square_contingency(p: Floats) -> Graded:
    rows, columns = _rows(p), _columns(p)
    lift = ratio(p, rows * columns)
    gradient = 2 * lift - ratio(_rows(p * lift), rows) - ratio(_columns(p * lift), columns)
    value = _total(rows * columns * (lift - 1) ** 2)
    return Graded(np.where(value < 1e-28, 0, value), gradient)  # what is left there is rounding


def cramer_v(p: Floats) -> Graded:
    """Cramér's V."""
    scale = _inverse(_narrower_side(p) - 1)
    squared = _mean_square_contingency(p)
    return squared.mapped(squared.value * scale, scale).root()


def contingency_coefficient(p: Floats) -> Graded:
    """Pearson's contingency coefficient."""
    squared = _mean_square_contingency(p)
    return squared.over(Graded(1 + squared.value, squared.gradient)).root()


def gk_lambda(p: Floats) -> Graded:
    """Goodman and Kruskal's lambda."""
    places = np.arange(p.shape[-1])
    overall = 1.0 * (places == _columns(p).argmax(axis=-1, keepdims=True))
    # A row whose modes tie keeps the overall one.
    by_row = 1.0 * (places == (p * (1 + 1e-14 * overall)).argmax(axis=-1, keepdims=True))
    gain = Graded(_total(p * (by_row - overall)), by_row - overall)
    return gain.over(Graded(_total(p * (1 - overall)), -overall))


def gk_tau(p: Floats) -> Graded:
    """Goodman and Kruskal's tau."""
    within, columns = ratio(p, _rows(p)), _columns(p)
    gain = _total(_rows(p) * (within - columns / _rows(columns)) ** 2)
    return Graded(gain, 2 * (within - columns) - _rows(within**2)).over(_untied(p, -1))


def uncertainty(p: Floats) -> Graded:
    """Theil's uncertainty coefficient."""
    shares = _columns(p) / _rows(_columns(p))
    log_lift = _log(ratio(ratio(p, _rows(p)), shares))
    information = Graded(np.maximum(_total(p * log_lift), 0), log_lift)
    return information.over(Graded(-_total(shares * _log(shares)), -_log(shares)))


def _others(p: Floats, axis: int) -> Floats:
    return p.sum(axis=axis, keepdims=True) - p


def _before_less_after(p: Floats, axis: int) -> Floats:
    return p.cumsum(axis) - np.flip(np.flip(p, axis).cumsum(axis), axis)


def _over_pairs(p: Floats, partners: Floats) -> Graded:
    return Graded(_total(p * partners), 2 * partners)


def _concordance(p: Floats) -> Graded:
    """The chance that two records are concordant, less the chance that they are discordant."""
    pairs = _over_pairs(p, _before_less_after(_before_less_after(p, -1), -2))
    return Graded(np.where(_narrower_side(p) < 2, 0, pairs.value), pairs.gradient)


def _untied(p: Floats, axis: int) -> Graded:
    """The chance that two records differ along an axis."""
    return _over_pairs(p, _others(_columns(p) if axis == -1 else _rows(p), axis))


def gamma(p: Floats) -> Graded:
    """Goodman and Kruskal's gamma, which for a 2×2 table is Yule's Q."""
    return _concordance(p).over(_over_pairs(p, _others(_others(p, -1), -2)))


def somers_d(p: Floats) -> Graded:
    """Somers' d."""
    return _concordance(p).over(_untied(p, -2))


def tau_b(p: Floats) -> Graded:
    """Kendall's tau-b, which for a 2×2 table is phi with its sign."""
    return _concordance(p).over(_untied(p, -2).root()).over(_untied(p, -1).root())


def tau_c(p: Floats) -> Graded:
    """Stuart's tau-c."""
    pairs, scale = _concordance(p), 1 + _inverse(_narrower_side(p) - 1)
    return pairs.mapped(pairs.value * scale, scale)


def kappa(p: Floats, disagreement: Floats | None = None) -> Graded:
    """Cohen's kappa of a square table; `disagreement` is one less the agreement weights."""
    disagreement = 1 - np.eye(p.shape[-1]) if disagreement is None else disagreement
    by_row, by_column = _rows(disagreement * _columns(p)), _columns(disagreement * _rows(p))
    chance = Graded(_total(p * by_row), by_row + by_column)
    gain = Graded(chance.value - _total(p * disagreement), chance.gradient - disagreement)
    return gain.over(chance)


def mantel_haenszel(p: Floats, effect: str) -> Graded:
    """An effect pooled over 2×2 strata, (..., strata, 2, 2): first row, first column."""
    cells = p.reshape(*p.shape[:-2], 4)
    sizes = _rows(cells)
    shares = ratio(cells, sizes)
    sums = []
    # Each product is a quadratic form without squares, so pairs of unit cells give its matrix.
    for form in QUOTIENTS[effect](*(np.eye(4)[:, None] + np.eye(4)).T):
        slopes = shares @ form / 2
        per_record = _rows(slopes * shares)
        sums.append(Graded(_total(per_record * sizes), (2 * slopes - per_record).reshape(p.shape)))
    return sums[0].over(sums[1])


def _crude(effect: str, p: Floats) -> Graded:
    pooled = mantel_haenszel(p[..., None, :, :], effect)
    return Graded(pooled.value, pooled.gradient[..., 0, :, :])


def log_odds_ratio(p: Floats) -> Graded:
    """The logarithm of the odds ratio of a 2×2 table."""
    odds = _crude("odds_ratio", p)
    with np.errstate(divide="ignore"):
        return odds.mapped(np.log(odds.value), _inverse(odds.value))


NOMINAL: dict[str, Measure] = {
    "cramer_v": cramer_v,
    "contingency_coefficient": contingency_coefficient,
    "lambda": gk_lambda,
    "gk_tau": gk_tau,
    "uncertainty": uncertainty,
}
ORDINAL: dict[str, Measure] = {"gamma": gamma, "tau_b": tau_b, "tau_c": tau_c, "somers_d": somers_d}
FOURFOLD: dict[str, Measure] = {"phi": tau_b, "yule_q": gamma, "log_odds_ratio": log_odds_ratio}
EFFECTS: dict[str, Measure] = {effect: partial(_crude, effect) for effect in QUOTIENTS}


def unsigned_phi(p: Floats) -> Graded:
    """The root of X² over n."""
    return _mean_square_contingency(p).root()
