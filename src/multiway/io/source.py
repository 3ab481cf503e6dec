"""What every file format and frame is turned into: batches of columns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from multiway.arrays import Floats, Integers
from multiway.io.numerals import Numerals
from multiway.io.spelling import label_of
from multiway.tables.storage import MISSING

_MOST_IN_A_RANGE = 1024


class Coded(NamedTuple):
    """A column as positions in a list of values, or `MISSING`. Some values may be unused."""

    codes: Integers
    values: Sequence[Any]

    def recoded(self, new_codes: Sequence[int] | Integers, values: Sequence[Any]) -> "Coded":
        """Send each value to a position in other values."""
        lookup = np.array([*new_codes, MISSING], dtype=np.min_scalar_type(-len(values) - 1))
        if np.array_equal(lookup[:-1], np.arange(len(lookup) - 1)):
            return Coded(self.codes.astype(lookup.dtype, copy=False), values)
        return Coded(lookup.take(self.codes), values)


def coded_values(column: Iterable[Hashable]) -> Coded:
    """Code Python values in order of appearance."""
    values = list(column)
    positions = {value: code for code, value in enumerate(dict.fromkeys(values))}
    kind = np.min_scalar_type(-len(positions) - 1)
    return Coded(np.fromiter(map(positions.__getitem__, values), kind, len(values)), [*positions])


def coded_whole_numbers(column: np.ndarray[Any, Any]) -> Coded | None:
    """Code whole numbers of a narrow range by subtraction, which is far quicker than hashing."""
    if column.dtype.kind not in "iu" or not len(column):
        return None
    low, high = int(column.min()), int(column.max())
    if high - low >= _MOST_IN_A_RANGE:
        return None
    narrow = np.min_scalar_type(low - high - 1)
    codes = column.astype(narrow)  # wraps around, and the subtraction wraps back
    codes -= np.array(low).astype(narrow)
    return Coded(codes, range(low, high + 1))


@dataclass(frozen=True)
class Declared:
    """The levels that a file or frame declares for a column.

    Attributes:
        labels: each declared value with its label, in order.
        ordered: whether that order means something.
        by_code: whether other values may occur, and take their place by numeric code.
    """

    labels: Mapping[Any, Any]
    ordered: bool
    by_code: bool = False


class Batch(ABC):
    """Some consecutive rows.

    Attributes:
        size: the number of rows.
        place: names a row for a message, such as "line 12".
    """

    size: int
    place: Callable[[int], str]

    @abstractmethod
    def coded(self, name: str) -> Coded:
        """A column of categories."""

    def numbers(self, name: str, numerals: Numerals) -> Floats:
        """A column of numbers, with NaN where it is empty."""
        column = self.coded(name)
        return numerals.column(name, column.codes, column.values, self.place)


def numbered(noun: str, first: int) -> Callable[[int], str]:
    """Names rows by counting on from `first`."""
    return lambda row: f"{noun} {first + row}"


@dataclass
class Request:
    """The columns to read. A column may leave `categories` while the rows are being read."""

    categories: list[str]
    numbers: list[str]

    @property
    def columns(self) -> list[str]:
        """All of them."""
        return [*self.categories, *self.numbers]


@dataclass
class Source:
    """Rows under named columns.

    Attributes:
        parts: gives runs of batches; separate runs may be read by separate threads.
        count: the column of counts, where the layout settles it.
        unnamed: whether the variables' names were made up, for a bare cross-table.
    """

    names: list[str]
    parts: Callable[[Request], Iterator[Iterable[Batch]]]
    declared: Mapping[str, Declared] = field(default_factory=dict)
    numerals: Numerals = field(default_factory=Numerals)
    notes: list[str] = field(default_factory=list)
    count: str | None = None
    unnamed: bool = False


class CodedBatch(Batch):
    """Columns that are already coded."""

    def __init__(
        self, columns: Mapping[str, Coded], size: int, place: Callable[[int], str]
    ) -> None:
        self._columns, self.size, self.place = columns, size, place

    def coded(self, name: str) -> Coded:
        return self._columns[name]


def column_names(headings: Iterable[object]) -> list[str]:
    """Headings as names on one line; a blank one is named by its place."""
    labels = (" ".join((label_of(heading) or "").split()) for heading in headings)
    return [label or f"unnamed {place}" for place, label in enumerate(labels, 1)]
