"""A table's contents as pandas, xarray and plain values."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from multiway.arrays import Floats, Mask
from multiway.errors import UnsupportedError
from multiway.limits import fits_in_array
from multiway.tables.storage import Storage
from multiway.tables.validation import Levels

if TYPE_CHECKING:
    import pandas as pd


def whole_if_possible(value: float) -> float:
    """An int for a whole number, so that it prints as one."""
    return int(value) if value.is_integer() else value


def cell_index(levels: Mapping[str, Sequence[str]]) -> "pd.MultiIndex":
    """Every cell's labels, in the order of the flat array."""
    import pandas as pd

    shape = tuple(map(len, levels.values()))
    codes = np.indices(shape, dtype=np.int16).reshape(len(shape), -1)
    labels = [list(labels) for labels in levels.values()]
    return pd.MultiIndex(labels, list(codes), names=list(levels), verify_integrity=False)


def to_frame(storage: Storage, levels: Levels, unordered: Collection[str]) -> "pd.DataFrame":
    """A row per cell, with categorical columns and the count."""
    import pandas as pd

    if fits_in_array(storage.shape):
        codes = np.indices(storage.shape, dtype=np.int16).reshape(len(levels), -1)
        counts = storage.dense().flatten()
    else:
        codes, counts = storage.listed().complete().distinct()
    columns = {
        name: pd.Categorical.from_codes(column, list(labels), ordered=name not in unordered)
        for (name, labels), column in zip(levels.items(), codes, strict=True)
    }
    count_name = "count"
    while count_name in columns:
        count_name += "_"
    return pd.DataFrame({**columns, count_name: _whole(counts)})


def to_xarray(counts: Floats, levels: Levels) -> Any:
    """The counts with named dimensions."""
    try:
        import xarray
    except ImportError as error:
        raise UnsupportedError("this needs xarray: pip install xarray") from error
    coordinates = {name: list(labels) for name, labels in levels.items()}
    return xarray.DataArray(counts.copy(), coordinates, list(levels), name="count")


def to_dict(storage: Storage, levels: Levels, zeros: Mask | None) -> dict[str, Any]:
    """Plain values. The counts are None where there are too many cells to hold."""
    return {
        "variables": list(levels),
        "levels": {name: list(labels) for name, labels in levels.items()},
        "counts": _whole(storage.dense()).tolist() if fits_in_array(storage.shape) else None,
        "structural_zeros": None if zeros is None else zeros.tolist(),
        "n": whole_if_possible(storage.n),
        "total": whole_if_possible(storage.total),
        "incomplete": whole_if_possible(storage.incomplete),
    }


def _whole(counts: Floats) -> np.ndarray[Any, Any]:
    exact = (counts == np.round(counts)).all() and counts.max(initial=0) < 2**53
    return counts.astype(np.int64) if exact else counts
