"""Capture histories: a table of lists, in strata, whose never-caught cells cannot be observed."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from multiway.arrays import Axes, Floats, Integers, Mask
from multiway.errors import InputError, UnsupportedError
from multiway.io.spelling import label_of
from multiway.limits import check_array, check_limit
from multiway.solvers.margins import spread_margin
from multiway.tables.binary import binary_labels, binary_values, truth, without_spare_levels
from multiway.tables.storage import Dense
from multiway.tables.table import Table, check_table
from multiway.tables.validation import cell_name, checked_levels
from multiway.text import number, plural

MAX_LISTS = 20


def tabulate_lists(lists: Mapping[str, Iterable[Hashable]]) -> Table:
    """The table of capture histories, from the ids on each list.

    Ids match if they read the same, so 7, 7.0 and " 7" are one. Blank ids are skipped.
    """
    if not hasattr(lists, "items"):
        raise InputError(f"lists must map each list's name to its ids, not be {lists!r:.40}")
    check_limit("lists", len([*lists]), MAX_LISTS)
    levels = checked_levels(dict.fromkeys(lists, ("0", "1")))
    histories: Counter[str] = Counter()
    notes = []
    for bit, (name, ids) in enumerate(reversed([*lists.items()])):
        if isinstance(ids, str) or not isinstance(ids, Iterable):
            raise InputError(f"the list {name} must hold ids, and is {ids!r}")
        keys = [key for key in map(label_of, ids) if key]
        distinct = set(keys)
        histories.update(dict.fromkeys(distinct, 1 << bit))
        if len(distinct) < len(keys):
            notes.append(f"{plural(len(keys) - len(distinct), 'repeated id')} in {name} ignored")
    cells = np.fromiter(histories.values(), int)
    counts = np.bincount(cells, minlength=2 ** len(levels)).astype(float)
    return Table.from_storage(Dense(counts.reshape((2,) * len(levels))), levels, notes=notes[::-1])


@dataclass(frozen=True, eq=False)
class Histories:
    """The variables `strata` divide the population; all others are lists with two levels."""

    table: Table
    strata: Axes

    @classmethod
    def checked(cls, table: Table, by: Sequence[str]) -> "Histories":
        """From a table as users hold it: a list may lack a level, and the unseen cell is 0."""
        check_table(table)
        if table.weighted:
            raise UnsupportedError(
                "capture-recapture has no valid form with sampling weights: it estimates the "
                "chance of inclusion from the overlap of whole lists"
            )
        if table.incomplete:
            raise InputError(
                f"{plural(table.incomplete, 'record')} with a gap cannot be left out of a count "
                "of the population; code absence from a list as 0, and keep an unknown stratum "
                "as a level"
            )
        strata = tuple(sorted(table.axes(by)))
        lists = [name for name in table.variables if name not in by]
        table = without_spare_levels(table, lists)
        advice = "if it is a stratum, name it with by= or --by"
        values = [binary_values(table, name, "list", advice) for name in lists]
        if len(lists) < 2:
            raise InputError("capture-recapture needs at least two lists")
        check_limit("lists", len(lists), MAX_LISTS)
        levels = dict(table.levels)
        for name, own in zip(lists, values, strict=True):
            levels[name] = (levels[name] + (binary_labels(levels[name])[1 - own[0]],))[:2]
        shape = tuple(map(len, levels.values()))
        check_array(shape)
        padding = [(0, new - old) for new, old in zip(shape, table.shape, strict=True)]
        counts = np.pad(table.counts, padding)
        zeros = cls(Table.from_storage(Dense(counts), levels), strata).captures.reshape(shape) == 0
        if counts[zeros].any():
            raise InputError(
                f"{number(counts[zeros].sum())} are recorded as caught on no list, which cannot be "
                "observed; remove them, or check the coding"
            )
        zeros |= spread_margin(counts, strata) == 0  # a stratum in which nobody was seen
        if table.structural_zeros is not None:
            zeros |= np.pad(table.structural_zeros, padding)
        full = Table.from_storage(Dense(counts), levels, structural_zeros=zeros, notes=table.notes)
        return cls(full, strata)

    @cached_property
    def lists(self) -> Axes:
        """The axes of the lists."""
        return tuple(axis for axis in range(len(self.table.shape)) if axis not in self.strata)

    def at_level(self, axis: int, code: int) -> Mask:
        """The flat cells with one level of one variable."""
        codes = np.indices(self.table.shape, sparse=True)[axis]
        return np.broadcast_to(codes == code, self.table.shape).reshape(-1)

    def caught_code(self, axis: int) -> int:
        """The level of a list that means caught."""
        return int(not truth(self.table.levels[self.table.variables[axis]][0]))

    @cached_property
    def caught(self) -> Mask:
        """Lists by cells."""
        return np.array([self.at_level(axis, self.caught_code(axis)) for axis in self.lists])

    @cached_property
    def captures(self) -> Integers:
        """The number of lists that each cell is on."""
        return self.caught.sum(axis=0)

    @cached_property
    def stratum(self) -> Integers:
        """Each cell's stratum, numbered as their never-caught cells are ordered."""
        shape = spread_margin(self.table.counts, self.strata).shape
        numbers = np.arange(math.prod(shape)).reshape(shape)
        return np.broadcast_to(numbers, self.table.shape).reshape(-1)

    @cached_property
    def stratum_counts(self) -> Floats:
        """The number seen in each stratum."""
        return spread_margin(self.table.counts, self.strata).reshape(-1)

    @cached_property
    def unseen(self) -> Integers:
        """The never-caught cell of each stratum in which someone was seen."""
        return np.flatnonzero(self.captures == 0)[self.stratum_counts > 0]

    @property
    def seen(self) -> Floats:
        """The number seen in those strata."""
        return self.stratum_counts[self.stratum_counts > 0]

    @property
    def allowed(self) -> Mask:
        """The cells that can be observed."""
        return ~np.asarray(self.table.structural_zeros).reshape(-1)

    def stratum_name(self, cell: int) -> str:
        """`Region=north`, for the stratum of a cell."""
        codes, names = np.unravel_index(cell, self.table.shape), self.table.variables
        levels = {names[axis]: self.table.levels[names[axis]] for axis in self.strata}
        return cell_name(levels, [int(codes[axis]) for axis in self.strata])
