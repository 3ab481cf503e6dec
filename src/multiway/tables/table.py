"""The contingency table."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from multiway.arrays import Axes, Floats, Integers, Mask, Shape
from multiway.errors import InputError, UnsupportedError, check_mapping, listing, unknown_name
from multiway.limits import fits_in_array
from multiway.solvers.margins import ratio, spread_margin
from multiway.tables import export, recoding
from multiway.tables.flat import FlatTable, default_columns
from multiway.tables.storage import DROPPED, Dense, Storage
from multiway.tables.validation import (
    Levels,
    check_distinct,
    checked_counts,
    checked_levels,
    checked_zeros,
)
from multiway.text import Summarised, Summary, number, plural

if TYPE_CHECKING:
    import pandas as pd

_MOST_CELLS_PRINTED = 2048


class Table(Summarised):
    """Counts cross-classified by named variables. A table never changes.

    Args:
        counts: an array with one axis per variable.
        levels: each variable with its levels, in axis order. Labels are kept as text.
        structural_zeros: cells that cannot occur: a boolean array, or a list of cells, each a
            tuple of labels or a mapping such as `{"Class": "Crew", "Age": "Child"}`.
    """

    _storage: Storage
    _levels: Levels
    _zeros: Mask | None
    _unordered: frozenset[str] = frozenset()
    _notes: tuple[str, ...] = ()

    def __init__(
        self,
        counts: ArrayLike,
        levels: Mapping[str, Iterable[object]],
        *,
        structural_zeros: Any = None,
    ) -> None:
        self._levels = checked_levels(levels)
        self._storage = Dense(checked_counts(counts, self._levels))
        self._zeros = checked_zeros(structural_zeros, self._levels, self._storage.dense())

    @classmethod
    def from_storage(
        cls,
        storage: Storage,
        levels: Levels,
        *,
        structural_zeros: Mask | None = None,
        unordered: Iterable[str] = (),
        notes: Iterable[str] = (),
    ) -> "Table":
        """For the library's own layers: wrap storage and levels that are already checked."""
        table = cls.__new__(cls)
        table._storage, table._levels = storage, levels
        if structural_zeros is not None and not structural_zeros.any():
            structural_zeros = None
        table._zeros = structural_zeros
        table._unordered, table._notes = frozenset(unordered), tuple(notes)
        return table

    def with_counts(self, counts: Floats | Storage, *notes: str) -> "Table":
        """For the library's own layers: the same cells with other, unweighted counts."""
        storage = counts if isinstance(counts, Storage) else Dense(counts.reshape(self.shape))
        return Table.from_storage(
            storage,
            self._levels,
            structural_zeros=self._zeros,
            unordered=self._unordered,
            notes=notes,
        )

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The variables, in axis order."""
        return tuple(self._levels)

    @property
    def levels(self) -> Mapping[str, tuple[str, ...]]:
        """Each variable's levels, in order."""
        return MappingProxyType(self._levels)

    @property
    def shape(self) -> Shape:
        """The number of levels of each variable."""
        return self._storage.shape

    @property
    def size(self) -> int:
        """The number of cells."""
        return math.prod(self.shape)

    @property
    def storage(self) -> Storage:
        """For the library's own layers: the counts by axis number."""
        return self._storage

    @property
    def counts(self) -> Floats:
        """The complete records in each cell, or the sum of their sampling weights."""
        return _read_only(self._storage.dense())

    @property
    def sample_counts(self) -> Floats:
        """The counts scaled to sum to `n`: the same as `counts` unless the table is weighted."""
        return self.counts * (self.n / self.total) if self.weighted and self.n else self.counts

    @property
    def n(self) -> float:
        """The number of records that are complete on these variables."""
        return export.whole_if_possible(self._storage.n)

    @property
    def total(self) -> float:
        """The sum of the counts: `n`, unless the table is weighted."""
        return export.whole_if_possible(self._storage.total)

    @property
    def incomplete(self) -> float:
        """The number of records that are kept but not counted, because they lack an answer."""
        return export.whole_if_possible(self._storage.incomplete)

    @property
    def weighted(self) -> bool:
        """Whether the records have sampling weights."""
        return self._storage.weighted

    @property
    def structural_zeros(self) -> Mask | None:
        """The cells that cannot occur, or None if there are none."""
        return None if self._zeros is None else _read_only(self._zeros)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was decided in reading the data, and which records are left out."""
        if not self.incomplete:
            return self._notes
        dropped = f"{number(self.incomplete)} of {plural(self.n + self.incomplete, 'record')}"
        return (*self._notes, f"{dropped} dropped for missing values")

    @cached_property
    def _axes(self) -> dict[str, int]:
        return {variable: axis for axis, variable in enumerate(self._levels)}

    def axes(self, variables: str | Iterable[str]) -> Axes:
        """The axis numbers of some variables, each of which must exist and be named once."""
        names = _flatten([variables])
        for name in names:
            if not isinstance(name, str) or name not in self._axes:
                raise InputError(unknown_name("variable", name, self._levels))
        check_distinct("variable", names)
        return tuple(self._axes[name] for name in names)

    def is_ordered(self, variable: str) -> bool:
        """Whether the order of a variable's levels is known. Two levels always count as ordered."""
        if variable in self._levels and variable not in self._unordered:
            return True
        return self.shape[self.axes(variable)[0]] < 3

    def require_order(self, *variables: str) -> list[str]:
        """Refuse variables whose order is unknown; otherwise give notes that state the order."""
        for variable in variables:
            if not self.is_ordered(variable):
                labels = self._levels[variable]
                raise InputError(
                    f"the levels of {variable} have no known order; give it with "
                    f"table.order({{{variable!r}: [{listing(map(repr, labels))}]}}), with levels= "
                    f"when reading, or with --levels '{variable}={listing(labels, separator=',')}'"
                )
        return [f"order of {name}: {listing(self._levels[name], 30, ' < ')}" for name in variables]

    def require_whole_counts(self, method: str) -> None:
        """Refuse sampling weights and fractional counts for a method that counts tables."""
        if self.weighted:
            raise UnsupportedError(f"{method} has no valid form for a table with sampling weights")
        counts = self.counts if fits_in_array(self.shape) else self._storage.listed().frequencies
        if (counts != np.round(counts)).any():
            raise UnsupportedError(f"{method} needs whole counts, and some are fractional")

    def cells(self) -> tuple[Integers, Floats]:
        """The non-empty cells, as codes (variables by cells), and their `sample_counts`."""
        codes, counts = self._storage.cells()
        return codes, counts * (self.n / self.total) if self.weighted and self.n else counts

    def margin(self, *variables: str | Sequence[str]) -> "Table":
        """The table of these variables, in this order, summed over the others.

        Records that lack only the other variables count again.
        """
        names = _flatten(variables)
        if not names:
            raise InputError("a margin needs at least one variable; the grand total is .total")
        if names == self.variables:
            return self
        axes = self.axes(names)
        levels = {name: self._levels[name] for name in names}
        return self._derive(self._storage.margin(axes), levels, lambda cells: cells.margin(axes))

    def complete(self) -> "Table":
        """The table without its incomplete records, so that all its margins have the same n."""
        if not self.incomplete:
            return self
        return self._derive(self._storage.listed().complete(), self._levels, lambda cells: cells)

    def select(self, where: Mapping[str, object] | None = None, /, **named: object) -> "Table":
        """A slice: `select(Dept="A")` drops the variable, `select(Dept=["A", "B"])` keeps it."""
        check_mapping("where", where, "{'Dept': 'A'}")
        table, gone = self, set()
        for variable, wanted in {**(where or {}), **named}.items():
            if isinstance(wanted, str) or not isinstance(wanted, Iterable):
                wanted = [wanted]
                gone.add(variable)
            labels, codes = recoding.selection(self._levels, variable, wanted)
            if DROPPED not in codes and self.incomplete:  # records with no answer go all the same
                codes = np.append(codes, DROPPED)
            table = table._recode(variable, labels, codes)
        if len(gone) == len(self.variables):
            return table
        return table.margin([name for name in self.variables if name not in gone])

    def merge(self, variable: str, groups: Mapping[str, Iterable[object]]) -> "Table":
        """Pool levels: `merge("Class", {"Upper": ["1st", "2nd"]})`. Other levels stay."""
        self.axes(str(variable))
        labels, codes = recoding.merger(self._levels, variable, groups)
        merged = self._recode(variable, labels, codes)
        if (np.diff(codes) < 0).any():  # pooling levels that are not neighbours breaks their order
            merged._unordered |= {variable}
        return merged

    def order(
        self, *variables: str | Mapping[str, Iterable[object]], **levels: Iterable[object]
    ) -> "Table":
        """Declare the order of levels, `order(Pain=["low", "high"])`, or put variables first.

        A mapping serves for names that are not identifiers: `order({"Pain score": [...]})`.
        """
        for mapping in variables:
            if isinstance(mapping, Mapping):
                levels.update(mapping)
        table = self
        for variable, labels in levels.items():
            table = table._recode(variable, *recoding.ordering(self._levels, variable, labels))
            table._unordered -= {variable}
        first = _flatten([name for name in variables if not isinstance(name, Mapping)])
        return table.margin(*first, *(name for name in self.variables if name not in first))

    def exclude(self, cells: Any) -> "Table":
        """Make cells structural zeros, leaving out their records; `cells` is as for `Table`."""
        zeros = checked_zeros(cells, self._levels, np.broadcast_to(0.0, self.counts.shape))
        if zeros is None:
            return self
        rows = self._storage.listed()
        inside = rows.is_complete & zeros.reshape(-1)[rows.cell_numbers() * rows.is_complete]
        left_out = rows.frequencies[inside].sum()
        notes = [f"{plural(left_out, 'record')} in excluded cells left out"] if left_out else []
        return Table.from_storage(
            rows.take(~inside),
            self._levels,
            structural_zeros=zeros if self._zeros is None else zeros | self._zeros,
            unordered=self._unordered,
            notes=(*self._notes, *notes),
        )

    def proportions(self, *variables: str, given: str | Iterable[str] = ()) -> "Table":
        """Shares of the total, or of each cell of the margin of the variables named.

        An empty margin cell gives zeros.
        """
        axes = self.axes(_flatten([*variables, given]))
        return self.with_counts(ratio(self.counts, spread_margin(self.counts, axes)), *self.notes)

    def flat(
        self, rows: str | Iterable[str] | None = None, columns: str | Iterable[str] | None = None
    ) -> FlatTable:
        """A printable layout. If both sides are given, other variables are summed out."""
        down, across = _flatten([rows or ()]), _flatten([columns or ()])
        if rows is None:
            across = across if columns is not None else tuple(default_columns(self._levels))
            down = tuple(name for name in self.variables if name not in across)
        elif columns is None:
            across = tuple(name for name in self.variables if name not in down)
        return FlatTable(self.margin(*down, *across), len(down))

    def to_frame(self) -> "pd.DataFrame":
        """A row per cell with a `count`; only the non-empty cells if there are too many to hold."""
        return export.to_frame(self._storage, self._levels, self._unordered)

    def to_xarray(self) -> Any:
        """The counts as an `xarray.DataArray`."""
        return export.to_xarray(self.counts, self._levels)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return export.to_dict(self._storage, self._levels, self._zeros) | {"notes": [*self.notes]}

    def describe(self, n: float | None = None) -> str:
        """One line with the variables and the sample size; `n` for a fit that uses more records."""
        sizes = (f"{name} ({len(labels)})" for name, labels in self._levels.items())
        weights = f", weighted total {number(self.total, 6)}" if self.weighted else ""
        return f"{listing(sizes, separator=' × ')}; n = {number(n or self.n, 6)}{weights}"

    def summary(self) -> Summary:
        if self.size <= _MOST_CELLS_PRINTED and fits_in_array(self.shape):
            return self.flat().summary()
        advice = "Too many cells to print; take a margin, or ask for the flat table."
        return Summary(self.describe(), [advice], self.notes)

    def __eq__(self, other: object) -> bool:
        """Equal tables have the same variables, levels, counts and structural zeros."""
        if not isinstance(other, Table):
            return NotImplemented
        if self is other:
            return True
        if [*self._levels.items()] != [*other._levels.items()] or self.n != other.n:
            return False
        if not fits_in_array(self.shape):
            return all(map(np.array_equal, self.cells(), other.cells()))
        same_zeros = np.array_equal(np.asarray(self._zeros), np.asarray(other._zeros))
        return same_zeros and np.allclose(self.counts, other.counts, 1e-12, 0)

    def __hash__(self) -> int:
        return hash(tuple(self._levels.items()))

    def _recode(self, variable: str, labels: tuple[str, ...], new_codes: Integers) -> "Table":
        (axis,) = self.axes(variable)
        return self._derive(
            self._storage.recode(axis, new_codes),
            {**self._levels, variable: labels},
            lambda cells: cells.recode(axis, new_codes),
        )

    def _derive(self, storage: Storage, levels: Levels, operation: Any) -> "Table":
        """A derived cell is impossible if `operation` gathers no possible cell into it."""
        zeros = (
            None
            if self._zeros is None
            else operation(Dense(np.where(self._zeros, 0.0, 1.0))).dense() == 0
        )
        return Table.from_storage(
            storage, levels, structural_zeros=zeros, unordered=self._unordered, notes=self._notes
        )


def check_table(table: object) -> None:
    """Refuse what is not a table with records."""
    if not isinstance(table, Table):
        raise InputError(
            f"expected a Table, not {type(table).__name__}; make one with read(path), "
            "tabulate(frame) or Table(counts, levels)"
        )
    if not table.n + table.incomplete:
        raise InputError("the table is empty: every count is zero")


def check_complete(table: Table) -> None:
    """Refuse a table none of whose records answers all of its variables."""
    if not table.n:
        raise InputError(f"no record is complete on {listing(table.variables)}")


def _flatten(names: Iterable[str | Iterable[str]]) -> tuple[str, ...]:
    groups = ([n] if isinstance(n, str) or not isinstance(n, Iterable) else n for n in names)
    return tuple(name for group in groups for name in group)


def _read_only(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    view = array.view()
    view.flags.writeable = False
    return view
