"""Named linear functions of a hierarchical model's parameters."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from multiway.arrays import Floats, Mask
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
    listed, baselines = [], []
    for seen in occupied:
        codes = np.flatnonzero(seen).tolist()
        if coding == "sum":
            listed.append(codes if len(codes) > 2 else codes[:-1])
            baselines.append(seen / len(codes))
        else:
            listed.append(codes[1:])
            baselines.append(1.0 * (np.arange(len(seen)) == codes[0]))
    model_terms = terms(design.generators)
    count = sum(math.prod(len(listed[axis]) for axis in term) for term in model_terms)
    check_contrasts(count, design.n_parameters)

    labels = [
        [f"{name}[{levels[code]}]" for code in codes]
        for (name, levels), codes in zip(table.levels.items(), listed, strict=True)
    ]
    names: list[str] = []
    rows = np.full((count, len(labels)), _ABSENT)
    for term in model_terms:
        cells = list(product(*(listed[axis] for axis in term)))
        if cells:
            rows[len(names) : len(names) + len(cells), list(term)] = cells
        names += map(":".join, product(*(labels[axis] for axis in term)))
    names[0] = "intercept"

    matrix = np.ones((count, design.n_parameters))
    for axis, baseline in enumerate(baselines):
        # A level less the baseline or, in the last row, the baseline; the first corner column is 1.
        along_axis = np.vstack([np.eye(len(baseline)) - baseline, baseline])
        along_axis[:, 0] = np.arange(len(along_axis)) == len(baseline)
        matrix *= along_axis.take(design.codes[:, axis], axis=1).take(rows[:, axis], axis=0)
    return names, matrix


def check_contrasts(count: int, n_parameters: int) -> None:
    """Refuse more estimates than can be held."""
    limit = MAX_CONTRAST_ENTRIES // n_parameters
    check_limit(f"estimates from {n_parameters:,} parameters", count, limit, "use a smaller model")
