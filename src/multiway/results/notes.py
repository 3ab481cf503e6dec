"""Notes that results share: variables summed out, empty levels and cells fitted as zero."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from multiway.arrays import Mask
from multiway.errors import listing
from multiway.tables.table import Table
from multiway.tables.validation import cell_name
from multiway.text import plural

_MOST_PATTERNS = 6


def summed_out_notes(variables: Iterable[str], kept: Iterable[str]) -> list[str]:
    """Name the variables that a model leaves out."""
    named = set(kept)
    rest = [name for name in variables if name not in named]
    return [f"summed over {listing(rest)}, which the model does not name"] if rest else []


def occupied_levels(table: Table) -> list[Mask]:
    """For each variable, the levels that some complete record has."""
    storage = table.storage.listed().complete() if table.incomplete else table.storage
    return [storage.margin((axis,)).dense() > 0 for axis in range(len(table.shape))]


def empty_level_notes(
    levels: Mapping[str, Sequence[str]], occupied: Iterable[Mask], effect: str = "add no df"
) -> list[str]:
    """Name the levels that no record has, and say what becomes of them."""
    empty = [
        f"{variable}={labels[code]}"
        for (variable, labels), seen in zip(levels.items(), occupied, strict=True)
        for code in np.flatnonzero(~seen).tolist()
    ]
    return [f"empty levels, which {effect}: {listing(empty)}"] if empty else []


def fitted_as_zero(table: Table, face: Mask) -> Mask:
    """Cells that could occur but lie outside the facial set, in the table's shape."""
    outside = ~face.reshape(table.shape)
    return outside if table.structural_zeros is None else outside & ~table.structural_zeros


def zero_cell_notes(table: Table, face: Mask) -> list[str]:
    """Name the cells fitted as zero, by the widest slices of the table that they fill."""
    unnamed = fitted_as_zero(table, face)
    count = int(unnamed.sum())
    face = face.reshape(table.shape)
    patterns: list[str] = []
    while unnamed.any() and len(patterns) < _MOST_PATTERNS:
        cell = np.unravel_index(unnamed.argmax(), table.shape)
        index: list[int | slice] = list(map(int, cell))
        for axis in range(len(index)):
            wider = (*index[:axis], slice(None), *index[axis + 1 :])
            if not face[wider].any():
                index[axis] = slice(None)
        unnamed[tuple(index)] = False
        codes = {v: i for v, i in zip(table.variables, index, strict=True) if isinstance(i, int)}
        patterns.append(cell_name({name: table.levels[name] for name in codes}, codes.values()))
    if not patterns:
        return []
    more = "; and others" if unnamed.any() else ""
    return [f"{plural(count, 'cell')} fitted as zero: {'; '.join(patterns)}{more}"]
