"""The likelihood of a table cut from a bivariate normal distribution.

The parameters are the correlation, the row thresholds and the column thresholds.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtri, owens_t

from multiway.arrays import Floats, Mask
from multiway.solvers.newton import maximise
from multiway.solvers.uphill import uphill

PERFECT = 1 - 1e-13
"""A correlation beyond this cannot be told from 1."""

_FAR = 40.0  # stands for an infinite threshold
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(64)
_NARROWINGS = 5
_ROUNDING = 1e-5  # differences of the distribution function lose their digits below this


class Derivatives(NamedTuple):
    """`scores` is parameters by cells; `hessian` is that of the mean log likelihood."""

    scores: Floats
    hessian: Floats


def thresholds(margin: Floats) -> Floats:
    """The cuts of a standard normal distribution that give these probabilities."""
    below, above = margin.cumsum()[:-1], margin[::-1].cumsum()[-2::-1]
    return np.where(below < above, ndtri(below), -ndtri(above))


def fit_bivariate_normal(p: Floats, free_thresholds: bool) -> tuple[Floats, Derivatives]:
    """Maximum likelihood for probabilities with no empty level, and the derivatives there."""
    start = np.concatenate([[0.0], thresholds(p.sum(axis=1)), thresholds(p.sum(axis=0))])
    seen = p > 0

    def evaluate(point: Floats) -> tuple[float, Floats]:
        rho, a, b = _unpack(point, len(p))
        if abs(rho) >= 1 or (np.diff(a.ravel()) <= 0).any() or (np.diff(b) <= 0).any():
            return -np.inf, p
        cells = _log_cells(rho, a, b, seen)
        return float(p[seen] @ cells[seen]), cells

    def climb(point: Floats, free: int) -> tuple[Floats, Floats]:
        def direction(point: Floats, cells: Floats) -> tuple[Floats, float]:
            if abs(point[0]) > PERFECT:
                return np.zeros_like(point), 0.0
            scores, hessian = _derivatives(point, p, cells)
            slope, step = scores[:free] @ p.ravel(), np.zeros_like(point)
            step[:free], decrement = uphill(slope, -hessian[:free, :free])
            return step, float(decrement / max(p[seen].min(), 1e-8))

        return maximise(evaluate, direction, point)

    point, cells = climb(start, 1)
    if free_thresholds:
        point, cells = climb(point, len(point))
    return point, _derivatives(point, p, cells)


def _unpack(point: Floats, rows: int) -> tuple[float, Floats, Floats]:
    a, b = (np.concatenate([[-_FAR], cuts, [_FAR]]) for cuts in (point[1:rows], point[rows:]))
    return float(point[0]), a[:, None], b


def _log_density(z: Floats) -> Floats:
    return -(z * z + np.log(2 * np.pi)) / 2


def _log_between(lower: Floats, upper: Floats) -> Floats:
    """The log of the normal mass of intervals, taken from the nearer tail."""
    more = log_ndtr(np.where(lower > 0, -lower, upper))
    less = log_ndtr(np.where(lower > 0, -upper, lower))
    return more + np.log(-np.expm1(less - more))


def _log_cells(rho: float, a: Floats, b: Floats, seen: Mask) -> Floats:
    """The log probabilities of the cells seen; infinite elsewhere, so that their shares vanish."""
    spread = np.sqrt(1 - rho * rho)
    h, k = np.where(a == 0, 1e-100, a), np.where(b == 0, 1e-100, b)
    owen = owens_t(h, (k - rho * h) / (h * spread)) + owens_t(k, (h - rho * k) / (k * spread))
    cells = np.diff(np.diff(-owen - (h * k < 0) / 2, axis=0), axis=1)
    logs = np.where(seen, np.log(np.maximum(cells, _ROUNDING)), np.inf)
    rows, columns = np.nonzero(seen & (cells < _ROUNDING))
    if not len(rows):
        return logs
    # Integrate the small cells along the row variable, over the part of it that holds their mass.
    low, high = b[columns, None], b[columns + 1, None]
    left, right = a[rows], a[rows + 1]
    for _ in range(_NARROWINGS):
        z, half = left + (right - left) * (_NODES + 1) / 2, (right - left)[:, 0] / 2
        mass = _log_density(z) + _log_between((low - rho * z) / spread, (high - rho * z) / spread)
        peak = mass.max(axis=1, keepdims=True)
        held = mass >= peak - 36
        left = np.where(held.cumsum(axis=1) == 0, z, left).max(axis=1, keepdims=True)
        right = np.where(held[:, ::-1].cumsum(axis=1) == 0, z[:, ::-1], right).min(1, keepdims=True)
    logs[rows, columns] = peak[:, 0] + np.log(np.exp(mass - peak) @ _WEIGHTS * half)
    return logs


def _derivatives(point: Floats, p: Floats, log_cells: Floats) -> Derivatives:
    rho, a, b = _unpack(point, len(p))
    variance = 1 - rho * rho
    across, down = (b - rho * a) / np.sqrt(variance), (a - rho * b) / np.sqrt(variance)
    # A cell's derivative by a threshold is the density along that side, and by the correlation
    # a signed sum of the densities at its corners.
    log_corners = _log_density(a) + _log_density(across) - np.log(variance) / 2
    row_sides = _log_density(a) + _log_between(across[:, :-1], across[:, 1:])
    column_sides = _log_density(b) + _log_between(down[:-1], down[1:])
    ends = (-1, slice(None, -1)), (1, slice(1, None))
    row_cuts, column_cuts = (np.eye(size + 1)[1:-1] for size in p.shape)
    rows, columns = slice(1, len(p)), slice(len(p), None)
    by_cell, corners = np.zeros((len(point), *p.shape)), np.zeros(log_corners.shape)
    for sign, end in ends:
        by_cell[rows] += sign * row_cuts[:, end, None] * np.exp(row_sides[end] - log_cells)
        by_cell[columns] += (
            sign * column_cuts[:, None, end] * np.exp(column_sides[:, end] - log_cells)
        )
        for other_sign, other_end in ends:
            shares = sign * other_sign * np.exp(log_corners[end, other_end] - log_cells)
            by_cell[0] += shares
            corners[end, other_end] += p * shares
    scores, corners = by_cell.reshape(len(point), -1), corners[1:-1, 1:-1]
    slopes = scores @ p.ravel()
    a, b = a[1:-1], b[1:-1]
    curvature = np.zeros((len(point),) * 2)
    quadratic = (a * a - 2 * rho * a * b + b * b) / variance
    curvature[0, 0] = (corners * (rho + a * b - rho * quadratic)).sum() / variance
    curvature[0, rows] = (corners * (rho * b - a)).sum(axis=1) / variance
    curvature[0, columns] = (corners * (rho * a - b)).sum(axis=0) / variance
    curvature[rows, columns] = corners
    curvature += np.triu(curvature, 1).T
    along = np.concatenate([[0], corners.sum(axis=1), corners.sum(axis=0)])
    curvature[1:, 1:] -= np.diag(point * slopes + rho * along)[1:, 1:]
    return Derivatives(scores, curvature - scores * p.ravel() @ scores.T)
