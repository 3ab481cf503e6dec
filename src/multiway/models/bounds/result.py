"""Bounds on cells, and the cells that they give away."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from multiway.arrays import Integers, Mask
from multiway.errors import InputError, check_whole
from multiway.limits import fits_in_array
from multiway.models.bounds.release import Release
from multiway.results.base import Result, plain
from multiway.tables.table import Table
from multiway.tables.validation import level_code
from multiway.text import Grid, Summary, number, plural

if TYPE_CHECKING:
    import pandas as pd

_MOST_CELLS_PRINTED = 64
_MOST_DISCLOSED_PRINTED = 30
_MOST_CELLS_LISTED = 100_000


@dataclass(frozen=True, repr=False, eq=False)
class Bounds(Result):
    """The least and the most that each cell can hold.

    Attributes:
        lower: the lower bounds.
        upper: the upper bounds.
        method: how they were found.
        width: the widest range that the summary counts as nearly disclosed.
    """

    release: Release
    lower: Table
    upper: Table
    method: str
    _sharp: Mask | None = None
    width: int = 2

    def __post_init__(self) -> None:
        check_whole("width", self.width, 0)

    @property
    def sharp(self) -> bool:
        """Whether every bound is attained by some table of whole numbers."""
        return self._sharp is None or bool(self._sharp.all())

    def cell(
        self, where: Mapping[str, object] | None = None, /, **named: object
    ) -> tuple[int, int]:
        """One cell's lower and upper bound, as in `cell(Class="1st", Age="Child")`."""
        levels, given = self.release.levels, {**(where or {}), **named}
        codes = {name: level_code(levels, name, label) for name, label in given.items()}
        if missing := [name for name in levels if name not in codes]:
            raise InputError(f"a cell needs a level of every variable, and {missing[0]} has none")
        columns = self.columns(np.array([[codes[name]] for name in levels]))
        return int(columns["lower"][0]), int(columns["upper"][0])

    def to_frame(self) -> "pd.DataFrame":
        """A row per cell: `lower`, `upper`, whether each is sharp, and the `count` if known."""
        return self._frame(self.all_cells())

    def disclosed(self, width: int | None = None) -> "pd.DataFrame":
        """The cells whose bounds lie within `width` of each other, narrowest first.

        Cells that an empty margin or a structural zero shows to be empty are left out. In a table
        too large for an array, so are those that are empty or, without the table, may be.
        """
        width = self.width if width is None else width
        check_whole("width", width, 0)
        return self._frame(self.narrow_cells(width))

    def all_cells(self) -> Integers:
        """The codes of every cell."""
        shape = self.lower.counts.shape
        return np.indices(shape, dtype=np.int16).reshape(len(shape), -1)

    def narrow_cells(self, width: float) -> Integers:
        """The codes of the cells that `disclosed` lists."""
        release = self.release
        if fits_in_array(release.shape):
            close = self.upper.counts - self.lower.counts <= width
            codes = np.array(np.nonzero(close & self._in_question))
        else:
            codes = (self.lower if release.table is None else release.table).cells()[0]
        lower, upper = self.lower.storage.at(codes), self.upper.storage.at(codes)
        order = np.lexsort((lower, lower == 0, upper - lower))
        return codes[:, order[(upper - lower)[order] <= width]]

    def columns(self, codes: Integers) -> dict[str, Any]:
        """The columns of `to_frame` for some cells."""
        table, columns = self.release.table, dict[str, Any]()
        for name, side in ("lower", self.lower), ("count", table), ("upper", self.upper):
            if side is not None:
                columns[name] = side.storage.at(codes).astype(np.int64)
        for place, name in enumerate(("lower_sharp", "upper_sharp")):
            proved = True if self._sharp is None else self._sharp[place][tuple(codes)]
            columns[name] = np.full(codes.shape[1], proved)
        return columns

    def labels(self, codes: Integers) -> list[tuple[str, ...]]:
        """The levels of some cells."""
        levels = self.release.levels.values()
        return [tuple(map(tuple.__getitem__, levels, cell)) for cell in codes.T.tolist()]

    @cached_property
    def _in_question(self) -> Mask:
        release = self.release
        cells = np.ones(release.shape, dtype=bool) if release.zeros is None else ~release.zeros
        codes = np.indices(release.shape, sparse=True)
        for axes, counts in release.margins.items():
            cells &= (counts > 0)[tuple(codes[axis] for axis in axes)]
        return cells

    def _frame(self, codes: Integers) -> "pd.DataFrame":
        import pandas as pd

        levels = self.release.levels
        index = pd.MultiIndex([*levels.values()], codes, names=[*levels])
        return pd.DataFrame(self.columns(codes), index)

    def _grid(self, codes: Integers, caption: str) -> Grid:
        columns = self.columns(codes)
        shown = {
            name: [
                number(value) + ("" if sharp else "?")
                for value, sharp in zip(
                    values, columns.get(f"{name}_sharp", values >= 0), strict=True
                )
            ]
            for name, values in columns.items()
            if not name.endswith("_sharp")
        }
        rows = [
            [*cell, *row] for cell, *row in zip(self.labels(codes), *shown.values(), strict=True)
        ]
        return Grid([[*self.release.levels, *shown]], rows, len(codes), caption)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was left out, and what was left unproved."""
        notes = list(self.release.notes)
        if not fits_in_array(self.release.shape):
            kind = "must be" if self.release.table is None else "are"
            notes.append(f"of so many cells, only those that {kind} occupied were examined")
        if self._sharp is not None and not self.sharp:
            notes.append(
                f"the time limit left {plural(int((~self._sharp).sum()), 'bound')} unproved: they "
                "hold but may not be sharp (marked ?), so more may be disclosed"
            )
        return tuple(notes)

    def summary(self) -> Summary:
        narrow = self.narrow_cells(self.width)
        columns = self.columns(narrow)
        pinned = int((columns["lower"] == columns["upper"]).sum())
        parts: list[str | Grid] = [
            f"{'Sharp bounds' if self.sharp else 'Bounds'} by {self.method}",
            f"Outside empty margins, the release pins down {plural(pinned, 'cell')}, and "
            f"{narrow.shape[1] - pinned:,} more to within {self.width}",
        ]
        if narrow.size:
            cut = f" (first {_MOST_DISCLOSED_PRINTED})" * (
                narrow.shape[1] > _MOST_DISCLOSED_PRINTED
            )
            parts.append(self._grid(narrow[:, :_MOST_DISCLOSED_PRINTED], f"Disclosed cells{cut}"))
        if self.lower.size <= _MOST_CELLS_PRINTED and fits_in_array(self.release.shape):
            parts.append(self._grid(self.all_cells(), "All cells"))
        return Summary(f"Cell bounds given {self.release.name()}", parts, self.notes)

    def to_dict(self) -> dict[str, Any]:
        narrow, shape = self.narrow_cells(self.width), self.release.shape
        listed = self.lower.size <= _MOST_CELLS_LISTED and fits_in_array(shape)
        every = self.columns(self.all_cells()) if listed else {}
        return plain(
            {
                "margins": self.release.name(),
                "levels": self.release.levels,
                "method": self.method,
                "sharp": self.sharp,
                **{name: values.reshape(shape) for name, values in every.items()},
                "disclosed": {"cells": self.labels(narrow), **self.columns(narrow)},
                "notes": self.notes,
            }
        )
