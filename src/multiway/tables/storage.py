"""How a table's counts are held: as an array, or as a list of the cells that occur."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from multiway.arrays import Axes, Floats, Integers, Mask, Shape
from multiway.limits import check_array, fits_in_array
from multiway.solvers.margins import margin
from multiway.tables.survey import Survey

MISSING = -1
"""The code of an unanswered variable."""

DROPPED = -2
"""In a recoding, a level whose records leave the table."""

_CELLS_AT_A_TIME = 2**18  # NumPy gives each code eight bytes


class Storage(ABC):
    """Counts by axis number. `margin` and `listed` are enough to define one."""

    shape: Shape
    lazy = False
    """Whether the records stay in another engine, so that each question is a query."""

    @abstractmethod
    def margin(self, axes: Axes) -> "Storage":
        """The table of `axes`, in that order."""

    @abstractmethod
    def listed(self) -> "Listed":
        """All records, the incomplete ones too, as rows of codes."""

    def margins(self, sets: Sequence[Axes]) -> list[Floats]:
        """Several margins as arrays; an engine answers them in one batch."""
        return [self.margin(axes).dense() for axes in sets]

    def dense(self) -> Floats:
        """The (weighted) counts of the complete records."""
        return self.listed().dense()

    def cells(self) -> tuple[Integers, Floats]:
        """The non-empty cells, as variables by cells, and their (weighted) counts."""
        return self.listed().complete().distinct()

    def at(self, codes: Integers) -> Floats:
        """The counts of some cells, given as variables by cells."""
        return self.dense()[tuple(codes)]

    def recode(self, axis: int, new_codes: Integers) -> "Storage":
        """Send each level of `axis` to a new level, or drop its records."""
        return self.listed().recode(axis, new_codes)

    @property
    def weighted(self) -> bool:
        """Whether the records have sampling weights."""
        return False

    @property
    def total(self) -> float:
        """The sum of the (weighted) counts."""
        return self.listed().total

    @property
    def n(self) -> float:
        """The number of complete records."""
        return self.total

    @property
    def incomplete(self) -> float:
        """The number of records that lack an answer."""
        return 0.0


class Dense(Storage):
    """Every cell, in an array."""

    def __init__(self, counts: Floats) -> None:
        self._counts = np.asarray(counts, dtype=float, order="C")
        self.shape = self._counts.shape

    def margin(self, axes: Axes) -> "Dense":
        return Dense(margin(self._counts, axes))

    def listed(self) -> "Listed":
        cells = np.flatnonzero(self._counts)
        codes: Any = np.empty((len(self.shape), len(cells)), code_type(self.shape))
        for start in range(0, len(cells), _CELLS_AT_A_TIME):
            some = slice(start, start + _CELLS_AT_A_TIME)
            codes[:, some] = np.unravel_index(cells[some], self.shape)
        return Listed(codes, self._counts.reshape(-1)[cells], self.shape)

    def dense(self) -> Floats:
        return self._counts

    def cells(self) -> tuple[Integers, Floats]:
        rows = self.listed()
        return rows.codes, rows.frequencies

    def recode(self, axis: int, new_codes: Integers) -> "Dense":
        by_level = np.moveaxis(self._counts, axis, 0)
        recoded = np.zeros((new_codes.max() + 1, *by_level.shape[1:]))
        for old, new in enumerate(new_codes):
            if new != DROPPED:
                recoded[new] += by_level[old]
        return Dense(np.moveaxis(recoded, 0, axis))

    @cached_property
    def total(self) -> float:
        return float(self._counts.sum())


class Computed(Storage):
    """Counts that follow from a formula. Their array is built once, when it is first asked for."""

    @abstractmethod
    def _all_counts(self) -> Floats:
        """Every cell, in an array."""

    @cached_property
    def _dense(self) -> Floats:
        check_array(self.shape)
        return self._all_counts()

    def dense(self) -> Floats:
        return self._dense

    def listed(self) -> "Listed":
        return Dense(self.dense()).listed()


class Listed(Storage):
    """Rows of level codes with their frequencies. Rows may repeat and may have gaps.

    Attributes:
        codes: variables by rows; `MISSING` where there is no answer.
        frequencies: the number of records in each row.
        survey: the weights and design of the rows, if the sample is weighted.
    """

    def __init__(
        self, codes: Integers, frequencies: Floats, shape: Shape, survey: Survey | None = None
    ) -> None:
        self.codes = codes
        self.frequencies = frequencies
        self.shape = shape
        self.survey = survey

    @property
    def amounts(self) -> Floats:
        """What each row adds to its cell."""
        return self.frequencies if self.survey is None else self.survey.weights

    @cached_property
    def is_complete(self) -> Mask:
        """The rows without a gap."""
        return np.asarray(self.codes.min(axis=0, initial=0) >= 0)

    def take(self, rows: Mask | Integers) -> "Listed":
        """Some of the rows."""
        survey = None if self.survey is None else self.survey.take(rows)
        codes = np.ascontiguousarray(self.codes[:, rows])
        return Listed(codes, self.frequencies[rows], self.shape, survey)

    def complete(self) -> "Listed":
        """The rows without a gap."""
        return self if self.is_complete.all() else self.take(self.is_complete)

    def cell_numbers(self) -> Integers:
        """Each row's place in the flat array; meaningless for a row with a gap."""
        check_array(self.shape)
        numbers = np.zeros(self.codes.shape[1], dtype=np.int32)
        for column, size in zip(self.codes, self.shape, strict=True):
            numbers *= size
            numbers += column
        return numbers

    def distinct(self) -> tuple[Integers, Floats]:
        """The patterns of codes that occur, gaps included, and their (weighted) counts."""
        _, first, pattern = np.unique(
            row_keys(self.codes, self.shape), return_index=True, return_inverse=True
        )
        counts = np.bincount(pattern, self.amounts, len(first)).astype(float)
        return np.ascontiguousarray(self.codes[:, first[counts > 0]]), counts[counts > 0]

    def margin(self, axes: Axes) -> "Listed":
        shape = tuple(self.shape[axis] for axis in axes)
        return Listed(self.codes[list(axes)], self.frequencies, shape, self.survey)

    def listed(self) -> "Listed":
        return self

    def dense(self) -> Floats:
        return self._dense

    @cached_property
    def _dense(self) -> Floats:
        rows = self.complete()
        counts = np.bincount(rows.cell_numbers(), rows.amounts, math.prod(self.shape))
        return counts.astype(float, copy=False).reshape(self.shape)

    def at(self, codes: Integers) -> Floats:
        if fits_in_array(self.shape):
            return super().at(codes)
        keys = row_keys(np.hstack([codes, self.codes]), self.shape)
        patterns, pattern = np.unique(keys, return_inverse=True)
        asked, held = np.split(pattern, [codes.shape[1]])
        return np.bincount(held, self.amounts, len(patterns))[asked].astype(float)

    def recode(self, axis: int, new_codes: Integers) -> "Listed":
        # A record with no answer here cannot be known to lie within a selection of the levels.
        gap = DROPPED if DROPPED in new_codes else MISSING
        codes = self.codes.copy()
        codes[axis] = np.append(new_codes, gap)[codes[axis]]
        shape = (*self.shape[:axis], int(new_codes.max()) + 1, *self.shape[axis + 1 :])
        return Listed(codes, self.frequencies, shape, self.survey).take(codes[axis] != DROPPED)

    @property
    def weighted(self) -> bool:
        return self.survey is not None

    @cached_property
    def total(self) -> float:
        return float(self.amounts[self.is_complete].sum())

    @cached_property
    def n(self) -> float:
        return float(self.frequencies[self.is_complete].sum())

    @cached_property
    def incomplete(self) -> float:
        return float(self.frequencies[~self.is_complete].sum())


def code_type(shape: Shape) -> type[np.int8] | type[np.int16]:
    """The smallest integer type that holds the codes of every variable."""
    return np.int8 if max(shape, default=0) <= np.iinfo(np.int8).max else np.int16


def row_keys(codes: Integers, shape: Shape) -> Integers:
    """One integer per row, equal for equal rows and sorting as the rows do."""
    keys = np.zeros(codes.shape[1], dtype=np.int64)
    bound = 1
    for column, size in zip(codes, shape, strict=True):
        if bound * (size + 1) >= 2**62:
            seen, keys = np.unique(keys, return_inverse=True)
            bound = len(seen)
            if bound == len(keys):  # every row already stands alone
                break
        keys *= size + 1
        keys += column
        keys += 1
        bound *= size + 1
    return keys
