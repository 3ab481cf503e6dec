"""The likelihood under equal margins of many binary items, through its Lagrange dual.

The table has 2 to the power of the items in cells, the dual one unknown per item. Every cell,
observed or not, needs a fitted count of at least zero, which bounds the sum of the multipliers'
sizes.
"""

import numpy as np

from multiway.arrays import Floats
from multiway.errors import ConvergenceError

_MOST_STEPS = 200
_TO_BOUNDARY = 0.99


def shrinkage(rows: Floats, counts: Floats, bounds: Floats, limits: Floats) -> Floats:
    """Maximise Σ count × log(1 + row·θ), and give row·θ, for each table: a row of `counts`.

    θ holds one multiplier λ per item and then any further unknowns a, subject to
    ‖λ‖₁ + bounds @ a ≤ limits. The fitted count of an observed cell is count / (1 + row·θ).
    """
    tables, size = len(counts), rows.shape[1]
    items, n = size - bounds.shape[1], counts[0].sum()
    walls = _walls(items, bounds)
    point = np.zeros((tables, size + items))
    point[:, size:] = limits.min() / (2 * items)
    slack = np.append(np.zeros(2 * items), limits) - point @ walls.T
    prices = 0.1 / len(walls) / slack
    result, open_tables, shares = np.zeros(counts.shape), np.arange(tables), counts / n
    centring = np.full((tables, 1), 0.1)
    for _ in range(_MOST_STEPS):
        shrunk = point[:, :size] @ rows.T
        pull = shares / np.maximum(1 + shrunk, 1e-100)
        gap = (slack * prices).sum(axis=1, keepdims=True)
        target = centring * gap / len(walls) / slack
        gradient = -target @ walls
        gradient[:, :size] += pull @ rows
        hessian = (walls.T * (prices / slack)[:, None]) @ walls
        scaled = rows * np.sqrt(pull / np.maximum(1 + shrunk, 1e-100))[:, :, None]
        hessian[:, :size, :size] += scaled.swapaxes(1, 2) @ scaled
        np.einsum("bii->bi", hessian)[:] *= 1 + 1e-14  # items may repeat one another
        step = np.linalg.solve(hessian, gradient[:, :, None])[:, :, 0]

        gain = np.abs((pull * shrunk).sum(axis=1))
        left = gap[:, 0] + np.abs((gradient * step).sum(axis=1)) > 1e-9 / n + 1e-11 * gain
        result[open_tables] = shrunk
        if not left.any():
            return result
        slack_step = -step @ walls.T
        price_step = target - prices - prices * slack_step / slack
        stride = np.minimum(
            _longest(slack, slack_step),
            _longest(1 + shrunk, step[:, :size] @ rows.T * (shares > 0), 0.8),
        )
        point, slack = (point + stride * step)[left], (slack + stride * slack_step)[left]
        prices = (prices + _longest(prices, price_step) * price_step)[left]
        centring = np.clip((1 - stride[left]) ** 2, 0.03, 0.5)
        open_tables, shares = open_tables[left], shares[left]
    raise ConvergenceError("the fit of simultaneous homogeneity did not converge")


def _walls(items: int, bounds: Floats) -> Floats:
    """The left sides of ±λ - t ≤ 0 and Σt + bounds @ a ≤ limits, for the unknowns λ, a, t."""
    identity, blank = np.eye(items), np.zeros((items, bounds.shape[1]))
    total = [np.zeros((len(bounds), items)), bounds, np.ones((len(bounds), items))]
    return np.block([[identity, blank, -identity], [-identity, blank, -identity], total])


def _longest(values: Floats, steps: Floats, share: float = _TO_BOUNDARY) -> Floats:
    """The stride, at most 1, that takes no more than `share` of any positive value."""
    fall = (-steps / np.maximum(values, 1e-300)).max(axis=1, keepdims=True)
    return share / np.maximum(fall, share)
