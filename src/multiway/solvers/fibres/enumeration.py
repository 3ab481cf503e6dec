"""Listing every table of a small fibre."""

import numpy as np

from multiway.arrays import Integers
from multiway.solvers.designs.corner import CornerDesign
from multiway.solvers.fibres.fibre import Fibre


def enumerate_fibre(fibre: Fibre, budget: int) -> Integers | None:
    """All tables of the fibre, a row each; None if that takes more than `budget` entries at once.

    With the basis in echelon form, choosing the multiple of one more move settles the cells up
    to the start of the next move.
    """
    # A low guess at the number of tables spares most of the attempts that would fail.
    log_tables = np.log1p(1.5 * np.sort(fibre.expected)[: fibre.df]).sum()
    if log_tables > np.log(max(budget, 1) / len(fibre.cells)) or fibre.basis is None:
        return None
    totals = _fixed_totals(fibre, fibre.basis)
    targets = fibre.counts @ totals
    starts = [*(fibre.basis != 0).argmax(axis=1), len(fibre.cells)]
    tables = fibre.counts[None, :]
    for move, start, end in zip(fibre.basis, starts, starts[1:], strict=False):
        holding = np.flatnonzero(totals[start])
        room = targets[holding] - tables[:, :start] @ totals[:start, holding]
        most = (room // totals[start, holding]).min(axis=1)
        settled, steps = tables[:, start:end], move[start:end]
        lowest = -(settled[:, steps > 0] // steps[steps > 0]).min(axis=1)
        highest = (most - tables[:, start]) // move[start]
        if (steps < 0).any():
            highest = np.minimum(highest, (settled[:, steps < 0] // -steps[steps < 0]).min(axis=1))
        choices = np.maximum(highest - lowest + 1, 0) * (settled[:, steps == 0] >= 0).all(axis=1)
        if choices.sum(dtype=float) * len(move) > budget:
            return None
        multiples = np.arange(choices.sum()) + np.repeat(
            lowest - choices.cumsum() + choices, choices
        )
        tables = np.repeat(tables, choices, axis=0)
        changed = np.flatnonzero(move)
        tables[:, changed] += multiples[:, None] * move[changed]
    return tables


def _fixed_totals(fibre: Fibre, basis: Integers) -> Integers:
    """Non-negative columns whose products with a table are the same throughout the fibre."""
    if isinstance(fibre.design, CornerDesign):
        margins, columns = [(), *fibre.design.generators], []
    else:
        margins = [(), *((axis,) for axis in range(len(fibre.shape)))]
        matrix = np.asarray(fibre.matrix)
        columns = [matrix - matrix.min(axis=0), matrix.max(axis=0) - matrix]
    for axes in margins:
        places = fibre.margin_numbers(axes)
        columns.append((places[:, None] == np.unique(places)).astype(np.int64))
    totals = np.hstack(columns)
    return totals[:, ~(basis.astype(float) @ totals).any(axis=0)]
