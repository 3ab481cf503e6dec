"""Checks on what a user hands to `Table`."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from multiway.arrays import Floats, Mask
from multiway.errors import InputError, unknown_name
from multiway.limits import MAX_LEVELS, MAX_VARIABLES, check_array, check_limit

Levels = dict[str, tuple[str, ...]]


def checked_levels(levels: Mapping[str, Iterable[object]]) -> Levels:
    """Variables and their levels as text, each named once."""
    if not isinstance(levels, Mapping) or not levels:
        raise InputError("levels must map each variable to its levels, as in {'Sex': ['F', 'M']}")
    check_limit("variables", len(levels), MAX_VARIABLES)
    check_distinct("variable", [str(variable) for variable in levels])
    checked = {}
    for variable, given in levels.items():
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise InputError(f"the levels of {variable} must be a list, not {given!r}")
        labels = tuple(map(str, given))
        if not labels:
            raise InputError(f"{variable} has no levels")
        check_limit(f"levels of {variable}", len(labels), MAX_LEVELS)
        check_distinct(f"level of {variable}", labels)
        checked[str(variable)] = labels
    return checked


def as_names(names: str | Iterable[str]) -> tuple[str, ...]:
    """One name or several, as a tuple."""
    listed = (names,) if isinstance(names, str) or not isinstance(names, Iterable) else tuple(names)
    for name in listed:
        if not isinstance(name, str):
            raise InputError(f"variables are given by name, not as {name!r}")
    return listed


def unused_name(name: str, taken: Container[str]) -> str:
    """A name, lengthened until it is free."""
    while name in taken:
        name += "_"
    return name


def check_distinct(kind: str, names: Sequence[str]) -> None:
    """Refuse a name that is given twice."""
    if len(set(names)) < len(names):
        raise InputError(f"{kind} {Counter(names).most_common(1)[0][0]!r} is given twice")


def checked_counts(counts: ArrayLike, levels: Levels) -> Floats:
    """A private copy of the counts, which must be finite, non-negative and of the right shape."""
    shape = tuple(map(len, levels.values()))
    check_array(shape)
    if np.ma.is_masked(counts):
        raise InputError("some counts are masked; give impossible cells as structural_zeros")
    try:
        array = np.array(counts, dtype=float, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"counts must be a rectangular array of numbers: {error}") from error
    if array.shape != shape:
        raise InputError(f"the counts have shape {array.shape} but the levels have shape {shape}")
    if not (array.min() >= 0 and array.max() < np.inf):
        cell = np.argwhere(~np.isfinite(array) | (array < 0))[0]
        raise InputError(
            f"the count of {cell_name(levels, cell)} is {array[tuple(cell)]:g}; "
            "counts must be finite and not negative"
        )
    return array


def checked_zeros(zeros: Any, levels: Levels, counts: Floats) -> Mask | None:
    """Structural zeros as a mask, from a mask or from cells given by their labels."""
    if zeros is None:
        return None
    cells = [zeros] if isinstance(zeros, Mapping) else zeros
    if isinstance(cells, str) or not isinstance(cells, Iterable):
        raise InputError("structural_zeros must be a boolean array or a list of cells")
    if not isinstance(cells, np.ndarray):
        cells = list(cells)
    if _is_mask(cells, counts):
        mask = np.array(cells, dtype=bool)
    else:
        mask = np.zeros(counts.shape, dtype=bool)
        for cell in cells:
            mask[_cell_index(cell, levels)] = True
    occupied = np.argwhere(mask & (counts > 0))
    if len(occupied):
        raise InputError(
            f"{cell_name(levels, occupied[0])} is a structural zero but has a count of "
            f"{counts[tuple(occupied[0])]:g}; use Table.exclude to leave its records out"
        )
    return mask if mask.any() else None


def _is_mask(cells: Any, counts: Floats) -> bool:
    if any(isinstance(cell, Mapping | tuple) for cell in cells):
        return False
    try:
        array = np.asarray(cells)
    except ValueError:
        return False
    if array.dtype == bool and array.shape != counts.shape:
        raise InputError(f"structural_zeros has shape {array.shape}, the table {counts.shape}")
    return array.shape == counts.shape and array.dtype.kind in "biuf" and array.max() <= 1


def _cell_index(cell: Any, levels: Levels) -> tuple[int | slice, ...]:
    if not isinstance(cell, Mapping):
        if isinstance(cell, str) or not isinstance(cell, Iterable) or len([*cell]) != len(levels):
            raise InputError(f"the cell {cell!r} must give one level of each variable")
        cell = dict(zip(levels, cell, strict=True))
    codes = {variable: level_code(levels, variable, label) for variable, label in cell.items()}
    return tuple(codes.get(variable, slice(None)) for variable in levels)


def level_code(levels: Mapping[str, Sequence[str]], variable: str, label: object) -> int:
    """The position of a level."""
    if variable not in levels:
        raise InputError(unknown_name("variable", variable, levels))
    if str(label) not in levels[variable]:
        raise InputError(unknown_name(f"level of {variable}", label, levels[variable]))
    return levels[variable].index(str(label))


def cell_name(levels: Mapping[str, Sequence[str]], codes: Iterable[int]) -> str:
    """`Class=Crew, Age=Child`."""
    pairs = zip(levels.items(), codes, strict=True)
    return ", ".join(f"{variable}={labels[code]}" for (variable, labels), code in pairs)
