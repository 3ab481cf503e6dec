"""Miettinen and Nurminen's score intervals, from the cells a, b, c, d of a 2×2 table."""

import math

import numpy as np
from scipy.special import ndtri

from multiway.arrays import Floats, Mask
from multiway.solvers.roots import bisect, bisect_one

_WIDEST_LOG = 100.0


def _critical(n: Floats | float, level: float) -> Floats:
    return ndtri((1 + level) / 2) ** 2 * (1 + 1 / np.maximum(n - 1, 1))


def odds_ratio(a: Floats, b: Floats, c: Floats, d: Floats, level: float) -> Floats:
    """The odds ratios that the score test accepts; for arrays of tables, along a new first axis.

    At a limit, the fitted table has moved a share of one diagonal's smaller cell to the other.
    """
    critical = _critical(a + b + c + d, level)
    movable, apart = np.array([np.minimum(a, d), np.minimum(b, c)]), np.abs([a - d, b - c])
    first, second = np.array([b, a]), np.array([c, d])

    def fitted(logit: Floats) -> tuple[Floats, Floats]:
        odds = np.exp(logit)
        left = movable / (1 + odds)
        return odds * left, left

    def accepted(logit: Floats) -> Mask:
        moved, left = fitted(logit)
        precision = 1 / left + 1 / (left + apart) + 1 / (first + moved) + 1 / (second + moved)
        return moved**2 * precision <= critical

    reach = np.full(movable.shape, _WIDEST_LOG)
    moved, left = fitted(bisect(accepted, -reach, reach))
    with np.errstate(divide="ignore", invalid="ignore"):
        shrunk = np.where(
            movable > 0, left * (left + apart) / (first + moved) / (second + moved), 0
        )
        return np.array([shrunk[0], 1 / shrunk[1]])


def risk_ratio(a: float, b: float, c: float, d: float, level: float) -> tuple[float, float]:
    """The risk ratios that the score test accepts."""
    first, second, events = a + b, c + d, a + c
    critical, one, other = float(_critical(first + second, level)), a / first, c / second

    def rejected(log_ratio: float) -> bool:
        theta = math.exp(log_ratio)
        u, v = theta * (first + c), a + second
        risk = 2 * events / (u + v + math.sqrt((u - v) * (u - v) + 4 * theta * b * d))
        variance = theta * risk * ((1 - theta * risk) / first + theta * (1 - risk) / second)
        gap = one - theta * other
        return gap * gap > critical * variance

    estimate = math.log(one / other) if a and c else math.copysign(_WIDEST_LOG, a - c)
    lower = math.exp(bisect_one(rejected, estimate, -_WIDEST_LOG)) if a else 0.0
    return lower, math.exp(bisect_one(rejected, estimate, _WIDEST_LOG)) if c else math.inf


def risk_difference(a: float, b: float, c: float, d: float, level: float) -> tuple[float, float]:
    """The risk differences that the score test accepts."""
    critical = float(_critical(a + b + c + d, level))

    # The restricted estimates are explicit in the Lagrange multiplier of their difference.
    def rejected(stretched: float) -> bool:
        pull = math.sinh(stretched)
        variance = _pulled_risk(a, b, pull) * _pulled_risk(b, a, -pull) / (a + b)
        variance += _pulled_risk(c, d, -pull) * _pulled_risk(d, c, pull) / (c + d)
        return pull * pull * variance > critical

    def limit(end: float) -> float:
        pull = math.sinh(bisect_one(rejected, 0.0, end))
        return _pulled_risk(a, b, pull) - _pulled_risk(c, d, -pull)

    return limit(-_WIDEST_LOG), limit(_WIDEST_LOG)


def _pulled_risk(events: float, others: float, pull: float) -> float:
    """The risk that maximises the binomial log likelihood plus `pull` times the risk."""
    linear = events + others - pull
    root = math.sqrt((events - others + pull) ** 2 + 4 * events * others)
    return 2 * events / (linear + root) if linear > 0 else (root - linear) / (2 * pull)
