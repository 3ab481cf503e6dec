"""Frames and labelled arrays in memory as sources of rows."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from multiway.arrays import Floats
from multiway.errors import InputError
from multiway.io.numerals import Numerals
from multiway.io.options import Options, as_list
from multiway.io.roles import is_count_name
from multiway.io.source import (
    Batch,
    Coded,
    CodedBatch,
    Declared,
    Request,
    Source,
    coded_values,
    coded_whole_numbers,
    column_names,
    numbered,
)
from multiway.tables.validation import unused_name

_BATCH_ROWS = 2**20
_ROWS_THAT_REPAY_NUMBA = 2**23


def is_a(thing: object, module: str, *classes: str) -> bool:
    """Whether something is of a library's class, without importing the library."""
    found = sys.modules.get(module)
    return found is not None and isinstance(thing, tuple(getattr(found, c) for c in classes))


def frame_source(frame: Any, options: Options) -> Source:
    """The rows of a pandas, Polars or Arrow frame, a dict of columns or an xarray array."""
    if is_a(frame, "xarray", "DataArray"):
        return _array_source(frame)
    if isinstance(frame, Mapping) or (
        isinstance(frame, list) and frame and isinstance(frame[0], Mapping)
    ):
        import pandas as pd

        try:
            frame = pd.DataFrame(frame)
        except ValueError as error:
            raise InputError(f"the columns must be lists of one length: {error}") from error
    if is_a(frame, "pandas", "DataFrame", "Series"):
        return _pandas_source(frame, options)
    if is_a(frame, "polars", "Series"):
        frame = frame.to_frame()
    if hasattr(frame, "__arrow_c_stream__") and not is_a(frame, "pyarrow", "ChunkedArray"):
        return _arrow_source(frame)
    raise InputError(
        f"expected a data frame, not {type(frame).__name__}; use read(path) for a file, "
        "and Table(counts, levels) for an array of counts"
    )


class PandasBatch(Batch):
    """Some rows of pandas columns; `before` rows of a file come ahead of those columns."""

    def __init__(self, arrays: Mapping[str, Any], start: int, stop: int, before: int = 0) -> None:
        self._arrays, self._rows = arrays, slice(start, stop)
        self.size, self.place = stop - start, numbered("row", before + start)

    def coded(self, name: str) -> Coded:
        import pandas as pd

        array = self._arrays[name][self._rows]
        if isinstance(array, pd.Categorical):
            return Coded(array.codes, array.categories.tolist())
        if isinstance(array, pd.arrays.ArrowExtensionArray):
            from multiway.io.arrow import coded_array

            long = len(self._arrays[name]) >= _ROWS_THAT_REPAY_NUMBA
            return coded_array(name, array.__arrow_array__(), long)
        if isinstance(array, np.ndarray) and (coded := coded_whole_numbers(array)):
            return coded
        try:
            codes, values = pd.factorize(array)
        except TypeError as error:
            raise InputError(f"{name} holds values that cannot be levels: {error}") from error
        short = values.dtype == np.float32  # as a Python float, 0.1 would gain digits
        narrow = np.min_scalar_type(-len(values) - 1)
        return Coded(codes.astype(narrow), list(values) if short else values.tolist())

    def numbers(self, name: str, numerals: Numerals) -> Floats:
        array = self._arrays[name][self._rows]
        if array.dtype.kind not in "iuf":
            return super().numbers(name, numerals)
        if isinstance(array, np.ndarray):
            return array.astype(float)
        return np.array(array.to_numpy(float, na_value=np.nan))


def array_of(column: Any) -> Any:
    """A pandas column's values, without a copy."""
    plain = isinstance(column.dtype, np.dtype) and column.dtype.kind not in "Mm"
    return column.to_numpy() if plain else column.array


def _pandas_source(frame: Any, options: Options) -> Source:
    import pandas as pd

    indexed = any(name is not None for name in frame.index.names)
    if isinstance(frame, pd.Series):
        unnamed_counts = frame.name is None and indexed and frame.dtype.kind in "iuf"
        frame = frame.to_frame(
            "count" if unnamed_counts else "value" if frame.name is None else frame.name
        )
    elif indexed and None not in frame.columns.names and not _names_a_column(options, frame):
        return _crosstab_source(frame)
    if indexed:
        kept = [name for name in frame.index.names if name not in frame.columns]
        frame = frame.reset_index(kept)
    names = column_names(frame.columns)
    arrays, declared = {}, {}
    for name, (_, column) in zip(names, frame.items(), strict=True):
        arrays[name] = array_of(column)
        if isinstance(column.dtype, pd.CategoricalDtype):
            levels = {value: value for value in column.dtype.categories.tolist()}
            declared[name] = Declared(levels, bool(column.dtype.ordered))

    def parts(request: Request) -> Iterator[list[Batch]]:
        for start in range(0, len(frame), _BATCH_ROWS):
            yield [PandasBatch(arrays, start, min(start + _BATCH_ROWS, len(frame)))]

    return Source(names, parts, declared)


def _names_a_column(options: Options, frame: Any) -> bool:
    named = [*as_list(options.variables), options.count, options.weight]
    return any(name in named or is_count_name(str(name)) for name in frame.columns)


def _crosstab_source(frame: Any) -> Source:
    """A frame whose index and columns are both named, as `pandas.crosstab` makes."""
    down, across = np.indices(frame.shape).reshape(2, -1)
    columns: dict[str, Coded] = {}
    for index, positions in ((frame.index, down), (frame.columns, across)):
        for depth, name in enumerate(index.names):
            codes, values = coded_values(index.get_level_values(depth).tolist())
            columns[unused_name(str(name), columns)] = Coded(codes[positions], values)
    return _cell_source(columns, frame.to_numpy())


def _array_source(array: Any) -> Source:
    cells = np.indices(array.shape, dtype=np.int32).reshape(array.ndim, -1)
    columns = {
        str(name): Coded(codes, array.get_index(name).tolist())
        for name, codes in zip(array.dims, cells, strict=True)
    }
    source = _cell_source(columns, array.to_numpy())
    source.declared = {
        name: Declared({value: value for value in column.values}, ordered=True)
        for name, column in columns.items()
    }
    return source


def _cell_source(columns: dict[str, Coded], counts: np.ndarray[Any, Any]) -> Source:
    def place(cell: int) -> str:
        labels = (f"{name}={values[codes[cell]]}" for name, (codes, values) in columns.items())
        return f"the cell {', '.join(labels)}"

    count = unused_name("count", columns)
    batch = CodedBatch(
        {**columns, count: coded_values(counts.reshape(-1).tolist())}, counts.size, place
    )
    return Source([*columns, count], lambda request: iter([[batch]]), count=count)


def _arrow_source(frame: Any) -> Source:
    import pyarrow as pa

    from multiway.io.arrow import ArrowBatch, ordered_levels

    table = pa.table(frame)
    names = column_names(table.column_names)

    def parts(request: Request) -> Iterator[list[Batch]]:
        for start in range(0, len(table), _BATCH_ROWS):
            rows = table.slice(start, _BATCH_ROWS)
            columns = dict(zip(names, rows.columns, strict=True))
            long = len(table) >= _ROWS_THAT_REPAY_NUMBA
            yield [ArrowBatch(columns, len(rows), numbered("row", start), long)]

    return Source(names, parts, ordered_levels(names, table.slice(0, 1)))
