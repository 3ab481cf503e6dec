"""Excel and OpenDocument workbooks."""

from typing import Any, BinaryIO

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from multiway.errors import InputError, listing, unknown_name
from multiway.io.layouts import Format, rows_source
from multiway.io.numerals import Numerals, StoredNumber
from multiway.io.options import Options
from multiway.io.sheets import Row
from multiway.io.source import Source
from multiway.io.spelling import PADDING, label_of


def workbook_source(file: BinaryIO, form: Format, options: Options) -> Source:
    """The sheet asked for, or else the first that holds a table."""
    try:
        book = CalamineWorkbook.from_filelike(file)
        name, rows = _chosen_sheet(book, form.sheet)
    except CalamineError as error:
        raise InputError(f"the workbook cannot be read: {error}") from error
    if not options.keep_missing:  # an empty row is then a blank line, not a record without answers
        rows = [row if any(row.cells) else Row(row.number, ()) for row in rows]
    source = rows_source(rows, form, options, Numerals(form.decimal, None, False), "row")
    if form.sheet is None and (others := [repr(n) for n in book.sheet_names if n != name]):
        source.notes.insert(0, f"read sheet {name!r}; sheet= (--sheet) chooses {listing(others)}")
    return source


def _chosen_sheet(book: Any, wanted: str | int | None) -> tuple[str, list[Row]]:
    if wanted is not None:
        by_number = {str(place): name for place, name in enumerate(book.sheet_names, 1)}
        name = wanted if wanted in book.sheet_names else by_number.get(str(wanted))
        if name is None:
            raise InputError(unknown_name("sheet", wanted, book.sheet_names))
        return str(name), _rows(book, str(name))
    best: tuple[str, list[Row]] = ("", [])
    most = -1
    for sheet in book.sheets_metadata:
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible:
            rows = _rows(book, sheet.name)
            if sum(len(row.filled) > 1 for row in rows[:100]) > 2:
                return sheet.name, rows
            if (cells := sum(len(row.filled) for row in rows)) > most:
                best, most = (sheet.name, rows), cells
    return best


def _rows(book: Any, name: str) -> list[Row]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    first = sheet.start[0] + 1 if sheet.start else 1
    texts: dict[tuple[type, Any], str] = {}

    def text(value: Any) -> str:
        key = (type(value), value)
        if key not in texts:
            texts[key] = _text(value)
        return texts[key]

    return [Row(number, [*map(text, row)]) for number, row in enumerate(sheet.to_python(), first)]


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip(PADDING)
    if isinstance(value, bool):
        return str(value).upper()
    label = label_of(value) or ""
    return StoredNumber(label) if label and isinstance(value, int | float) else label
