"""SPSS, Stata and SAS files, with their value labels and missing codes."""

import io
import struct
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyreadstat

from multiway.errors import InputError
from multiway.io.frame_sources import PandasBatch, array_of
from multiway.io.source import Batch, CodedBatch, Declared, Request, Source, coded_values, numbered

READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
_BATCH_VALUES = 2**24


def labelled_source(origin: Path | bytes, suffix: str) -> Source:
    """The rows of a statistical package's file. Declared missing codes arrive as nulls."""

    def read(**options: Any) -> Any:
        file = io.BytesIO(origin) if isinstance(origin, bytes) else str(origin)
        try:
            return getattr(pyreadstat, READERS[suffix])(file, output_format="dict", **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
            raise InputError(f"it is not a readable {suffix} file: {error}") from error

    extra = {"user_missing": True} if READERS[suffix] == "read_sav" else {}
    _, about = read(metadataonly=True, **extra)
    labels = about.variable_value_labels or _catalogue_labels(origin, about)
    declared = {
        name: Declared(answers, ordered=True, by_code=True)
        for name, given in labels.items()
        if (answers := _answers(name, given, about))
    }

    def parts(request: Request) -> Iterator[Iterable[Batch]]:
        start = 0
        while True:
            names = request.columns
            most = _BATCH_VALUES // max(len(names), 4)
            columns, _ = read(usecols=names, row_offset=start, row_limit=most)
            size = len(columns[names[0]])
            coded = {name: coded_values(_listed(columns.pop(name))) for name in names}
            yield [CodedBatch(coded, size, numbered("case", start + 1))]
            start += size
            if size < most or start == about.number_rows:
                return

    if suffix == ".dta":
        return Source(list(about.column_names), partial(_stata_parts, origin, about), declared)
    return Source(list(about.column_names), parts, declared)


def _stata_parts(origin: Path | bytes, about: Any, request: Request) -> Iterator[Iterable[Batch]]:
    """Stata's rows have a fixed width, which pandas reads many times quicker than ReadStat."""
    import pandas as pd

    file = io.BytesIO(origin) if isinstance(origin, bytes) else origin
    most = _BATCH_VALUES // max(len(about.column_names), 4)
    try:
        with pd.read_stata(file, convert_categoricals=False, iterator=True) as reader:
            for start in range(0, about.number_rows, most):
                rows = reader.read(most, columns=request.columns)
                arrays = {name: array_of(column) for name, column in rows.items()}
                yield [PandasBatch(arrays, 0, len(rows), before=start + 1)]
    except (ValueError, StopIteration, struct.error) as error:
        raise InputError(f"it is not a readable .dta file: {error}") from error


def _listed(column: Any) -> list[Any]:
    values = column.tolist() if isinstance(column, np.ndarray) else column
    return [value if value == value else None for value in values]


def _answers(name: str, labels: dict[Any, str], about: Any) -> dict[Any, str]:
    """The value labels, without those of missing codes."""
    is_text = about.readstat_variable_types[name] == "string"
    ranges = about.missing_ranges.get(name, [])
    return {
        code: label
        for code, label in labels.items()
        if isinstance(code, str) == is_text  # Stata and SAS give .a, .b, ... as letters
        and code == code
        and not any(span["lo"] <= code <= span["hi"] for span in ranges)
    }


def _catalogue_labels(origin: Path | bytes, about: Any) -> dict[str, dict[Any, str]]:
    """SAS keeps value labels in a catalogue beside the data."""
    if isinstance(origin, bytes) or origin.suffix.lower() != ".sas7bdat":
        return {}
    for path in (origin.with_suffix(".sas7bcat"), origin.with_name("formats.sas7bcat")):
        if path.is_file():
            try:
                formats = pyreadstat.read_sas7bcat(str(path), output_format="dict")[1].value_labels
            except pyreadstat.ReadstatError as error:
                raise InputError(f"its catalogue {path.name} cannot be read: {error}") from error
            return {n: formats[f] for n, f in about.variable_to_label.items() if f in formats}
    return {}
