"""Released margins, taken from a table or given as tables, and checked against each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from multiway.arrays import Axes, Floats, Mask, Shape
from multiway.errors import InputError, ModelError
from multiway.formula.model import Model, maximal
from multiway.limits import check_limit
from multiway.models.fitting import as_model
from multiway.solvers.margins import margin
from multiway.tables.table import Table, check_table
from multiway.tables.validation import Levels, cell_name
from multiway.text import number

MAX_TOTAL = 10**12
"""Past this, rounding in the linear programs could move a bound by a whole record."""


@dataclass(frozen=True, eq=False)
class Release:
    """Margins on common levels, none of which contains another.

    Attributes:
        margins: the counts for each set of axes, which are in rising order.
        table: the complete records behind them, if known.
    """

    levels: Levels
    margins: dict[Axes, Floats]
    table: Table | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def of_table(cls, table: Table, margins: Any) -> "Release":
        """The margins that a model's generators name."""
        _check_counts(table)
        model = as_model(margins, table)
        if model.terms:
            raise ModelError(
                "a release is a list of margins such as [A,B][B,C], with no other term"
            )
        complete = table.complete()
        if not complete.n:
            raise InputError("no record is complete, so there is no cell to bound")
        sets = (tuple(sorted(table.axes(names))) for names in model.generators)
        counts = {axes: complete.storage.margin(axes).dense() for axes in sets}
        return cls(dict(table.levels), counts, complete, table.notes)

    @classmethod
    def of_margins(cls, tables: Sequence[Table]) -> "Release":
        """Margins are matched by their labels; a level that one lacks has no records there."""
        found: dict[str, dict[str, None]] = {}
        for table in tables:
            _check_counts(table)
            for variable, labels in table.levels.items():
                found.setdefault(variable, {}).update(dict.fromkeys(labels))
        levels = {variable: tuple(labels) for variable, labels in found.items()}
        given = [_aligned(table, levels) for table in tables]
        for first, second in combinations(given, 2):
            _check_agreement(levels, *first, *second)
        kept = maximal(axes for axes, _ in given)
        notes = dict.fromkeys(note for table in tables for note in table.notes)
        return cls(levels, {axes: dict(given)[axes] for axes in kept}, None, tuple(notes))

    @property
    def shape(self) -> Shape:
        """The number of levels of each variable."""
        return tuple(map(len, self.levels.values()))

    @property
    def zeros(self) -> Mask | None:
        """The cells that are known to be impossible."""
        return None if self.table is None else self.table.structural_zeros

    def name(self, sets: Sequence[Axes] | None = None) -> str:
        """Some margins, or all, as in `[A,B][B,C]`."""
        return _name(self.levels, *(self.margins if sets is None else sets))


def _check_counts(table: Table) -> None:
    check_table(table)
    table.require_whole_counts("bounding the whole numbers in cells")
    check_limit("records", int(table.n), MAX_TOTAL)


def _name(levels: Levels, *sets: Axes) -> str:
    names = list(levels)
    return str(Model(tuple(tuple(names[axis] for axis in axes) for axes in sets)))


def _aligned(table: Table, levels: Levels) -> tuple[Axes, Floats]:
    names = [name for name in levels if name in table.levels]
    counts = table.counts.transpose(table.axes(names))
    for axis, name in enumerate(names):
        places = {label: code for code, label in enumerate(table.levels[name])}
        padded = np.insert(counts, len(places), 0, axis=axis)
        counts = padded.take([places.get(label, -1) for label in levels[name]], axis=axis)
    return tuple(map(list(levels).index, names)), counts


def _check_agreement(levels: Levels, a: Axes, first: Floats, b: Axes, second: Floats) -> None:
    shared = [axis for axis in a if axis in b]
    one = margin(first, tuple(map(a.index, shared)))
    other = margin(second, tuple(map(b.index, shared)))
    if not np.array_equal(one, other):
        cell = np.unravel_index((one != other).argmax(), one.shape)
        common = dict(map(list(levels.items()).__getitem__, shared))
        raise InputError(
            f"the margins {_name(levels, a)} and {_name(levels, b)} disagree: they give "
            f"{number(float(one[cell]))} and {number(float(other[cell]))} for "
            f"{cell_name(common, map(int, cell)) or 'the total'}"
        )
