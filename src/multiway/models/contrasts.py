"""Named linear functions of a hierarchical model's parameters."""

import math
from collections.abc import Sequence
from itertools import chain, product

import numpy as np

from multiway.arrays import Axes, Floats, Mask
from multiway.limits import check_limit
from multiway.solvers.designs.corner import CornerDesign
from multiway.solvers.loglinear.hypergraph import terms
from multiway.tables.table import Table

MAX_CONTRAST_ENTRIES = 50_000_000

_ABSENT = -1


def effects(
    table: Table, design: CornerDesign, coding: str, occupied: Sequence[Mask]
) -> tuple[list[str], Floats]:
    """The names of the coefficients, and the matrix that gives them from the corner parameters.

    Only `occupied` levels take part. Under "sum" coding every level is listed, except the second
    of two, whose effect is minus the first; under "reference" coding all but the first.
    """
    design.check_size()
    listed = [_listed_levels(seen, coding) for seen in occupied]
    model_terms = terms(design.generators)
    count = sum(math.prod(len(listed[axis]) for axis in term) for term in model_terms)
    check_contrasts(count, design.n_parameters)

    labels = [
        [f"{name}[{levels[code]}]" for code in codes]
        for (name, levels), codes in zip(table.levels.items(), listed, strict=True)
    ]
    names: list[str] = []
    cells: list[int] = []
    for term in model_terms:
        names += map(":".join, product(*[labels[axis] for axis in term]))
        levels = [codes if axis in term else [_ABSENT] for axis, codes in enumerate(listed)]
        cells += chain.from_iterable(product(*levels))
    rows = np.fromiter(cells, int).reshape(count, len(listed))
    names[0] = "intercept"

    # A coefficient draws only on the parameters of terms that contain its own.
    outside = (rows != _ABSENT).astype(np.float32) @ (design.codes == 0).T.astype(np.float32)
    row, column = np.divmod(np.flatnonzero(outside == 0), design.n_parameters)
    entries = np.ones(len(row))
    for axis, seen in enumerate(occupied):
        starts = rows[:, axis] * len(seen)
        along_axis = _along_axis(seen, coding)
        entries *= along_axis.take(starts[row] + design.codes[:, axis][column])
    matrix = np.zeros((count, design.n_parameters))
    matrix[row, column] = entries
    return names, matrix


def effect_terms(generators: Sequence[Axes], coding: str, occupied: Sequence[Mask]) -> list[Axes]:
    """The term of each coefficient that `effects` lists."""
    sizes = [len(_listed_levels(seen, coding)) for seen in occupied]
    return [term for term in terms(generators) for _ in range(math.prod(sizes[a] for a in term))]


def _along_axis(seen: Mask, coding: str) -> Floats:
    """From one axis's corner parameters: each level less the baseline, then the baseline."""
    size = len(seen)
    baseline = (
        seen / np.count_nonzero(seen) if coding == "sum" else np.arange(size) == seen.argmax()
    )
    matrix = np.eye(size + 1, size) - baseline
    matrix[size] = baseline
    matrix[:size, 0], matrix[size, 0] = 0, 1
    return matrix


def _listed_levels(seen: Mask, coding: str) -> list[int]:
    codes: list[int] = np.flatnonzero(seen).tolist()
    if coding == "reference":
        return codes[1:]
    return codes if len(codes) > 2 else codes[:-1]


def check_contrasts(count: int, n_parameters: int) -> None:
    """Refuse more estimates than can be held."""
    limit = MAX_CONTRAST_ENTRIES // n_parameters
    check_limit(f"estimates from {n_parameters:,} parameters", count, limit, "use a smaller model")
