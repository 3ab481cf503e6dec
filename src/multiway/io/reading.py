"""Files to tables."""

import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import IO, Any, BinaryIO, TypeAlias

from multiway.errors import InputError, MultiwayError
from multiway.io.assembly import assemble
from multiway.io.layouts import Format
from multiway.io.options import Count, LevelLists, Missing, Names, Options, Scales, as_list
from multiway.io.roles import is_count_name
from multiway.io.source import CodedBatch, Request, Source
from multiway.io.spelling import folded
from multiway.tables.table import Table

Readable: TypeAlias = str | os.PathLike[str] | bytes | IO[Any]

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_LABELLED = {".sav", ".zsav", ".por", ".dta", ".sas7bdat", ".xpt"}
_COMPRESSED = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_UNREAD = {".json", ".jsonl", ".xml", ".html", ".pdf", ".docx", ".zip", ".rds", ".rda", ".rdata"}
_SIGNATURES = {
    b"PAR1\x15": ".parquet",
    b"PK\3\4": ".xlsx",
    b"\xd0\xcf\x11\xe0": ".xls",
    b"$FL2": ".sav",
    b"<stata_d": ".dta",
    b"\x1f\x8b": ".gz",
}


def read(
    path: Readable,
    variables: Names = None,
    *,
    count: Count = None,
    weight: str | None = None,
    levels: LevelLists = None,
    missing: Missing = None,
    keep_missing: bool = False,
    strata: str | None = None,
    cluster: str | None = None,
    fpc: str | None = None,
    replicates: Names = None,
    replicate_method: str | None = None,
    replicate_scale: Scales = None,
    fay: float | None = None,
    layout: str | None = None,
    sheet: str | int | None = None,
    header: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    name: str | None = None,
) -> Table:
    """Read a file of records, of cells with counts, or a cross-table.

    The options from `count` to `fay` are those of `tabulate`. The table's `notes` say what was
    decided in reading it.

    Args:
        path: a CSV, TSV, Excel, OpenDocument, Parquet, SPSS, Stata or SAS file, or a folder of
            Parquet files; or a file's contents, as bytes or an open stream.
        variables: the columns to tabulate; by default all but ids and continuous columns. For a
            cross-table that does not name its variables, their names.
        layout: `"records"`, `"cells"` or `"cross"`, where the file does not show which it is.
        sheet: a workbook's sheet, by name or by number from 1.
        header: the line that names the columns, from 1; 0 if none does.
        separator: the character between fields.
        decimal: the decimal mark of counts and weights, `"."` or `","`.
        encoding: the text's encoding, if it is not UTF-8, UTF-16 or Windows-1252.
        name: the file name that goes with contents; its suffix tells the format.
    """
    options = Options.among(locals())
    if layout == "records" and count is None:
        options = replace(options, count=False)
    form = Format(layout, sheet, header, separator, decimal, encoding)
    with opened(path, name, form, options) as source:
        asked = as_list(options.variables)
        if source.unnamed and _renames(asked, source):
            return _renamed(source, options, asked)
        if layout == "cells" and count is None:
            options = replace(options, count=_count_column(source))
        return assemble(source, options)


def columns(path: Readable, *, name: str | None = None, **form: Any) -> list[str]:
    """A file's columns or a cross-table's variables; `form` is as in `read`, from `layout` on."""
    with opened(path, name, Format(**form), Options()) as source:
        return [column for column in source.names if column != source.count]


def _count_column(source: Source) -> str:
    return next(filter(is_count_name, source.names), source.names[-1])


def _renames(asked: list[str], source: Source) -> bool:
    known = {folded(name) for name in source.names}
    return len(asked) == len(source.names) - 1 and any(folded(str(n)) not in known for n in asked)


def _renamed(source: Source, options: Options, asked: list[str]) -> Table:
    """Read a cross-table under the names that the user gives its variables."""
    ((batch,),) = source.parts(Request(source.names, []))
    names = [*map(str, asked), source.names[-1]]
    coded = dict(zip(names, map(batch.coded, source.names), strict=True))
    renamed = CodedBatch(coded, batch.size, batch.place)
    notes = source.notes[1:]  # the first gives the names that were made up
    return assemble(
        replace(source, names=names, parts=lambda _: iter([[renamed]]), notes=notes), options
    )


@contextmanager
def opened(given: Readable, name: str | None, form: Format, options: Options) -> Iterator[Source]:
    """The file as a source of rows; whatever goes wrong meanwhile is told with the file's name."""
    if isinstance(given, str | os.PathLike):
        origin: Path | bytes = Path(given).expanduser()
        name = name or os.fspath(given)
    elif isinstance(given, bytes | bytearray) or hasattr(given, "read"):
        name = name or str(getattr(given, "name", "the data"))
        contents = given.read() if hasattr(given, "read") else given
        if isinstance(contents, str):
            contents, form = contents.encode(errors="replace"), replace(form, encoding="utf-8")
        origin = bytes(contents)
    else:
        raise InputError(f"expected a path, not {type(given).__name__}; use tabulate for a frame")
    try:
        with ExitStack() as stack:
            yield _source(origin, name, form, options, stack)
    except FileNotFoundError as error:
        raise InputError(_not_found(Path(name))) from error
    except UnicodeError as error:
        advice = "if it is text, give its encoding with encoding= (--encoding)"
        raise InputError(f"{name}: it is not UTF-8, UTF-16 or Windows-1252; {advice}") from error
    except MultiwayError as error:
        raise type(error)(f"{name}: {error}") from error
    except Exception as error:
        if not _is_read_error(error):
            raise
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InputError(f"cannot read {name}: {reason}") from error


def _is_read_error(error: Exception) -> bool:
    libraries = (("pyarrow", "ArrowException"), ("lzma", "LZMAError"))
    loaded = (getattr(sys.modules[m], kind) for m, kind in libraries if m in sys.modules)
    return isinstance(error, (OSError, EOFError, zlib.error, *loaded))


def _not_found(path: Path) -> str:
    from difflib import get_close_matches

    beside = [file.name for file in path.parent.iterdir()] if path.parent.is_dir() else []
    near = get_close_matches(path.name, beside, n=1, cutoff=0.8)
    return f"there is no file {path}" + (
        f"; did you mean {path.with_name(near[0])}?" if near else ""
    )


def _source(
    origin: Path | bytes, name: str, form: Format, options: Options, stack: ExitStack
) -> Source:
    """Hand the file to the reader of its format; each reader's library is imported on need."""
    if isinstance(origin, Path) and not (origin.is_file() or origin.is_dir()):
        origin = origin.read_bytes()  # a pipe can be read only once
    suffix = _kind(origin, name)
    if form.sheet is not None and suffix not in _WORKBOOKS:
        raise InputError("sheet= is for workbooks, and this is none")
    if suffix in (".parquet", *_LABELLED) and form.layout == "cross":
        raise InputError("only text files and workbooks can hold a cross-table")
    if suffix == ".parquet":
        from multiway.io.parquet import parquet_source

        return parquet_source(origin)
    if suffix in _LABELLED:
        from multiway.io.labelled import labelled_source

        return labelled_source(origin, suffix)
    file = stack.enter_context(_binary(origin))
    if suffix in _WORKBOOKS:
        from multiway.io.workbooks import workbook_source

        return workbook_source(file, form, options)
    from multiway.io.delimited import delimited_source

    if suffix in _COMPRESSED:
        file = stack.enter_context(import_module(_COMPRESSED[suffix]).open(file))
    return delimited_source(file, form, options, spaced=".csv" not in name.lower())


def _kind(origin: Path | bytes, name: str) -> str:
    """The suffix that the file's first bytes call for, or else its own."""
    if isinstance(origin, Path) and origin.is_dir():
        return ".parquet"
    suffix = Path(name).suffix.lower()
    with _binary(origin) as file:
        start = file.read(8)
    if not start:
        raise InputError("the file is empty")
    if suffix in _UNREAD:
        raise InputError(f"{suffix} files cannot be read; save the data as CSV, Excel or Parquet")
    return next((kind for mark, kind in _SIGNATURES.items() if start.startswith(mark)), suffix)


def _binary(origin: Path | bytes) -> BinaryIO:
    return io.BytesIO(origin) if isinstance(origin, bytes) else origin.open("rb")
