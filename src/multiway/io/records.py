"""Rows kept one by one, for work that gives something back to each record."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from multiway.arrays import Integers
from multiway.io.frame_sources import frame_source
from multiway.io.layouts import Format
from multiway.io.levels import MISSING_LEVEL, matching_level
from multiway.io.numerals import is_empty
from multiway.io.options import Options, make_plan
from multiway.io.reading import Readable, opened
from multiway.io.source import Request
from multiway.io.spelling import label_of
from multiway.tables.storage import MISSING

if TYPE_CHECKING:
    import pandas as pd


def read_frame(
    path: Readable, *, numbers: Sequence[str] = (), name: str | None = None, **form: Any
) -> "pd.DataFrame":
    """A file's rows with all their columns: `numbers` as floats, the others as they stand.

    Value labels replace their codes. `form` is `layout` to `encoding` of `read`.
    """
    import pandas as pd

    with opened(path, name, Format(**form), Options(count=False)) as source:
        numeric = make_plan(Options(list(numbers) or None), source.names).variables or {}
        pieces: dict[str, list[Any]] = {column: [] for column in source.names}
        for batch in (batch for part in source.parts(Request(source.names, [])) for batch in part):
            for column, held in pieces.items():
                if column in numeric:
                    held.append(batch.numbers(column, source.numerals))
                    continue
                codes, values = batch.coded(column)
                named = source.declared[column].labels if column in source.declared else {}
                shown = [None if is_empty(value) else named.get(value, value) for value in values]
                held.append(np.array([*shown, None], dtype=object)[codes])
    return pd.DataFrame({numeric.get(c, c): np.concatenate(h or [[]]) for c, h in pieces.items()})


def record_codes(frame: Any, levels: Mapping[str, Sequence[str]]) -> Integers:
    """Each row's level of each variable (variables by rows), or `MISSING` if it is none of them."""
    options = Options(list(levels))
    source = frame_source(frame, options)
    columns = make_plan(options, source.names).variables or {}
    pieces = [np.empty((len(columns), 0), dtype=np.int16)]
    for batch in (batch for part in source.parts(Request(list(columns), [])) for batch in part):
        rows = []
        for column, labels in zip(columns, levels.values(), strict=True):
            codes, values = batch.coded(column)
            match = matching_level(labels)
            found = (match(label_of(value) or MISSING_LEVEL) for value in (*values, None))
            position = {label: code for code, label in enumerate(labels)}
            lookup = np.array([position.get(level or "", MISSING) for level in found], np.int16)
            rows.append(lookup[codes])
        pieces.append(np.array(rows))
    return np.hstack(pieces)
