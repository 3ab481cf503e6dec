"""The mixture of given distributions that is most likely to have produced some counts."""

import numpy as np
from scipy.optimize import nnls

from multiway.arrays import Floats
from multiway.solvers.newton import maximise


def best_mixture(counts: Floats, components: Floats) -> Floats:
    """The fitted counts; `components` holds a distribution over the categories in each column."""
    seen = counts > 0
    shares, chances = counts[seen] / counts.sum(), components[seen]
    target = np.append(np.zeros(len(shares)), 1.0)

    def evaluate(weights: Floats) -> tuple[float, Floats]:
        mixed = chances @ weights
        return float(shares @ np.log(mixed)), mixed

    def direction(weights: Floats, mixed: Floats) -> tuple[Floats, float]:
        # Wang's constrained Newton step: least squares on the simplex, up to a common factor.
        slopes = chances / mixed[:, None]
        system = np.vstack([np.sqrt(shares)[:, None] * (slopes - 2), np.ones(len(weights))])
        best = nnls(system, target, maxiter=100 * len(weights))[0]
        step = best / best.sum() - weights
        return step, float(shares @ slopes @ step)

    uniform = np.full(components.shape[1], 1 / components.shape[1])
    return counts.sum() * components @ maximise(evaluate, direction, uniform)[0]
