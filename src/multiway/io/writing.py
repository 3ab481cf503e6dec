"""Tables and rows as CSV that a spreadsheet opens without running anything."""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator
from itertools import product
from operator import getitem

from multiway.files import written_whole
from multiway.limits import fits_in_array
from multiway.tables.table import Table, check_table
from multiway.tables.validation import unused_name

_FORMULA = re.compile(r"'*[\s]*[=+\-@＝＋－＠]|'*[\t\r]")
_SIGNED_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def write_csv(table: Table, path: str | os.PathLike[str]) -> None:
    """Write a row per cell with its count; only the non-empty cells of a very large table.

    A label that a spreadsheet would run as a formula gets a leading apostrophe, which `read`
    takes off again.
    """
    if not isinstance(table, Table):
        check_table(table)
    write_rows(table_rows(table), path)


def write_rows(rows: Iterable[Iterable[object]], path: str | os.PathLike[str]) -> None:
    """Write any rows, the header first, whole or not at all."""
    # The byte-order mark tells Excel that the text is UTF-8.
    with written_whole(path) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as out:
        csv.writer(out).writerows(map(_field, row) for row in rows)


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    """Rows as CSV text, guarded as in `write_csv`."""
    text = io.StringIO()
    csv.writer(text).writerows(map(_field, row) for row in rows)
    return text.getvalue()


def table_rows(table: Table) -> Iterator[list[object]]:
    """The header, then each cell's labels and count."""
    levels = list(table.levels.values())
    cells: Iterable[Iterable[str]]
    if fits_in_array(table.shape):
        cells, counts = product(*levels), table.counts.reshape(-1)
    else:
        codes, counts = table.storage.listed().complete().distinct()
        cells = (map(getitem, levels, cell.tolist()) for cell in codes.T)
    yield [*table.variables, unused_name("count", table.variables)]
    for labels, count in zip(cells, counts, strict=True):
        yield [*labels, count]


def unguarded(text: str) -> str:
    """A label without the apostrophe that kept it from being a formula."""
    return text[1:] if text.startswith("'") and _needs_guard(text[1:]) else text


def _needs_guard(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not _SIGNED_NUMBER.fullmatch(text)


def _field(value: object) -> object:
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(value)
    return f"'{value}" if isinstance(value, str) and _needs_guard(value) else value
