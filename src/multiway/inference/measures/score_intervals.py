"""Miettinen and Nurminen's score intervals for 2×2 tables, given as arrays (..., 2, 2).

Each function gives the lower and upper limits along a new first axis.
"""

import numpy as np
from scipy.special import ndtri

from multiway.arrays import Floats, Mask
from multiway.solvers.exact.fourfold import departure, fitted_fourfold, fourfold_cells
from multiway.solvers.margins import ratio
from multiway.solvers.roots import bisect

_WIDEST_LOG = 100.0


def _critical(tables: Floats, level: float) -> Floats:
    n = tables.sum(axis=(-2, -1))
    return ndtri((1 + level) / 2) ** 2 * np.maximum(n, 2) / np.maximum(n - 1, 1)


def _ends(estimate: Floats, reach: float) -> tuple[Floats, Floats]:
    start = np.clip(np.nan_to_num(estimate), -reach, reach)
    return np.stack([start, start]), np.multiply.outer([-reach, reach], np.ones_like(start))


def _from_log(limits: Floats) -> Floats:
    return np.exp(np.where(np.abs(limits) > _WIDEST_LOG - 1, np.copysign(np.inf, limits), limits))


def odds_ratio(tables: Floats, level: float) -> Floats:
    """The odds ratios that the score test accepts."""
    critical = _critical(tables, level)

    def accepted(log_ratio: Floats) -> Mask:
        fitted = fitted_fourfold(tables, np.exp(log_ratio))
        return ~(departure(tables, fitted) ** 2 * (1 / fitted).sum(axis=(-2, -1)) > critical)

    a, b, c, d = fourfold_cells(tables)
    with np.errstate(divide="ignore", invalid="ignore"):
        return _from_log(bisect(accepted, *_ends(np.log(a * d / (b * c)), _WIDEST_LOG)))


def risk_ratio(tables: Floats, level: float) -> Floats:
    """The risk ratios that the score test accepts."""
    critical = _critical(tables, level)
    a, b, c, d = fourfold_cells(tables)
    first, second = a + b, c + d

    def accepted(log_ratio: Floats) -> Mask:
        theta = np.exp(log_ratio)
        one, other = theta * (first + c), a + second
        risk = 2 * (a + c) / (one + other + np.sqrt((one - other) ** 2 + 4 * theta * b * d))
        variance = theta * risk * ((1 - theta * risk) / first + theta * (1 - risk) / second)
        return ~((a / first - theta * c / second) ** 2 > critical * variance)

    with np.errstate(divide="ignore", invalid="ignore"):
        estimate = np.log(a * second / (c * first))
    return _from_log(bisect(accepted, *_ends(estimate, _WIDEST_LOG)))


def risk_difference(tables: Floats, level: float) -> Floats:
    """The risk differences that the score test accepts."""
    critical = _critical(tables, level)
    a, b, c, d = fourfold_cells(tables)
    first, second = a + b, c + d

    # The restricted estimates are explicit in the Lagrange multiplier of their difference.
    def risks(multiplier: Floats) -> tuple[Floats, Floats]:
        return _pulled_risk(a, b, multiplier), _pulled_risk(c, d, -multiplier)

    def accepted(stretched: Floats) -> Mask:
        multiplier = np.sinh(stretched)
        one, other = risks(multiplier)
        variance = one * _pulled_risk(b, a, -multiplier) / first
        variance += other * _pulled_risk(d, c, multiplier) / second
        return ~(multiplier**2 * variance > critical)

    limits = bisect(accepted, *_ends(np.zeros_like(a), _WIDEST_LOG))
    return np.subtract(*risks(np.sinh(limits)))


def _pulled_risk(events: Floats, others: Floats, pull: Floats) -> Floats:
    """The risk that maximises the binomial log likelihood plus `pull` times the risk."""
    linear = events + others - pull
    root = np.sqrt((events - others + pull) ** 2 + 4 * events * others)
    return np.where(linear > 0, ratio(2 * events, linear + root), ratio(root - linear, 2 * pull))
