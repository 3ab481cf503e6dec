"""A table laid out as strata by rows by columns, as the classical methods want it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import TypeAlias

import numpy as np

from multiway.arrays import Floats, Mask
from multiway.errors import InputError, UnsupportedError, listing, unknown_name
from multiway.limits import check_limit
from multiway.tables.table import Table, check_complete, check_table
from multiway.text import in_words, number

Names: TypeAlias = str | Iterable[str]
Scores: TypeAlias = Mapping[str, Sequence[float]] | None

MAX_MEASURED_CELLS = 2**24
"""Cells for the methods that hold ten copies of the table."""


@dataclass(frozen=True)
class Layout:
    """The margin of the `given` variables, `x` and `y`, in that order."""

    table: Table
    x: str
    y: str
    given: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @cached_property
    def strata(self) -> Floats:
        """The sample counts as strata by rows by columns."""
        return self.table.sample_counts.reshape(-1, *self.table.shape[-2:])

    @property
    def counts(self) -> Floats:
        """The sample counts as rows by columns."""
        return self.strata.sum(axis=0) if self.given else self.strata[0]

    @cached_property
    def totals(self) -> tuple[Floats, Floats]:
        """The totals of the rows and those of the columns, each as strata by levels."""
        return self.strata.sum(axis=2), self.strata.sum(axis=1)

    @cached_property
    def is_full(self) -> bool:
        """Whether each stratum has two or more rows and columns, and none of them is empty."""
        if min(self.strata.shape[1:]) < 2:
            return False
        return _has_no_zero(self.strata) or all(map(_has_no_zero, self.totals))

    @property
    def informative(self) -> Mask:
        """The strata whose margins do not fix their cells."""
        if self.is_full:
            return np.ones(len(self.strata), dtype=bool)
        rows, columns = ((totals > 0).sum(axis=1) for totals in self.totals)
        return np.asarray((rows > 1) & (columns > 1))

    @property
    def informative_strata(self) -> Floats:
        """The sample counts of those strata."""
        return self.strata if self.is_full else self.strata[self.informative]

    @property
    def stratum_names(self) -> list[str]:
        """Each stratum's labels."""
        return [", ".join(cell) for cell in product(*(self.table.levels[v] for v in self.given))]

    def __str__(self) -> str:
        return f"{self.x} and {self.y}" + (f" given {in_words(self.given)}" if self.given else "")

    def noting(self, *notes: str) -> "Layout":
        """The same with further notes."""
        return replace(self, notes=(*self.notes, *notes)) if notes else self

    def occupied(self, keep: int = 0) -> "Layout":
        """Without the empty levels of `x` and `y`; a variable with `keep` levels is left alone."""
        if self.is_full:
            return self
        layout = self
        for name, totals in (self.x, self.counts.sum(axis=1)), (self.y, self.counts.sum(axis=0)):
            if not totals.all() and len(totals) != keep:
                labels = np.array(self.table.levels[name], dtype=object)
                table = layout.table.select({name: list(labels[totals > 0])})
                note = f"empty levels of {name} left out: {listing(labels[totals == 0])}"
                layout = replace(layout, table=table).noting(note)
        return layout

    def fourfold(self, method: str) -> "Layout":
        """The same as 2×2 tables, or a refusal."""
        layout = self.occupied(keep=2)
        for name, size in zip((self.x, self.y), layout.table.shape[-2:], strict=True):
            if size != 2:
                advice = "; select or merge levels" if size > 2 else ""
                raise InputError(f"{method} needs two levels of {name}, which has {size}{advice}")
        return layout

    def noting_fixed_strata(self) -> "Layout":
        """The same with a note on the strata that carry no information."""
        if self.is_full or not self.given:
            return self
        count = np.count_nonzero(self.strata[~self.informative].any(axis=(1, 2)))
        if not count:
            return self
        return self.noting(f"{count:,} of the strata add nothing, as their margins fix every cell")

    def complete(self, method: str) -> "Layout":
        """Refuse structural zeros, which rule out independence."""
        if self.table.structural_zeros is not None:
            raise UnsupportedError(
                f"{method} has no valid form with structural zeros; fit a loglinear model instead"
            )
        return self

    def exact(self, method: str) -> "Layout":
        """Refuse what an exact method cannot count."""
        self.table.require_whole_counts(method)
        return self.complete(method)

    def scored(self, name: str, scores: Scores) -> tuple[Floats, str]:
        """A variable's scores up to scale, 1, 2, ... unless given, and a note that states them."""
        labels = self.table.levels[name]
        if scores is not None and not isinstance(scores, Mapping):
            raise InputError(f"give scores by variable, such as {{{name!r}: [1, 2, ...]}}")
        for other in scores or ():
            if other not in (self.x, self.y):
                raise InputError(unknown_name("variable to score", other, (self.x, self.y)))
        if not scores or name not in scores:
            notes = self.table.require_order(name)
            return np.arange(1.0, len(labels) + 1), f"{notes[0]}, equally spaced"
        try:
            values = np.asarray(scores[name], dtype=float)
        except (TypeError, ValueError):
            values = np.array(np.nan)
        if values.shape != (len(labels),) or not np.isfinite(values).all():
            raise InputError(f"the scores of {name} must be {len(labels)} numbers, one per level")
        if len(labels) > 1 and not np.ptp(values):
            raise InputError(f"the scores of {name} are all equal")
        pairs = (f"{label} = {number(value)}" for label, value in zip(labels, values, strict=True))
        note = f"scores of {name}: {listing(pairs, 30)}"
        return (values - values.min()) / (np.ptp(values) or 1), note  # no power of these overflows


def check_cells(count: int) -> None:
    """Refuse too many cells for such a method."""
    check_limit("cells", count, MAX_MEASURED_CELLS, "merge levels")


def _has_no_zero(values: Floats) -> bool:
    return np.count_nonzero(values) == values.size


def lay_out(table: Table, x: str | None, y: str | None, given: Names | None = ()) -> Layout:
    """Pick the variables. `x` and `y` default to the only two that are not given.

    `given=None` stands for all the others.
    """
    check_table(table)
    held = [table.variables[axis] for axis in table.axes(given)] if given else []
    named = [name for name in (x, y) if name is not None]
    others = [*table.variables]
    if taken := [*held, *named]:
        table.axes(taken)
        others = [name for name in others if name not in taken]
    if len(named) + len(others) < 2:
        raise InputError("two variables are needed, besides any that are given")
    if len(named) < 2 < len(named) + len(others):
        raise InputError(f"name the row and column variables among {listing(table.variables)}")
    x = others.pop(0) if x is None else x
    y = others.pop(0) if y is None else y
    held = others if given is None else held
    margin = table if (*held, x, y) == table.variables else table.margin(*held, x, y)
    check_complete(margin)
    summed = [f"summed over {listing(others)}"] if others and given is not None else []
    return Layout(margin, x, y, tuple(held), (*margin.notes, *summed))
