"""`bounds`: the closed form where there is one, and integer programs elsewhere."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from multiway.arrays import Axes, Floats, Integers
from multiway.errors import InputError
from multiway.limits import MAX_CELLS, check_array, check_limit, fits_in_array
from multiway.models.bounds.frechet import Frechet
from multiway.models.bounds.release import Release
from multiway.models.bounds.result import Bounds
from multiway.solvers.fibres.cell_bounds import NoTable, Sums, has_table, sharp_bounds
from multiway.solvers.graphs.chordal import junction_tree
from multiway.solvers.margins import spread_shape
from multiway.tables.storage import Dense, Storage
from multiway.tables.table import Table

MAX_PROGRAM_ENTRIES = MAX_CELLS // 16
"""Cells outside the empty margins, times margins, for a release that is not decomposable."""


def bounds(
    table: Table | Sequence[Table], margins: Any = None, *, time_limit: float = 60
) -> Bounds:
    """The least and the most that each cell can hold, given released margins.

    Args:
        table: the table behind the release; or, without it, a list of the released tables.
        margins: with one table, the margins released: `"[A,B][B,C]"`, `"two-way"`, or lists of
            variables.
        time_limit: seconds for the programs of a release that is not decomposable. Bounds that
            are unproved by then still hold, and are marked as not sharp.
    """
    if not (isinstance(time_limit, Real) and float(time_limit) >= 0):
        raise InputError(f"time_limit must be a number of seconds from 0 up, not {time_limit!r}")
    if isinstance(table, list | tuple) and table and margins is None:
        release = Release.of_margins(table)
    elif isinstance(table, Table) and margins is not None:
        release = Release.of_table(table, margins)
    else:
        raise InputError(
            "give a table with the margins released, as in bounds(table, '[A,B][B,C]'), "
            "or a list of the released tables alone"
        )
    tree = junction_tree(list(release.margins))
    if tree is None or release.zeros is not None:
        return _by_programs(release, time_limit)
    sides: list[Storage] = [Frechet(release, tree[0], upper) for upper in (False, True)]
    if fits_in_array(release.shape):
        sides = [Dense(side.dense()) for side in sides]
    lower, upper = (Table.from_storage(side, release.levels) for side in sides)
    return Bounds(release, lower, upper, "closed form")


def _by_programs(release: Release, seconds: float) -> Bounds:
    shape = release.shape
    check_array(shape)
    spread = {a: counts.reshape(spread_shape(shape, a)) for a, counts in release.margins.items()}
    possible = np.ones(shape, dtype=bool) if release.zeros is None else ~release.zeros
    for counts in spread.values():
        possible &= counts > 0
    advice = "bound a smaller table, or a decomposable part of the release"
    entries = int(possible.sum()) * len(spread)
    check_limit("open cells times margins", entries, MAX_PROGRAM_ENTRIES, advice)
    known = None if release.table is None else release.table.counts[possible]
    try:
        sums = Sums.of([*spread.values()], np.array(np.nonzero(possible)))
        values, proved = sharp_bounds(sums, known, seconds)
    except NoTable:
        names = release.name(_conflict(spread, shape, seconds))
        raise InputError(
            f"the margins {names} agree in pairs, but no table of whole numbers has them all"
        ) from None
    sides, sharp = np.zeros((2, *shape)), np.ones((2, *shape), dtype=bool)
    sides[:, possible], sharp[:, possible] = values, proved
    lower, upper = (
        Table.from_storage(Dense(side), release.levels, structural_zeros=release.zeros)
        for side in sides
    )
    return Bounds(release, lower, upper, "linear and integer programs", sharp)


def _conflict(spread: dict[Axes, Floats], shape: tuple[int, ...], seconds: float) -> list[Axes]:
    """Margins that no table has, none of which is shown to be needless for that."""
    needed = list(spread)
    if math.prod(shape) * len(spread) > MAX_PROGRAM_ENTRIES:
        return needed
    cells: Integers = np.indices(shape).reshape(len(shape), -1)
    for axes in spread:
        others = [other for other in needed if other != axes]
        if not has_table(Sums.of([spread[o] for o in others], cells), seconds / len(spread)):
            needed = others
    return needed
