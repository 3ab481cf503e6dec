"""Released margins, taken from a table or given as tables, and checked against each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from multiway.arrays import Axes, Floats, Mask, Shape
from multiway.errors import InputError, ModelError
from multiway.formula.model import Model, maximal
from multiway.limits import check_limit
from multiway.models.fitting import as_model
from multiway.models.given_margins import GivenMargin, check_agreement
from multiway.tables.table import Table, check_table
from multiway.tables.validation import Levels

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
        check_agreement("margins", given)
        counts = {tuple(map(list(levels).index, each.levels)): each.totals for each in given}
        notes = dict.fromkeys(note for table in tables for note in table.notes)
        return cls(levels, {axes: counts[axes] for axes in maximal(counts)}, None, tuple(notes))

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
        names, sets = list(self.levels), list(self.margins) if sets is None else sets
        return str(Model(tuple(tuple(names[axis] for axis in axes) for axes in sets)))


def _check_counts(table: Table) -> None:
    check_table(table)
    table.require_whole_counts("bounding the whole numbers in cells")
    check_limit("records", int(table.n), MAX_TOTAL)


def _aligned(table: Table, levels: Levels) -> GivenMargin:
    names = [name for name in levels if name in table.levels]
    counts = table.counts.transpose(table.axes(names))
    for axis, name in enumerate(names):
        places = {label: code for code, label in enumerate(table.levels[name])}
        padded = np.insert(counts, len(places), 0, axis=axis)
        counts = padded.take([places.get(label, -1) for label in levels[name]], axis=axis)
    return GivenMargin({name: levels[name] for name in names}, counts)
