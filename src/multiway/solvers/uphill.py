"""Newton's step for a likelihood that need not be concave."""

import numpy as np

from multiway.arrays import Floats


def uphill(score: Floats, information: Floats) -> tuple[Floats, float]:
    """The step and its decrement, with every curvature taken as if it were positive."""
    scale = 1 / np.sqrt(np.abs(information.diagonal()) + 1e-300)
    curvatures, axes = np.linalg.eigh(information * scale * scale[:, None])
    step = scale * (axes @ (score * scale @ axes / np.maximum(np.abs(curvatures), 1e-12)))
    return step, float(score @ step)
