"""Arrow record batches as batches of columns."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from multiway.arrays import Floats, Integers
from multiway.errors import InputError
from multiway.io.numerals import Numerals
from multiway.io.source import Batch, Coded, Declared, coded_whole_numbers
from multiway.tables.storage import MISSING


class ArrowBatch(Batch):
    """Arrow arrays of equal length, by name."""

    def __init__(
        self,
        columns: Mapping[str, Any],
        size: int,
        place: Callable[[int], str],
        compile_loops: bool = False,
    ) -> None:
        self._columns, self.size, self.place = columns, size, place
        self._compile_loops = compile_loops

    def coded(self, name: str) -> Coded:
        return coded_array(name, self._columns[name], self._compile_loops)

    def numbers(self, name: str, numerals: Numerals) -> Floats:
        array = _whole(self._columns[name])
        if pa.types.is_integer(array.type) or pa.types.is_floating(array.type):
            return _with_nulls_as(np.nan, array, float)
        return super().numbers(name, numerals)


def coded_array(name: str, array: Any, compile_loops: bool = False) -> Coded:
    """Code an Arrow array or chunked array; `compile_loops` if the data repay loading numba."""
    array = _whole(array)
    if compile_loops and array.type in (pa.string(), pa.large_string()):
        from multiway.io.short_strings import coded_strings

        if coded := coded_strings(array):
            _mark_nulls(coded.codes, array, MISSING)
            return coded
    if pa.types.is_integer(array.type) and not array.null_count:
        if coded := coded_whole_numbers(_values(array)):
            return coded
    elif pa.types.is_nested(array.type):
        raise InputError(f"{name} holds lists or records; choose other columns with variables=")
    if not pa.types.is_dictionary(array.type):
        array = array.dictionary_encode()
    values = array.dictionary
    narrow = np.min_scalar_type(-len(values) - 1)
    # As NumPy scalars, short floats print as they were written: 0.1, not 0.10000000149.
    short = values.type == pa.float32() and not values.null_count
    return Coded(
        _with_nulls_as(MISSING, array.indices, narrow),
        list(_values(values)) if short else values.to_pylist(),
    )


def distinct_pieces(text: bytes, ends: Integers) -> tuple[Any, int, Any]:
    """Cut bytes into pieces; give the distinct ones joined, their number, and which each is."""
    offsets = np.concatenate([[0], ends], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    coded = pa.Array.from_buffers(pa.large_binary(), len(ends), buffers).dictionary_encode()
    distinct = coded.dictionary
    _, starts, joined = distinct.buffers()
    size = np.frombuffer(starts, np.int64)[len(distinct)]
    return joined[: int(size)], len(distinct), coded.indices


def ordered_levels(names: Iterable[str], batch: Any) -> dict[str, Declared]:
    """The levels of a record batch's ordered dictionary columns."""
    return {
        name: Declared({value: value for value in array.dictionary.to_pylist()}, ordered=True)
        for name, array in zip(names, map(_whole, batch.columns), strict=True)
        if is_ordered(array.type)
    }


def is_ordered(kind: Any) -> bool:
    """Whether an Arrow type is an ordered dictionary."""
    return bool(pa.types.is_dictionary(kind) and kind.ordered)


def _whole(array: Any) -> Any:
    if not isinstance(array, pa.ChunkedArray):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()


def _values(array: Any) -> np.ndarray[Any, Any]:
    """A numeric array's memory, nulls and all. `to_numpy` would import pandas."""
    kind = (
        "f"
        if pa.types.is_floating(array.type)
        else "i"
        if pa.types.is_signed_integer(array.type)
        else "u"
    )
    dtype = np.dtype(f"{kind}{array.type.byte_width}")
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def _with_nulls_as(null: float, array: Any, dtype: Any) -> np.ndarray[Any, Any]:
    values = _values(array).astype(dtype)
    _mark_nulls(values, array, null)
    return values


def _mark_nulls(values: np.ndarray[Any, Any], array: Any, null: float) -> None:
    if array.null_count:
        bits = np.frombuffer(array.buffers()[0], np.uint8)[array.offset // 8 :]
        skip = array.offset % 8
        values[np.unpackbits(bits, count=skip + len(array), bitorder="little")[skip:] == 0] = null
