"""Newton's step for a likelihood that need not be concave."""

import numpy as np

from multiway.arrays import Floats


def uphill(
    score: Floats, information: Floats, lowest: Floats | None = None
) -> tuple[Floats, float]:
    """The step and its decrement, with every curvature taken as if it were positive.

    `lowest` bounds each part of the step from below.
    """
    scale = 1 / np.sqrt(np.abs(information.diagonal()) + 1e-300)
    curvatures, axes = np.linalg.eigh(information * scale * scale[:, None])
    curvatures = np.maximum(np.abs(curvatures), 1e-12)
    step = scale * (axes @ (score * scale @ axes / curvatures))
    if lowest is not None and (step < lowest).any():
        from scipy.optimize import lsq_linear

        root = np.sqrt(curvatures)[:, None] * axes.T
        bounds = lowest / scale, np.inf
        step = scale * lsq_linear(root, root @ (step / scale), bounds, "bvls", 1e-14).x
    return step, float(score @ step)
