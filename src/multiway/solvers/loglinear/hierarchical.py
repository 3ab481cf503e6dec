"""The extended maximum-likelihood fit of a hierarchical model to a dense table."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from multiway.arrays import Axes, Floats, Mask, Shape
from multiway.errors import ConvergenceError
from multiway.limits import MAX_PARAMETERS
from multiway.solvers.designs.corner import CornerDesign
from multiway.solvers.designs.design import Span
from multiway.solvers.loglinear.facial import facial_set
from multiway.solvers.loglinear.hypergraph import Leaf, count_parameters, peel
from multiway.solvers.loglinear.poisson import fit_poisson
from multiway.solvers.loglinear.proportional import Margins
from multiway.solvers.margins import ratio, spread_margin, spread_shape

_MAX_SWEEPS = 20_000
_REMEMBERED_CELLS = 512


class Solution(NamedTuple):
    """Fitted counts in the table's shape, exactly zero outside the facial set.

    Attributes:
        rank: the rank of the design on the facial set.
        n_parameters: its rank on the possible cells whose levels all occur.
    """

    expected: Floats
    rank: int
    n_parameters: int


def fit_hierarchical(
    counts: Floats,
    generators: Sequence[Axes],
    allowed: Mask | None = None,
    offset: Floats | None = None,
) -> Solution:
    """Fit generators that cover every axis. `allowed` and `offset` have the table's shape."""
    generators = tuple(tuple(sorted(axes)) for axes in generators)
    if allowed is None and offset is None:
        core, leaves = peel(generators)
        if leaves:
            return _with_leaves(counts, generators, core, leaves)
    design, plan = _structure(counts.shape, generators)
    margins = plan.of(counts)
    if not np.concatenate(margins).all():
        levels = _occupied_levels(counts.shape, generators, margins)
        if tuple(map(len, levels)) != counts.shape:
            return _without_empty_levels(counts, generators, allowed, offset, levels)
    possible = None if allowed is None else allowed.reshape(-1)
    span = facial_set(design, counts.reshape(-1), possible)
    expected = _iterate(span, plan, counts, margins, offset)
    n_parameters = design.n_parameters if possible is None else design.span(possible).rank
    return Solution(expected, span.rank, n_parameters)


def _structure(shape: Shape, generators: tuple[Axes, ...]) -> tuple[CornerDesign, Margins]:
    """A bootstrap refits one small model thousands of times, so its set-up is remembered."""
    build = _remembered if math.prod(shape) <= _REMEMBERED_CELLS else _remembered.__wrapped__
    return build(shape, generators)


@lru_cache(maxsize=16)
def _remembered(shape: Shape, generators: tuple[Axes, ...]) -> tuple[CornerDesign, Margins]:
    return CornerDesign(shape, generators), Margins(shape, generators)


def _with_leaves(
    counts: Floats, generators: Sequence[Axes], core: list[Axes], leaves: list[Leaf]
) -> Solution:
    """The core's fit times each leaf's conditional table: the closed form, if there is no core."""
    core_axes = tuple({axis for axes in core for axis in axes})
    parts = [leaf.axes for leaf in leaves] + [core_axes]
    margins = Margins(counts.shape, parts).of(counts)
    shaped = [m.reshape(spread_shape(counts.shape, a)) for m, a in zip(margins, parts, strict=True)]
    expected, rank, _ = fit_hierarchical(shaped[-1], core) if core else (shaped[-1], 1, 1)
    for leaf, joint in reversed(list(zip(leaves, shaped, strict=False))):
        given = spread_margin(joint, leaf.separator)
        # Dividing the smaller table first keeps a saturated fit exactly equal to the counts.
        expected = ratio(expected, given) * joint
        rank += int(np.count_nonzero(joint) - np.count_nonzero(given))
    shape = counts.shape
    if not np.concatenate(margins).all():
        shape = tuple(map(len, _occupied_levels(shape, parts, margins)))
    return Solution(expected, rank, count_parameters(shape, generators))


def _occupied_levels(
    shape: Shape, generators: Sequence[Axes], margins: Sequence[Floats]
) -> list[list[int]]:
    levels: list[list[int] | None] = [None] * len(shape)
    for axes, margin in zip(generators, margins, strict=True):
        for axis, codes in enumerate(margin.reshape(spread_shape(shape, axes)).nonzero()):
            if axis in axes and levels[axis] is None:
                levels[axis] = np.bincount(codes).nonzero()[0].tolist()
    return [codes or [0] for codes in levels]


def _without_empty_levels(
    counts: Floats,
    generators: Sequence[Axes],
    allowed: Mask | None,
    offset: Floats | None,
    levels: list[list[int]],
) -> Solution:
    kept = np.ix_(*levels)
    solution = fit_hierarchical(
        np.ascontiguousarray(counts[kept]),
        generators,
        None if allowed is None else allowed[kept],
        None if offset is None else offset[kept],
    )
    expected = np.zeros(counts.shape)
    expected[kept] = solution.expected
    return solution._replace(expected=expected)


def _iterate(
    span: Span, plan: Margins, counts: Floats, margins: list[Floats], offset: Floats | None
) -> Floats:
    """Proportional fitting for as long as it is the cheaper way, then Newton's method."""
    face = span.cells.reshape(counts.shape)
    size = np.count_nonzero(face)
    if span.rank == size:
        return counts
    start = None
    if offset is not None:
        start = np.exp(offset - offset[face].max(), np.zeros(counts.shape), where=face)
    elif size < counts.size:
        start = face.astype(float, order="C")
    expected, met = plan.fit(margins, start, _affordable_sweeps(span, len(margins)))
    if met:
        return expected
    if span.design.n_parameters > MAX_PARAMETERS:
        raise ConvergenceError(
            "proportional fitting converges too slowly, and Newton's method is limited to "
            f"{MAX_PARAMETERS:,} parameters; use a smaller model"
        )
    return fit_poisson(span, counts.reshape(-1), start=expected.reshape(-1)).reshape(counts.shape)


def _affordable_sweeps(span: Span, n_generators: int) -> int:
    """The sweeps that cost as much as a Newton fit; costs are in microseconds."""
    cells, parameters = span.design.n_cells, span.design.n_parameters
    if parameters > MAX_PARAMETERS:
        return _MAX_SWEEPS
    newton = 5 * (60 + cells / 30 + parameters**2 / 50 + parameters**3 / 50_000)
    return max(int(newton / (10 + 6 * n_generators + cells / 500)), 6)
