"""Whether a log-multiplicative descent ended at a finite optimum, or on its way to infinity."""

from typing import NamedTuple

import numpy as np

from multiway.arrays import Floats, Mask
from multiway.solvers.association.polynomial import Descent, Polynomial, Product
from multiway.solvers.designs.design import Span
from multiway.solvers.designs.sparse_design import SparseDesign

_VANISHING = 1e-7
_LEAST_LOG = -700.0

# A product this large on the log scale is being cancelled by something else that is as large.
_HUGE = 1_000
_LARGE = 20


class Ending(NamedTuple):
    """The fitted counts, exactly zero where they vanish, and which products have no limit."""

    expected: Floats
    runaway: list[bool]


def generic_rank(model: Polynomial, cells: Mask) -> int:
    """The dimension of the model on some cells: the rank of its derivative almost everywhere."""
    key = np.packbits(cells).tobytes()
    if key not in model.ranks:
        point = np.random.default_rng(0).normal(size=model.size)
        model.ranks[key] = Span(SparseDesign(model.jacobian(point)), cells).rank
    return model.ranks[key]


def ending(model: Polynomial, counts: Floats, end: Descent) -> Ending:
    """Set to zero the empty cells that the descent was still lowering."""
    logs = model.logs(end.point)
    expected = np.exp(np.maximum(logs, _LEAST_LOG))
    vanishing = (counts == 0) & (expected < _VANISHING)
    if vanishing.any() and logs.min() > _LEAST_LOG:
        # A strong association also gives tiny counts, but then the other cells determine them.
        span = Span(SparseDesign(model.jacobian(end.point)), ~vanishing)
        free = span.null_space()
        moves = span.design.apply(free / np.abs(free).max(axis=0))
        vanishing &= np.abs(moves).max(axis=1, initial=0) > 1e-6 * np.abs(end.point).max()
    expected[vanishing] = 0
    limit = _HUGE if end.at_rest else _LARGE
    runaway = [
        _drives(product, vanishing) or _largest(product.on(~vanishing), end.point[block]) > limit
        for product, block in zip(model.products, model.blocks, strict=True)
    ]
    return Ending(expected, runaway)


def _drives(product: Product, vanishing: Mask) -> bool:
    """Whether the product empties cells other than by one row's own score, as in a wholly empty
    pair of levels under `Unidiff`, which leaves the other scores finite."""
    inside = product.values != 0
    rows = product.codes[0]
    lasting = np.bincount(rows[inside & ~vanishing], minlength=product.shape[0]) > 0
    return bool((vanishing & inside & lasting[rows]).any())


def _largest(product: Product, parameters: Floats) -> float:
    """The most that one dimension adds to a log expected count."""
    rows, columns, strengths = map(np.take, product.unpack(parameters), product.codes, [0] * 3)
    return float(np.abs(product.values[:, None] * rows * columns * strengths).max(initial=0))
