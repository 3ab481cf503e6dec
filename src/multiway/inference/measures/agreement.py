"""Agreement between two raters."""

import numpy as np
from numpy.typing import ArrayLike

from multiway.arrays import Floats
from multiway.errors import InputError, check_choice, listing
from multiway.inference.delta import delta_estimate
from multiway.inference.measures import measure_functions
from multiway.inference.measures.measure_functions import Graded
from multiway.inference.square import Square, square
from multiway.results.estimate import Estimate
from multiway.tables.table import Table

_POWERS = {"linear": 1, "quadratic": 2}


def kappa(
    table: Table,
    x: str | None = None,
    y: str | None = None,
    *,
    weights: str | ArrayLike | None = None,
    level: float = 0.95,
) -> Estimate:
    """Cohen's kappa. Levels are paired by label, so a rater may leave some unused.

    Args:
        weights: "linear" or "quadratic" for ordered levels, or a square matrix of agreement
            weights with ones on the diagonal.
    """
    paired = square(table, x, y)
    layout, counts = paired.layout, paired.counts
    disagreement, notes = _disagreement(paired, weights)
    value, gradient = measure_functions.kappa(counts / layout.table.n, disagreement)
    kind = "" if weights is None else f" ({weights if isinstance(weights, str) else 'own'} weights)"
    return delta_estimate(
        f"Kappa of {layout}{kind}",
        layout.table,
        Graded(value, paired.by_cell(gradient)),
        level,
        (*layout.notes, *notes),
        undefined="chance alone gives full agreement",
        bounds=(-1 if weights is None or isinstance(weights, str) else -np.inf, 1),
    )


def _disagreement(
    paired: Square, weights: str | ArrayLike | None
) -> tuple[Floats | None, list[str]]:
    if weights is None:
        return None, []
    size, layout = len(paired.labels), paired.layout
    order = [f"order of the levels: {listing(paired.labels, 30, ' < ')}"]
    if isinstance(weights, str):
        check_choice("weights", weights, _POWERS)
        if not paired.ordered:
            layout.table.require_order(layout.x, layout.y)
            raise InputError(f"weighted kappa needs one list of ordered levels for {layout}")
        places = np.arange(float(size))
        return np.abs(places - places[:, None]) ** _POWERS[weights], order
    try:
        matrix = np.asarray(weights, dtype=float)
    except (TypeError, ValueError):
        matrix = np.empty(0)
    if (
        matrix.shape != (size, size)
        or (matrix.diagonal() != 1).any()
        or not (abs(matrix) <= 1).all()
    ):
        raise InputError(f"weights must be {size}×{size}, with 1 on the diagonal and none above 1")
    return 1 - matrix, order
