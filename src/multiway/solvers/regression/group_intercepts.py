"""The logistic intercept of each of many groups, when all else is known."""

import numpy as np
from scipy.special import expit

from multiway.arrays import Floats, Integers
from multiway.solvers.margins import ratio

_MOST_STEPS = 100
_CLOSE = 1e-4  # in standard errors: the callers need a point near the mode, not the mode itself


def group_modes(
    logits: Floats, counts: Floats, groups: Integers, scale: float, precision: float
) -> tuple[Floats, Floats]:
    """The mode and curvature of each group's u, in `logits + scale × u`, with a normal prior.

    `counts` are events and non-events by rows. A `precision` of zero is a flat prior.
    """
    trials = counts.sum(axis=0)
    modes = np.zeros(groups.max() + 1)
    low, high = np.full(len(modes), -np.inf), np.full(len(modes), np.inf)
    for _ in range(_MOST_STEPS):
        chances = expit(logits + scale * modes[groups])
        slope = scale * np.bincount(groups, counts[0] - trials * chances) - precision * modes
        curvature = scale**2 * np.bincount(groups, trials * chances * (1 - chances)) + precision
        moving = slope**2 > _CLOSE**2 * curvature + 1e-20
        if not moving.any():
            break
        low, high = np.where(slope > 0, modes, low), np.where(slope < 0, modes, high)
        reach = np.minimum(2 / max(abs(scale), 1e-9) + np.abs(modes), (high - low) / 2)
        steps = np.where(curvature > 1e-200, ratio(slope, curvature), np.sign(slope) * reach)
        modes = modes + moving * np.clip(steps, -reach, reach)
    return modes, curvature
