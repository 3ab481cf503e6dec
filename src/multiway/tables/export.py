"""A table's contents as pandas, xarray and plain values."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from multiway.arrays import Floats, Mask, Shape
from multiway.errors import UnsupportedError
from multiway.limits import fits_in_array
from multiway.tables.storage import Storage
from multiway.tables.validation import Levels, unused_name

if TYPE_CHECKING:
    import pandas as pd

MAX_LISTED_CELLS = 2**23
"""Cells in `to_dict`: as Python objects and then as JSON, each takes over 100 bytes."""


def whole_if_possible(value: float) -> float:
    """An int for a whole number, so that it prints as one."""
    return int(value) if value.is_integer() else value


def cell_index(levels: Mapping[str, Sequence[str]]) -> "pd.MultiIndex":
    """Every cell's labels, in the order of the flat array."""
    import pandas as pd

    shape = tuple(map(len, levels.values()))
    labels = [list(labels) for labels in levels.values()]
    return pd.MultiIndex(labels, _cell_codes(shape), names=list(levels), verify_integrity=False)


def _cell_codes(shape: Shape) -> list[np.ndarray[Any, Any]]:
    """Each variable's level in every cell, in the type that pandas keeps without a copy."""
    return [
        np.broadcast_to(codes.astype(np.int8 if codes.size < 127 else np.int16), shape).flatten()
        for codes in np.indices(shape, sparse=True)
    ]


def to_frame(storage: Storage, levels: Levels, unordered: Collection[str]) -> "pd.DataFrame":
    """A row per cell, with categorical columns and the count."""
    import pandas as pd

    if fits_in_array(storage.shape):
        counts = _whole(storage.dense().flatten())
        codes: Any = _cell_codes(storage.shape)
    else:
        codes, counts = storage.listed().complete().distinct()
        counts = _whole(counts)
    columns = {
        name: pd.Categorical.from_codes(column, list(labels), ordered=name not in unordered)
        for (name, labels), column in zip(levels.items(), codes, strict=True)
    }
    return pd.DataFrame({**columns, unused_name("count", columns): counts}, copy=False)


def to_xarray(counts: Floats, levels: Levels) -> Any:
    """The counts with named dimensions."""
    try:
        import xarray
    except ImportError as error:
        raise UnsupportedError("this needs xarray: pip install xarray") from error
    coordinates = {name: list(labels) for name, labels in levels.items()}
    return xarray.DataArray(counts.copy(), coordinates, list(levels), name="count")


def to_dict(storage: Storage, levels: Levels, zeros: Mask | None) -> dict[str, Any]:
    """Plain values. The counts are None where there are too many cells to list."""
    listed = fits_in_array(storage.shape) and math.prod(storage.shape) <= MAX_LISTED_CELLS
    return {
        "variables": list(levels),
        "levels": {name: list(labels) for name, labels in levels.items()},
        "counts": _whole(storage.dense()).tolist() if listed else None,
        "structural_zeros": None if zeros is None or not listed else zeros.tolist(),
        "n": whole_if_possible(storage.n),
        "total": whole_if_possible(storage.total),
        "incomplete": whole_if_possible(storage.incomplete),
    }


def _whole(counts: Floats) -> np.ndarray[Any, Any]:
    exact = (counts == np.round(counts)).all() and counts.max(initial=0) < 2**53
    return counts.astype(np.int64) if exact else counts
