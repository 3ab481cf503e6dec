"""A regression's table as the patterns of predictors that occur."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from multiway.arrays import Floats, Integers, Mask
from multiway.inference.surveys.survey_variance import TotalVariance, survey_of
from multiway.limits import check_limit, fits_in_array
from multiway.results.notes import empty_level_notes
from multiway.tables.storage import Dense, Listed, code_type, row_keys
from multiway.tables.table import Table
from multiway.tables.validation import cell_name

Codes = Mapping[str, Integers]
"""For each variable, its level in each pattern."""

MAX_PATTERN_CELLS = 8_000_000
"""Patterns times levels of the response: a fit holds up to twenty arrays of that size."""

_GLANCE = 1_000  # patterns
_CELLS_PER_ROW = 8  # up to here, filling an array is quicker than sorting the rows
_MOST_SLICES = 6


def _check_size(cells: int) -> None:
    advice = "merge levels or use fewer predictors"
    check_limit("cells of the patterns that occur", cells, MAX_PATTERN_CELLS, advice)


def occurring(codes: Integers, n_levels: int) -> Mask:
    """The levels that some pattern has. A glance at a few patterns usually finds them all."""
    glanced = np.bincount(codes[:: len(codes) // _GLANCE + 1], minlength=n_levels) > 0
    return glanced if glanced.all() else np.bincount(codes, minlength=n_levels) > 0


class Patterns:
    """The combinations of predictors that some complete record has.

    Attributes:
        codes: for each variable but the response, its level in each pattern.
        counts: the response's levels by patterns, on the scale of the sample.
    """

    def __init__(self, table: Table, response: str) -> None:
        self.table, self.response = table, response
        (self.axis,) = table.axes(response)
        self.others = tuple(axis for axis in range(len(table.shape)) if axis != self.axis)
        self.shape = tuple(table.shape[axis] for axis in self.others)
        storage = table.storage
        dense = isinstance(storage, Dense) or (
            fits_in_array(table.shape)
            and table.size <= _CELLS_PER_ROW * len(storage.listed().frequencies)
        )
        codes, self.counts = self._from_array() if dense else self._from_rows()
        self.codes = {table.variables[a]: row for a, row in zip(self.others, codes, strict=True)}
        self.size: int = self.counts.shape[1]

    def _by_level(self, cells: NDArray[Any]) -> NDArray[Any]:
        return np.moveaxis(cells, self.axis, 0).reshape(self.table.shape[self.axis], -1)

    def _from_array(self) -> tuple[Integers, Floats]:
        counts = np.ascontiguousarray(self._by_level(self.table.sample_counts))
        seen = np.flatnonzero(counts.sum(axis=0))
        _check_size(len(counts) * len(seen))
        grid = np.indices(self.shape, np.min_scalar_type(-max(self.shape, default=1)))
        return grid.reshape(len(self.shape), counts.shape[1]).take(seen, 1), counts.take(seen, 1)

    def _from_rows(self) -> tuple[Integers, Floats]:
        rows, first, cells = self._rows
        size = self.table.shape[self.axis] * len(first)
        _check_size(size)
        counts = np.bincount(cells, rows.amounts, size).astype(float)
        counts *= self.table.n / self.table.total
        return rows.codes[list(self.others)].take(first, 1), counts.reshape(-1, len(first))

    @cached_property
    def _rows(self) -> tuple[Listed, Integers, Integers]:
        """The rows that count, a row of each pattern, and each row's place in the flat `counts`."""
        rows = self.table.storage.listed().complete()
        rows = rows if rows.amounts.all() else rows.take(rows.amounts > 0)
        keys, pattern = np.unique(
            row_keys(rows.codes[list(self.others)], self.shape), return_inverse=True
        )
        first = np.empty(len(keys), dtype=np.intp)
        first[pattern] = np.arange(len(pattern))
        return rows, first, rows.codes[self.axis].astype(np.intp) * len(keys) + pattern

    @property
    def seen_levels(self) -> list[int]:
        """The levels of the response that occur."""
        return np.flatnonzero(self.counts.sum(axis=1)).tolist()

    def numbers(self) -> Integers:
        """Each pattern's place in the flat margin of the predictors."""
        steps = (math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))
        parts = (row * np.intp(step) for row, step in zip(self.codes.values(), steps, strict=True))
        return sum(parts, np.zeros(self.size, dtype=np.intp))

    def possible(self) -> Mask | None:
        """Levels by patterns, without the structural zeros; None if there are none among them."""
        zeros = self.table.structural_zeros
        barred = None if zeros is None else self._by_level(zeros)[:, self.numbers()]
        return None if barred is None or not barred.any() else barred == 0

    def as_table(self, counts: Floats) -> Table:
        """Other counts of levels by patterns, on the cells of the table."""
        level, pattern = np.nonzero(counts)
        codes = [row[pattern] for row in self.codes.values()]
        codes.insert(self.axis, level)
        shape = self.table.shape
        rows = Listed(np.array(codes, dtype=code_type(shape)), counts[level, pattern], shape)
        return self.table.with_counts(rows)

    def design_covariance(self, scores: csr_array, levels: Sequence[int]) -> Floats:
        """The design-based covariance of Σ count × score; `scores` has rows for these levels."""
        rows, _, cells = self._rows
        places = np.zeros(len(self.counts), dtype=np.intp)
        places[list(levels)] = np.arange(len(levels))
        cells = places[cells // self.size] * self.size + cells % self.size
        variance = TotalVariance(survey_of(rows), cells, scores.shape[0], same_total=True)
        return variance.along(scores) * (self.table.n / self.table.total) ** 2

    def slices(self, marked: Mask) -> str:
        """The marked patterns, named by the widest slices that hold no other pattern."""
        unnamed = marked.copy()
        names: list[str] = []
        while unnamed.any() and len(names) < _MOST_SLICES:
            first = unnamed.argmax()
            differs = {name: row != row[first] for name, row in self.codes.items()}
            misses = sum(differs.values(), np.zeros(self.size, dtype=np.intp))
            kept = {}
            # Letting go first of the variables that bar the most marked patterns finds wide slices.
            for name in sorted(differs, key=lambda name: -np.count_nonzero(differs[name] & marked)):
                if marked[misses == differs[name]].all():
                    misses -= differs[name]
                else:
                    kept[name] = int(self.codes[name][first])
            unnamed &= misses > 0
            levels = {name: labels for name, labels in self.table.levels.items() if name in kept}
            names.append(cell_name(levels, map(kept.__getitem__, levels)) or "any pattern")
        return "; ".join(names) + ("; and others" if unnamed.any() else "")

    def empty_level_notes(self) -> list[str]:
        """Name the levels that no record has."""
        seen = {**self.codes, self.response: np.array(self.seen_levels)}
        levels = self.table.levels
        occupied = (occurring(seen[name], len(levels[name])) for name in levels)
        return empty_level_notes(levels, occupied, "get no coefficient")
