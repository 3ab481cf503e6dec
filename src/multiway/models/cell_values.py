"""Values that users attach to levels or to cells, lined up with a table by label."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from multiway.arrays import Floats
from multiway.errors import InputError, listing
from multiway.tables.table import Table
from multiway.tables.validation import cell_name, level_code


def labelled_variables(values: Any) -> tuple[str, ...]:
    """The variables that a `Table` or a pandas series or frame is indexed by; none for others."""
    if isinstance(values, Table):
        return values.variables
    axes = getattr(values, "axes", ())
    names = tuple(name for axis in axes for name in axis.names)
    return names if all(isinstance(name, str) for name in names) else ()


def by_cell(table: Table, variables: Sequence[str], values: Any, what: str) -> NDArray[Any]:
    """One value for each cell of a margin, with an axis per variable in the order given.

    `values` is an array in that order, flat or shaped; or it is labelled: a mapping from labels
    (tuples of them, for several variables), a `Table`, or a pandas series or frame.
    """
    levels = {name: table.levels[name] for name in variables}
    shape = tuple(map(len, levels.values()))
    named = labelled_variables(values)
    if named and set(named) != set(variables):
        raise InputError(f"{what} must be by {listing(variables)}, not by {listing(named)}")
    if isinstance(values, Table):
        values = values.margin(*variables)
        labels = np.meshgrid(*values.levels.values(), indexing="ij")
        cells = zip(*(column.flat for column in labels), strict=True)
        return _placed(levels, zip(cells, values.counts.flat, strict=True), what)
    if named or (hasattr(values, "axes") and not _has_default_index(values)):
        series = values.stack() if values.ndim == 2 else values
        series = series.reorder_levels(list(variables)) if len(named) > 1 else series
        return _placed(levels, series.items(), what)
    if isinstance(values, Mapping):
        return _placed(levels, values.items(), what)
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError(f"{what} must have rows of equal length") from None
    if array.shape not in (shape, (np.prod(shape),)):
        wanted, got = (" × ".join(map(str, s)) or "1" for s in (shape, array.shape))
        raise InputError(f"{what} must have {wanted} values, by {listing(variables)}, not {got}")
    return array.reshape(shape)


def numbers_by_cell(table: Table, variables: Sequence[str], values: Any, what: str) -> Floats:
    """`by_cell` for values that must be finite numbers."""
    array = by_cell(table, variables, values, what)
    try:
        numbers = array.astype(float)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be numbers") from None
    if not np.isfinite(numbers).all():
        raise InputError(f"{what} must be finite numbers")
    return numbers


def spread(table: Table, variables: Sequence[str], values: NDArray[Any]) -> NDArray[Any]:
    """Values by these variables, in a shape that broadcasts against the table."""
    axes = table.axes(variables)
    shape = [size if axis in axes else 1 for axis, size in enumerate(table.shape)]
    return values.transpose(np.argsort(axes)).reshape(shape)


def _has_default_index(values: Any) -> bool:
    return all(type(axis).__name__ == "RangeIndex" for axis in values.axes)


def _placed(levels: Mapping[str, Sequence[str]], items: Any, what: str) -> NDArray[Any]:
    codes = {name: {label: i for i, label in enumerate(labels)} for name, labels in levels.items()}
    placed = np.empty([len(labels) for labels in levels.values()], dtype=object)
    given = np.zeros(placed.shape, dtype=bool)
    for key, value in items:
        labels = key if isinstance(key, tuple) else (key,)
        if len(labels) != len(levels):
            raise InputError(f"{what} must be labelled by {listing(levels)}, not by {key!r}")
        cell = tuple(
            codes[name][label] if label in codes[name] else level_code(levels, name, label)
            for name, label in zip(levels, labels, strict=True)
        )
        if given[cell] and placed[cell] != value:
            raise InputError(f"{what} have two values for {cell_name(levels, cell)}")
        placed[cell], given[cell] = value, True
    if not given.all():
        raise InputError(f"{what} lack a value for {cell_name(levels, np.argwhere(~given)[0])}")
    return placed
