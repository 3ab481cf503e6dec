"""CSV and other delimited text, of any length."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any, BinaryIO, TextIO

import numpy as np

from multiway.errors import InputError
from multiway.io.layouts import Format, cross_table, rows_source
from multiway.io.numerals import Numerals, any_number
from multiway.io.options import Options
from multiway.io.sheets import Heading, Row
from multiway.io.source import Batch, Request, Source, numbered
from multiway.io.spelling import PADDING
from multiway.limits import MAX_LEVELS

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_BYTES_FOR_ENCODING = 2**24
_HEAD = 2**16  # characters that settle the layout; a file of twice this is read in one piece
_HEAD_LINES = 1000  # these settle it too, if they are fewer
_CHUNK = 2**22
_SEPARATORS = "\t;|,"
_QUOTED = re.compile(r'"[^"]*"')


def delimited_source(file: BinaryIO, form: Format, options: Options, spaced: bool) -> Source:
    """The rows of a text file; `spaced` if spaces may be what separates its fields."""
    text = _as_text(file, form.encoding)
    head, ahead = _whole_rows(text, _HEAD, lines=30), _whole_rows(text, _HEAD)
    careful = min(_HEAD, len(head) * _HEAD_LINES // (head.count("\n") + 1))
    if len(ahead) < _HEAD:
        head, ahead = head + ahead, ""
    else:
        start = io.StringIO(head + ahead)
        head, ahead = _whole_rows(start, careful, lines=30), start.read()
    if declared := re.match(r'"?sep=(.)"?[ \t,;]*(?=\n)', head):
        head = head[declared.end() :]
    separator = form.separator or (declared[1] if declared else _separator(head[:_HEAD], spaced))
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator, separator)
    if len(separator) != 1 or separator in '"\r\n':
        raise InputError(f"the separator must be one character, or 'tab', not {separator!r}")
    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    numerals = Numerals(form.decimal, "," if separator == ";" else ".", separator not in ";\t")
    like_r = separator in " \t" or head.startswith('"')

    def first_rows(text: str) -> list[Row]:
        rows = _rows(text, separator, 1)
        return _with_corner(rows) if like_r else rows

    rows = first_rows(head)
    if ahead and cross_table(rows, form, options, "line"):
        rows, ahead = first_rows(head + ahead + text.read()), ""

    def rest(
        heading: Heading, request: Request, last_batch: Callable[[Sequence[Row]], Batch]
    ) -> Iterator[Iterable[Batch]]:
        chunk, line = ahead, 1 + head.count("\n")
        size = max(_CHUNK, min(2**12 * heading.width, 4 * _CHUNK))
        repetitive = len({tuple(row.cells) for row in rows}) < 0.98 * len(rows)
        # The first piece is just long enough to show which columns have too many values.
        tail, wanted = "", min(size, _HEAD + careful * MAX_LEVELS // _HEAD_LINES * 5 // 4)
        while not tail:
            following, wanted = _whole_rows(text, wanted), size
            if len(following) < _HEAD:
                chunk += following
                cut = _start_of_tail(chunk, careful // 2)
                chunk, tail = chunk[:cut], chunk[cut:]
            lines = _Lines(chunk, line, separator, repetitive)
            yield lines.batches(heading, request, numerals)
            chunk, line = following, line + lines.count
        yield [last_batch(_rows(tail, separator, line))]

    return rows_source(rows, form, options, numerals, "line", rest if ahead else None)


def _as_text(file: BinaryIO, encoding: str | None) -> TextIO:
    if encoding is None:
        import chardet

        start, sample = file.tell(), file.read(_BYTES_FOR_ENCODING)
        file.seek(start)
        found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=_BYTES_FOR_ENCODING)
        encoding = "utf-8" if found["encoding"] in (None, "ascii") else found["encoding"]
    try:
        return io.TextIOWrapper(file, encoding)
    except LookupError as error:
        raise InputError(f"unknown encoding {encoding!r}") from error


def _whole_rows(text: TextIO, size: int, lines: int = 1) -> str:
    """At least `size` characters and `lines` more lines, never ending within quotes."""
    pieces = [text.read(size), *(text.readline() for _ in range(lines))]
    quotes = sum(piece.count('"') for piece in pieces if '"' in piece)
    while quotes % 2 and pieces[-1] and len(pieces) < 1000:  # a stray quote is never closed
        pieces.append(text.readline())
        quotes += pieces[-1].count('"')
    return "".join(pieces)


def _start_of_tail(chunk: str, size: int) -> int:
    """The start of a line, outside quotes, with `size` characters after it for footnotes."""
    cut = chunk.rfind("\n", 0, max(len(chunk) - size - 1, 0)) + 1
    quotes = chunk.count('"', cut)
    while cut and quotes % 2:
        cut, later = chunk.rfind("\n", 0, cut - 1) + 1, cut
        quotes += chunk.count('"', cut, later)
    return cut


def _separator(text: str, spaced: bool) -> str:
    """The separator that splits the most lines, and of those the most evenly."""
    lines = _QUOTED.sub("x", text).split("\n", 200)[:200]
    lines = [line for line in lines if line.strip() and not line.startswith("# ")]

    def merit(separator: str) -> tuple[int, int]:
        if separator not in text:
            return 0, 0
        widths = Counter(line.count(separator) for line in lines if separator in line)
        return widths.total(), max(widths.values(), default=0)

    merits = {separator: merit(separator) for separator in _SEPARATORS}
    best = max(merits, key=merits.__getitem__)
    if 3 * merits[best][0] > len(lines) > 0:
        return best
    first, *others = [len(line.split()) for line in lines] or [0]
    even = len(set(others)) <= 1 and set(others) <= {first, first + 1}
    return " " if spaced and even and first > 1 else ","


def _with_corner(rows: list[Row]) -> list[Row]:
    """R writes no field over its row names, so the header is one short; supply a blank one."""
    header, width = rows[0], len(rows[0].cells) + 1
    if width < 3 or len(rows[1].cells) != width:
        return rows
    body = [row.cells for row in rows[1:] if row.cells]
    names = {cells[0] for cells in body}
    if (
        not 1 < len(names) == len(body)
        or {*map(len, body)} != {width}
        or not any(c[-1] for c in body)
    ):
        return rows
    counts = [[any_number(cell) for cell in cells[1:]] for cells in body]
    # Counts that end in their sum lack the heading of the totals instead.
    crossed = all(None not in row for row in counts) and any(
        sum(filter(None, row[:-1])) != row[-1] for row in counts
    )
    if crossed or all(map(str.isdecimal, names)):
        return [Row(header.number, ["", *header.cells]), *rows[1:]]
    return rows


def _rows(text: str, separator: str, first_line: int) -> list[Row]:
    reader = csv.reader(io.StringIO(text + "\n\n"), delimiter=separator, skipinitialspace=True)
    padded = '"' in text or any(space in text for space in PADDING if space not in separator + "\n")
    rows, line = [], first_line
    try:
        if not padded:  # then each line is a row as it stands
            return [*map(Row, count(first_line), reader)]
        for cells in reader:
            rows.append(Row(line, [cell.strip(PADDING) for cell in cells]))
            line = first_line + reader.line_num
    except csv.Error as error:
        line = line if padded else first_line + reader.line_num - 1
        raise InputError(f"line {line} has an unclosed quote, or is not text: {error}") from error
    if rows[-1].cells:  # the blank line added above ended up inside a field
        raise InputError(f"a quote that opens in line {rows[-1].number} is never closed")
    return rows


class _Lines:
    """Whole rows from the middle of a long file, whose first is line `first`.

    If the file is `repetitive`, as records of a few variables are, equal lines are parsed once.
    """

    def __init__(self, text: str, first: int, separator: str, repetitive: bool) -> None:
        self._text, self._first, self._separator = text, first, separator
        self._repetitive = repetitive
        self._bytes = text.encode()
        self._breaks = np.frombuffer(self._bytes, np.uint8) == ord("\n")
        self.count = int(np.count_nonzero(self._breaks))

    def batches(self, heading: Heading, request: Request, numerals: Numerals) -> Iterator[Batch]:
        """The rows, parsed by Arrow unless they have something that needs care or a message."""
        from multiway.io.arrow import ArrowBatch, distinct_pieces

        text, separator, first = self._text, self._separator, self._first
        names = {str(heading.positions[name]): name for name in request.columns}
        table = None
        if (
            separator.isascii()
            and separator != " "
            and not ('"' in text and f'{separator} "' in text)
        ):
            options = self._arrow_options(heading, names, request.numbers, numerals)
            if self._repetitive and text.endswith("\n"):
                lines, size, order = distinct_pieces(self._bytes, np.flatnonzero(self._breaks) + 1)
                table = _parsed(lines, options)
                # A blank line or a line break within quotes leaves fewer rows than lines.
                table = table.take(order) if table is not None and len(table) == size else None
            if table is None:
                table = _parsed(self._bytes, options)
        if table is None:
            yield heading.batch(_rows(text, separator, first), names.values())
            return
        place = (
            numbered("line", first)
            if len(table) == self.count
            else lambda row: f"a line from {first + row} on"
        )
        yield ArrowBatch({name: table[key] for key, name in names.items()}, len(table), place)

    def _arrow_options(
        self, heading: Heading, names: Mapping[str, str], numbers: Sequence[str], numerals: Numerals
    ) -> tuple[Any, Any, Any]:
        import pyarrow as pa
        import pyarrow.csv

        text, separator = self._text, self._separator
        fields = heading.width if '"' in text else text.count(separator, 0, text.find("\n")) + 1
        spare = [str(position) for position in range(heading.width, fields)]
        types = dict.fromkeys(names, pa.dictionary(pa.int32(), pa.string()))
        decimal = "," if "," in map(numerals.mark, numbers) else "."
        for name in numbers:
            if numerals.mark(name) == decimal:
                types[str(heading.positions[name])] = pa.float64()
        return (
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=2**30,
                column_names=[*map(str, range(heading.width)), *spare],
            ),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                decimal_point=decimal,
                column_types=types | dict.fromkeys(spare, pa.null()),
                null_values=[""],
                include_columns=[*names, *spare],
            ),
        )


def _parsed(lines: Any, options: tuple[Any, Any, Any]) -> Any:
    """An Arrow table of some bytes, or None if Arrow refuses them."""
    import pyarrow as pa
    import pyarrow.csv

    try:
        return pyarrow.csv.read_csv(pa.BufferReader(lines), *options)
    except pa.ArrowInvalid:
        return None
