"""The maximum-likelihood fit of any loglinear design, on its facial set."""

import numpy as np

from multiway.arrays import Floats
from multiway.solvers.designs.design import Span
from multiway.solvers.divergence import divergence
from multiway.solvers.newton import maximise

_LEAST_LOG = -700.0  # a cell of the facial set must not underflow to zero


def fit_poisson(
    span: Span, counts: Floats, offset: Floats | None = None, start: Floats | None = None
) -> Floats:
    """The flat fitted counts; `span` must be the design on the facial set of `counts`.

    `start`, if given, holds counts that obey the model, offset included.
    """
    design, face = span.design, span.cells
    if span.rank == np.count_nonzero(face):
        return counts.copy()

    def evaluate(predictor: Floats) -> tuple[float, Floats]:
        expected = np.exp(np.maximum(predictor, _LEAST_LOG), np.zeros(len(face)), where=face)
        return -divergence(counts, expected) / 2, expected

    def direction(predictor: Floats, expected: Floats) -> tuple[Floats, float]:
        score = design.collect(counts - expected)
        step = span.information(expected).solve(score)
        return design.apply(step), float(score @ step)

    if start is None:
        first = _first_predictor(span, counts, 0.0 if offset is None else offset)
    else:
        first = np.log(start, np.full(len(face), _LEAST_LOG), where=start > 0)
    tolerance = 1e-12 * min(float(counts.sum()), 1.0)
    return maximise(evaluate, direction, first, tolerance=tolerance)[1]


def _first_predictor(span: Span, counts: Floats, offset: Floats | float) -> Floats:
    """Weighted least squares on the logarithms of slightly raised counts."""
    raised = counts + counts[counts > 0].min() / 2
    weights = raised * span.cells
    right = span.design.collect(weights * (np.log(raised) - offset))
    return offset + span.design.apply(span.information(weights).solve(right))
