"""CSV and other delimited text, of any length."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import BinaryIO, TextIO

from multiway.errors import InputError
from multiway.io.layouts import Format, cross_table, rows_source
from multiway.io.numerals import Numerals
from multiway.io.options import Options
from multiway.io.sheets import Heading, Row
from multiway.io.source import Batch, Request, Source, numbered
from multiway.io.spelling import PADDING

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_BYTES_FOR_ENCODING = 2**24
_HEAD = 2**16  # characters that settle the layout; a file of twice this is read in one piece
_CHUNK = 2**22
_SEPARATORS = "\t;|,"


def delimited_source(file: BinaryIO, form: Format, options: Options, spaced: bool) -> Source:
    """The rows of a text file; `spaced` if spaces may be what separates its fields."""
    text = _as_text(file, form.encoding)
    head, ahead = _whole_rows(text, _HEAD, lines=30), _whole_rows(text, _HEAD)
    if len(ahead) < _HEAD:
        head, ahead = head + ahead, ""
    if declared := re.match(r'"?sep=(.)"?[ \t,;]*(?=\n)', head):
        head = head[declared.end() :]
    separator = form.separator or (declared[1] if declared else _separator(head[:_HEAD], spaced))
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator, separator)
    if len(separator) != 1 or separator in '"\r\n':
        raise InputError(f"the separator must be one character, or 'tab', not {separator!r}")
    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    numerals = Numerals(form.decimal, "," if separator == ";" else ".", separator not in ";\t")
    rows = _rows(head, separator, 1)
    if ahead and cross_table(rows, form, options, "line"):
        rows, ahead = _rows(head + ahead + text.read(), separator, 1), ""

    def rest(
        heading: Heading, request: Request, last_batch: Callable[[Sequence[Row]], Batch]
    ) -> Iterator[Iterable[Batch]]:
        chunk, line = ahead, 1 + head.count("\n")
        size = max(_CHUNK, min(2**12 * heading.width, 4 * _CHUNK))
        while following := _whole_rows(text, size):
            if len(following) < _HEAD:
                chunk += following
                break
            lines = chunk.count("\n")
            yield _batches(chunk, line, lines, separator, heading, request, numerals)
            chunk, line = following, line + lines
        cut = _start_of_tail(chunk)
        lines = chunk.count("\n", 0, cut)
        yield _batches(chunk[:cut], line, lines, separator, heading, request, numerals)
        yield [last_batch(_rows(chunk[cut:], separator, line + lines))]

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


def _start_of_tail(chunk: str) -> int:
    """The start of a line, outside quotes, early enough for all footnotes to follow it."""
    cut = chunk.rfind("\n", 0, max(len(chunk) - _HEAD // 2, 0)) + 1
    quotes = chunk.count('"', cut)
    while cut and quotes % 2:
        cut, later = chunk.rfind("\n", 0, cut - 1) + 1, cut
        quotes += chunk.count('"', cut, later)
    return cut


def _separator(text: str, spaced: bool) -> str:
    """The separator that splits the most lines, and of those the most evenly."""
    lines = [line for line in re.sub(r'"[^"]*"', "x", text).split("\n")[:200] if line.strip()]
    lines = [line for line in lines if not line.startswith("# ")]

    def merit(separator: str) -> tuple[int, int]:
        widths = Counter(line.count(separator) for line in lines if separator in line)
        return widths.total(), max(widths.values(), default=0)

    best = max(_SEPARATORS, key=merit)
    if 3 * merit(best)[0] > len(lines) > 0:
        return best
    widths = {len(line.split()) for line in lines}
    return " " if spaced and len(widths) == 1 and min(widths) > 1 else ","


def _rows(text: str, separator: str, first_line: int) -> list[Row]:
    reader = csv.reader(io.StringIO(text + "\n\n"), delimiter=separator, skipinitialspace=True)
    rows, line = [], first_line
    try:
        for cells in reader:
            rows.append(Row(line, [cell.strip(PADDING) for cell in cells]))
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(f"line {line} has an unclosed quote, or is not text: {error}") from error
    if rows[-1].cells:  # the blank line added above ended up inside a field
        raise InputError(f"a quote that opens in line {rows[-1].number} is never closed")
    return rows


def _batches(
    chunk: str,
    line: int,
    lines: int,
    separator: str,
    heading: Heading,
    request: Request,
    numerals: Numerals,
) -> Iterator[Batch]:
    """A chunk of rows, parsed by Arrow unless it has something that needs care or a message."""
    import pyarrow as pa
    import pyarrow.csv

    from multiway.io.arrow import ArrowBatch

    fields = chunk.partition("\n")[0].count(separator) + 1 if '"' not in chunk else heading.width
    names = {str(heading.positions[name]): name for name in request.columns}
    types = dict.fromkeys(names, pa.dictionary(pa.int32(), pa.string()))
    decimal = "," if "," in map(numerals.mark, request.numbers) else "."
    for name in request.numbers:
        if numerals.mark(name) == decimal:
            types[str(heading.positions[name])] = pa.float64()
    spare = [str(position) for position in range(heading.width, fields)]
    spaced_quotes = '"' in chunk and f'{separator} "' in chunk
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(chunk.encode()),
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
    except (pa.ArrowInvalid, UnicodeError):
        table = None
    if table is None or spaced_quotes or separator == " ":
        yield heading.batch(_rows(chunk, separator, line), names.values())
        return
    place = (
        numbered("line", line)
        if len(table) == lines
        else lambda row: f"a line from {line + row} on"
    )
    yield ArrowBatch({name: table[key] for key, name in names.items()}, len(table), place)
