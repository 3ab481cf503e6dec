"""Cross-tables as typed in a spreadsheet: labels down the side and across the top."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from multiway.arrays import Floats
from multiway.errors import InputError
from multiway.io.numerals import Numerals, any_number
from multiway.io.roles import is_count_name, is_id_name
from multiway.io.sheets import Row, skipped_note, used_positions
from multiway.io.source import Coded, CodedBatch, Source, coded_values, column_names
from multiway.io.spelling import folded, is_total
from multiway.tables.validation import unused_name
from multiway.text import plural

_NO_COUNT = {"", "-", "–", "—"}
_MOST_HEADER_ROWS = 6
_MOST_ROWS_UNMARKED = 60
_TWO_NAMES = re.compile(r"\s*\\\s*|\s+/\s+|\s+[x×]\s+")
_PLACEHOLDERS = {"row labels", "column labels"}


@dataclass(frozen=True)
class CrossTable:
    """Where the parts of a cross-table lie.

    Attributes:
        above: the rows above the labels of the columns.
        top: the rows of column labels, outermost first.
        names: the row that names the variables down the side.
        body: the rows of counts.
        stubs: the positions of the labels down the side.
        columns: the positions of the counts.
        remarks: the positions of text beside them.
    """

    above: Sequence[Row]
    top: Sequence[Row]
    names: Row
    body: Sequence[Row]
    stubs: Sequence[int]
    columns: Sequence[int]
    remarks: Sequence[int]

    def side(self) -> list[list[str]]:
        """The labels down the side, by variable."""
        return _filled_in([[row.at(position) for row in self.body] for position in self.stubs])

    def across(self) -> list[list[str]]:
        """The labels across the top, by variable."""
        return _filled_in([[row.at(position) for position in self.columns] for row in self.top])

    def numbers(self) -> Floats:
        """The body's values, roughly: whatever is not a number is zero."""
        return np.array([[any_number(r.at(p)) or 0.0 for p in self.columns] for r in self.body])


def _filled_in(levels: list[list[str]]) -> list[list[str]]:
    """Repeat outer labels over the blanks that follow them; a total covers the levels within."""
    for depth, labels in enumerate(levels):
        for index, label in enumerate(labels):
            if not label and any(is_total(outer[index]) for outer in levels[:depth]):
                labels[index] = "Total"
            elif not label and index and depth < len(levels) - 1:
                labels[index] = labels[index - 1]
            elif depth < len(levels) - 1 and not levels[-1][index] and label.endswith(" Total"):
                labels[index], levels[depth + 1][index] = label.removesuffix(" Total"), "Total"
    return levels


def repeats_rows(rows: Sequence[Row], header: int) -> bool:
    """Whether whole rows recur under a header without blanks, which only records do."""
    whole = [tuple(cells) for _, cells in rows[header + 1 :] if cells and "" not in cells]
    return all(rows[header].cells) and len(set(whole)) < 0.9 * len(whole) - _MOST_HEADER_ROWS


def locate(rows: Sequence[Row], header: int) -> CrossTable | None:
    """The parts of a cross-table under the header row, if the rows have that shape."""
    below = [row for row in rows[header + 1 :] if any(row.cells)]
    stubs, columns, remarks = _split_columns(rows[header], below)
    if len(columns) < 2:
        return None
    top, names = [rows[header]], rows[header]
    while len(below) > 1 and not any(any_number(below[0].at(p)) is not None for p in columns):
        cells = {below[0].at(position) for position in columns}
        if cells - _NO_COUNT:
            top.append(names := below[0])
        elif (
            cells == {""}
            and names is top[-1]
            and (
                len(top) > 1 or not all(map(names.at, stubs)) or _has_no_blanks(below[1:], columns)
            )
        ):
            names = below[0]
        elif any(map(below[0].at, stubs)):
            break
        del below[0]
    above = list(rows[:header])
    while above and _spans(above[-1], top[0], columns):
        top.insert(0, above.pop())
    if not below or len(top) > _MOST_HEADER_ROWS:
        return None
    return _with_numeric_stubs(CrossTable(above, top, names, below, stubs, columns, remarks))


def _split_columns(header: Row, below: Sequence[Row]) -> tuple[list[int], list[int], list[int]]:
    """The positions of the labels, of the numbers to their right, and of remarks beyond those."""
    later = below[len(below) // 3 :]  # clear of further header rows
    used = used_positions(below)
    texts = {p: cells for p in used if not _holds_numbers(cells := [row.at(p) for row in later])}
    end = len(used)
    while end > 1 and (cells := texts.get(used[end - 1], [])):
        if len(set(cells)) > 1 and 2 * cells.count("") < len(cells):
            break
        end -= 1
    start = end
    while start > 1 and used[start - 1] not in texts:
        start -= 1
    while start < end - 2 and not header.at(used[start]):
        start += 1
    if start == end:
        return used, [], []
    blank = {position for position in header.filled if position > used[start]} - set(used)
    return used[:start], sorted({*used[start:end], *blank}), used[end:]


def _has_no_blanks(rows: Sequence[Row], columns: Sequence[int]) -> bool:
    return all(row.at(position) for row in rows for position in columns)


def _holds_numbers(cells: Sequence[str]) -> bool:
    written = Counter(cell for cell in cells if cell not in _NO_COUNT)
    numbers = sum(times for cell, times in written.items() if any_number(cell) is not None)
    return 2 * numbers >= written.total()


def _spans(row: Row, inner: Row, columns: Sequence[int]) -> bool:
    """Whether a row gives outer labels to inner labels that repeat."""
    labels = [inner.at(position) for position in columns if inner.at(position)]
    outer = {row.at(position) for position in columns} - {""}
    return len(outer) > 1 and len(set(labels)) < len(labels)


def _with_numeric_stubs(table: CrossTable) -> CrossTable:
    """Take leading columns of numbers as labels too, if they complete a grid of rows."""
    wider = table
    while len(wider.columns) > 2 and not _distinct(wider.side()):
        stubs = [*wider.stubs, wider.columns[0]]
        wider = replace(table, stubs=stubs, columns=wider.columns[1:])
        side = wider.side()
        totals = set(filter(is_total, set().union(*side)))
        sizes = [len(set(labels) - totals) for labels in side]
        plain = sum(map(totals.isdisjoint, zip(*side, strict=True)))
        if math.prod(sizes) > plain:
            return table
    return wider


def _distinct(levels: Sequence[Sequence[str]]) -> bool:
    return len(set(zip(*levels, strict=True))) == len(levels[0])


def is_cross_table(table: CrossTable) -> bool:
    """Whether rows in the shape of a cross-table are one, rather than records or cells."""
    side, headings = table.side(), table.across()[-1]
    corner = [table.names.at(position) for position in table.stubs]
    if _has_count_column([*corner, *headings]):
        return is_count_name(headings[-1]) and _distinct(side) and _last_is_sum(table.numbers().T)
    if any(map(is_id_name, corner)):
        return False
    numeric_side = all(any_number(text) is not None or is_total(text) for text in set(side[0]))
    if numeric_side and any_number(corner[0]) is not None:  # numbers throughout, and no labels
        return False
    if not _distinct(side):  # records, unless it has totals or a blank corner: then a slip
        totals = is_total(headings[-1]) and is_total(side[0][-1])
        return totals or not (any(corner) or numeric_side)
    down, across = (
        {folded(t) for t in labels if not is_total(t)} for labels in (side[-1], headings)
    )
    numeric_top = None not in map(any_number, across)
    numbers = table.numbers()
    totalled = _last_is_sum(numbers.T)
    if down == across or len(table.top) > 1 or _TWO_NAMES.search(corner[-1]):
        return True
    if totalled and is_total(headings[-1]) and (is_total(side[0][-1]) or len(down) < 10):
        return True
    # Records hold codes, which are small and repeat; counts vary.
    coded = [2 * len(set(column)) <= len(column) and 0 < column.max() <= 10 for column in numbers.T]
    if numbers.min() < 0:
        return False
    if numeric_top:
        return not all(coded) or len(numbers) <= 3 * len(coded)
    if len(numbers) > _MOST_ROWS_UNMARKED:
        return not (numeric_side or any(coded) or (numbers % 1).any())
    if not (numeric_side or any(corner)):
        return True
    if numeric_side and (all(coded) or numbers.max() <= 5 or (any(coded) and not any(corner))):
        return False
    if all(coded) and len(numbers) > 5:
        return False
    if not any(coded) and not (numeric_side and any(corner)):
        return True
    raise InputError(
        "the file could be a cross-table of counts or a list of records; give layout='cross' or "
        "layout='records' (--layout)"
    )


def _has_count_column(headings: Sequence[str]) -> bool:
    # Beside Y, P or S, a column N stands for no, negative or north.
    letters = {"y", "p", "s"} & set(map(folded, headings))
    return any(is_count_name(name) and not (letters and len(name) == 1) for name in headings)


def _last_is_sum(lines: Floats) -> bool:
    return len(lines) > 2 and bool(lines[-1].any()) and np.allclose(lines[:-1].sum(0), lines[-1])


def cross_source(table: CrossTable, numerals: Numerals, noun: str) -> Source:
    """A cross-table as a list of its cells."""
    side, across = table.side(), table.across()
    if _has_count_column(across[-1]) and _last_is_sum(table.numbers().T):
        across[-1][-1] = "Total"
    _mark_totals(side, across, table)
    for levels, where in ((side, "rows"), (across, "columns")):
        if not _distinct(levels):
            raise InputError(f"two {where} of the cross-table have the same labels")
    names, unnamed, titles = _variable_names(table, side, across)
    down, along = np.indices((len(table.body), len(table.columns))).reshape(2, -1)
    columns: dict[str, Coded] = {}
    for depth, (name, labels) in enumerate(zip(names, (*side, *across), strict=True)):
        codes, values = coded_values(labels)
        columns[unused_name(name, columns)] = Coded(
            codes[down if depth < len(side) else along], values
        )
    for row in table.body:
        if len(row.cells) <= table.columns[-1]:
            raise InputError(f"{noun} {row.number} has fewer fields than the cross-table is wide")
    if len(table.top[-1].cells) <= table.columns[-1] and not is_total(across[-1][-1]):
        raise InputError(
            f"{noun} {table.top[-1].number} has fewer fields than the cross-table is wide; it "
            "needs one over the labels of the rows too, which may be empty"
        )
    cells = [row.cells[position] for row in table.body for position in table.columns]
    notes = [
        f"read as a cross-table of {' by '.join(columns)}; layout='records' reads it as records"
    ]
    notes += skipped_note(titles, noun, "above")
    if table.remarks:
        notes.append(f"skipped the text in column {table.remarks[0] + 1} and beyond")
    if blanks := sum(cell in _NO_COUNT for cell in cells):
        notes.append(f"{plural(blanks, 'blank cell')} read as zero")
    # A table that leaves its zeros blank does so throughout; a lone blank is a gap or an error.
    checked = is_total(side[0][-1]) or is_total(across[0][-1])
    zeros = _NO_COUNT if checked or (cells.count("") > 1 and "0" not in cells) else _NO_COUNT - {""}
    count = unused_name("count", columns)
    columns[count] = coded_values("0" if cell in zeros else cell for cell in cells)

    def place(cell: int) -> str:
        return f"{noun} {table.body[down[cell]].number}, column {table.columns[along[cell]] + 1}"

    batch = CodedBatch(columns, len(cells), place)
    return Source(
        list(columns), lambda request: iter([[batch]]), {}, numerals, notes, count, unnamed
    )


def _mark_totals(side: list[list[str]], across: list[list[str]], table: CrossTable) -> None:
    """Name totals that have no label or a foreign one, if they are sums."""
    numbers = table.numbers()
    summed = [_last_is_sum(numbers), _last_is_sum(numbers.T)]
    for levels, is_sum in zip((side, across), summed, strict=True):
        if is_sum and (all(summed) or not levels[-1][-1]):
            for labels in levels:
                labels[-1] = "Total"


def _variable_names(
    table: CrossTable, side: list[list[str]], top: list[list[str]]
) -> tuple[list[str], bool, Sequence[Row]]:
    """The variables' names, whether some are made up, and the rows above that name none.

    A lone outer label, as SPSS prints, names the variable within it and leaves `side` or `top`.
    """
    down = [table.names.at(position) for position in table.stubs]
    across = [
        ""
        if row is table.names
        else next(filter(None, reversed(row.cells[: table.columns[0]])), "")
        for row in table.top
    ]
    titles = table.above
    if len(both := _TWO_NAMES.split(down[-1])) == 2:
        down[-1], across[-1] = both
    elif titles and not across[0]:
        over = [t for t in map(titles[-1].at, table.columns) if t and not is_total(t)]
        if len(set(over)) == 1:
            across[0], titles = over[0], titles[:-1]
    for named, levels in ((down, side), (across, top)):
        outer = {label for label in levels[0] if label and not is_total(label)}
        if len(levels) > 1 and len(outer) == 1 and not any(named[:2]):
            named[:2] = outer
            del levels[0]
    given = ["" if folded(name) in _PLACEHOLDERS else name for name in (*down, *across)]
    stand_ins = [
        kind if len(names) == 1 else f"{kind}{place + 1}"
        for kind, names in (("row", down), ("column", across))
        for place in range(len(names))
    ]
    names = column_names(name or other for name, other in zip(given, stand_ins, strict=True))
    return names, not all(given), titles
