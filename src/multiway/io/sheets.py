"""Finding the data among rows as people type them, under titles and above footnotes."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from operator import itemgetter
from typing import Literal, NamedTuple

from multiway.errors import InputError, listing
from multiway.io.numerals import any_number
from multiway.io.source import Batch, CodedBatch, coded_values, column_names
from multiway.io.spelling import is_total

_ROWS_INSPECTED = 200
_LONGEST_ASIDE = 12  # rows in a block of titles or remarks
_COMMENT = re.compile(r"#\s|##|//|```|[^:]+:$")
_FOOTNOTE = re.compile(r"(?i)(sources?|notes?|quelle|fuente)\s*:|[*#†©]+\s|```")
_UNIT = re.compile(r"|:?[-–—=]+:?|\(\D*\)|\[\D*\]")


class Row(NamedTuple):
    """A line of a file or a row of a sheet, with its cells as text without spaces around it."""

    number: int
    cells: Sequence[str]

    @property
    def filled(self) -> list[int]:
        """The positions of the cells that hold something."""
        return [position for position, cell in enumerate(self.cells) if cell]

    def at(self, position: int) -> str:
        """A cell, which is empty past the row's end."""
        return self.cells[position] if position < len(self.cells) else ""


def used_positions(rows: Iterable[Row]) -> list[int]:
    """The positions at which any of the rows holds something."""
    columns = zip_longest(*(row.cells for row in rows))
    return [position for position, cells in enumerate(columns) if any(cells)]


def find_header(rows: Sequence[Row], header: int | None, noun: str) -> int:
    """The index of the row that names the columns; `header` is its number, if the user gave it."""
    filled = [index for index, row in enumerate(rows[:_ROWS_INSPECTED]) if any(row.cells)]
    if header is not None:
        for index, row in enumerate(rows):
            if row.number == header and any(row.cells):
                return index
        raise InputError(f"header={header!r}, but there is nothing in {noun} {header}")
    if not filled:
        raise InputError("the table is empty: there are no rows of data")
    width = len(used_positions(rows[index] for index in filled[len(filled) // 2 :]))
    for place, index in enumerate(filled[:-1]):
        below = [rows[other] for other in filled[place + 1 :]]
        if not (_is_title(rows[index], below, width) or _in_preamble(rows, index, width)):
            return index
    return filled[0] if len(filled) > 2 else filled[-1]


def _in_preamble(rows: Sequence[Row], index: int, width: int) -> bool:
    """Whether a row lies in a block that a blank row parts from a table below."""
    for end in range(index + 1, min(index + _LONGEST_ASIDE, len(rows) - 2)):
        if not any(rows[end].cells):
            below = [row for row in rows[end : end + _ROWS_INSPECTED] if any(row.cells)]
            if width == 1:  # a blank in a single column is a missing answer
                return end == index + 1 and len(below) > 2 and _is_label_row(below[0], below[1:])
            if any(len(row.filled) >= max(width, 3) for row in rows[index:end]):
                return False
            if len(below) < 2 or (width == 2 and len(rows[index].filled) == 2):
                return len(below) > 2 and _is_label_row(below[0], below[1:])
            return len(below[0].filled) > len(rows[index].filled)
    return False


def _is_label_row(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row is all text, and stands out from columns that repeat or hold numbers."""
    for position in row.filled:
        column = [other.at(position) for other in below if other.at(position)]
        ordinary = len(set(column)) < len(column) or all(any_number(c) is not None for c in column)
        if (
            not ordinary
            or row.cells[position] in column
            or any_number(row.cells[position]) is not None
        ):
            return False
    return True


def _is_title(row: Row, below: Sequence[Row], width: int) -> bool:
    """Whether a row is a title, a comment, or names of groups of columns above their own names."""
    filled, following = row.filled, below[0]
    if _COMMENT.match(row.cells[filled[0]]) and len(filled) <= 2:
        # As wide as the data, it may be names such as "# of visits", unless names follow.
        later = range(min(len(below) - 1, _LONGEST_ASIDE))
        return len(filled) < width or any(
            _is_label_row(below[i], below[i + 1 :]) for i in later[:-1]
        )
    if len(filled) == 1 < width:  # unless it names the one column beside row numbers
        return not (width == 2 and filled == [1] and any_number(following.at(0)) is not None)
    if len(following.filled) <= len(filled) and len(set(row.cells) - {""}) == len(filled):
        return False
    names_follow = len(following.filled) >= width - 1 and all(
        any_number(cell) is None for cell in following.cells
    )
    new = all(other.at(p) != following.cells[p] for p in following.filled for other in below[1:])
    return 2 * len(filled) < width or (
        names_follow and new and len(following.cells) <= len(row.cells)
    )


def skipped_note(rows: Iterable[Row], noun: str, where: str) -> list[str]:
    """Name the rows with something in them that were not read as data."""
    skipped = [row for row in rows if any(row.cells)]
    named = (f"{noun} {row.number} ({row.cells[row.filled[0]][:40]!r})" for row in skipped)
    return [f"skipped {where} the data: {listing(named, 3)}"] if skipped else []


def footer_start(rows: Sequence[Row], drop_total: bool = False) -> int:
    """The index at which blank rows, footnotes and a row of totals follow the data."""
    end = len(rows)
    while end:
        last = rows[end - 1]
        if not last.filled or (len(last.filled) == 1 and _FOOTNOTE.match("".join(last.cells))):
            end -= 1
        elif remarks := _remarks_before(rows, end):
            end -= remarks
        elif drop_total and end > 2 and _is_total_row(last, rows[: end - 1]):
            end, drop_total = end - 1, False
        else:
            break
    return end


def _remarks_before(rows: Sequence[Row], end: int) -> int:
    """How many rows before `end` are lone texts that a blank row parts from wider data."""
    start = end
    while start and len(rows[start - 1].filled) == 1 and end - start < _LONGEST_ASIDE:
        start -= 1
    if start in (0, end) or rows[start - 1].filled:
        return 0
    data = rows[:start]
    apart = all(_is_new(row, data) and not is_total("".join(row.cells)) for row in rows[start:end])
    return end - start if apart and any(len(row.filled) > 1 for row in data) else 0


def _is_new(row: Row, above: Sequence[Row]) -> bool:
    position = row.filled[0]
    return all(other.at(position) != row.cells[position] for other in above)


def _is_total_row(row: Row, above: Sequence[Row]) -> bool:
    first, *others = row.filled
    if not is_total(row.cells[first]) or not _is_new(row, above):
        return False
    for position in others:
        total = any_number(row.cells[position])
        if total is None or any((any_number(r.at(position)) or 0) > total for r in above):
            return False
    return True


@dataclass(frozen=True)
class Heading:
    """The columns of a list of records or cells.

    Attributes:
        positions: each column's place in a row, by name.
        width: the number of fields that a row must have.
        noun: what a row is called in messages.
    """

    positions: dict[str, int]
    width: int
    noun: str

    @classmethod
    def of(cls, header: Row | Literal[False], body: Sequence[Row], noun: str) -> "Heading":
        """The columns that have a name or hold something."""
        if header is False:
            width = max(len(row.cells) for row in body[:1])
            header = Row(0, [f"V{position + 1}" for position in range(width)])
        names = column_names(header.cells)
        used = [p for p, cell in enumerate(header.cells) if cell or any(r.at(p) for r in body)]
        name, times = Counter(names[position] for position in used).most_common(1)[0]
        if times > 1:
            raise InputError(
                f"two columns are named {name!r} in {noun} {header.number}; rename one, or give "
                f"the {noun} of the names with header= (--header; 0 if there is none)"
            )
        return cls({names[position]: position for position in used}, used[-1] + 1, noun)

    def batch(self, rows: Sequence[Row], names: Iterable[str]) -> Batch:
        """Some columns of the rows, which must all have the header's number of fields."""
        width, noun = self.width, self.noun
        least = max(width, 2)
        rows = [row for row in rows if len(row.cells) >= least or any(row.cells)]
        lines = [row.cells for row in rows]
        for row in rows if set(map(len, lines)) != {width} else ():
            if len(row.cells) < width or any(row.cells[width:]):
                raise InputError(
                    f"{noun} {row.number} has {len(row.cells)} field(s), but the header has {width}"
                )
        numbers = [row.number for row in rows]
        columns = {n: coded_values(map(itemgetter(self.positions[n]), lines)) for n in names}
        return CodedBatch(columns, len(rows), lambda row: f"{noun} {numbers[row]}")


def describing_rows(body: Sequence[Row]) -> int:
    """How many rows under the header describe the columns: units, or a Qualtrics export's two."""
    if len(body) > 1 and body[1].at(0).startswith('{"ImportId"'):
        return 2
    return int(len(body) > 1 and _is_units(body[0], body[1:]))


def _is_units(row: Row, body: Sequence[Row]) -> bool:
    """Whether a row under the header only gives units, or rules a line."""
    marks = [(position, row.cells[position]) for position in row.filled]
    return all(map(_UNIT.fullmatch, row.cells)) and not any(
        other.at(position) == mark for position, mark in marks for other in body
    )


def check_has_names(header: Row, body: Sequence[Row], noun: str) -> None:
    """Refuse a first row that looks like all the others."""

    def recurs(position: int) -> bool:
        name = header.cells[position]
        return any(row.at(position) == name for row in body if name in row.cells)

    filled = header.filled
    numbers = [any_number(header.cells[position]) for position in filled]
    like_data = all(n is not None or recurs(p) for n, p in zip(numbers, filled, strict=True))
    # Columns may be numbered, but then in steps of one.
    counted = all(a is not None and b == a + 1 for a, b in pairwise(numbers))
    bare = None not in numbers and not counted and len(filled) == len(header.cells)
    if like_data and (bare or any(map(recurs, filled))):
        cross = ", with layout='cross' for bare counts" if bare else ""
        raise InputError(
            f"{noun} {header.number} looks like data, not names; give header=0 (--header 0) if the "
            f"columns have no names{cross}, or "
            f"header={header.number} if these are the names"
        )
