"""A table of any number of variables laid out in two dimensions."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from multiway.arrays import Floats, Mask
from multiway.limits import check_limit
from multiway.text import Grid, Summarised, Summary, number

if TYPE_CHECKING:
    from multiway.tables.table import Table

MAX_PRINTED_CELLS = 2**20

_MOST_COLUMNS = 8


class FlatTable(Summarised):
    """A table with some variables down the side and the others across the top."""

    def __init__(self, table: "Table", row_count: int) -> None:
        self.table = table
        self._row_count = row_count

    def grid(self) -> Grid:
        """The labels and counts as text."""
        table = self.table
        return flat_grid(table.counts, table.structural_zeros, table.levels, self._row_count)

    def summary(self) -> Summary:
        return Summary(self.table.describe(), [self.grid()], self.table.notes)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return self.table.to_dict()


def default_columns(levels: Mapping[str, Sequence[str]]) -> list[str]:
    """The last variables: as many as keep the grid narrow, and at most half of them."""
    variables = list(levels)
    columns = variables[-1:] if len(variables) > 1 else []
    for variable in reversed(variables[(len(variables) + 1) // 2 : -1]):
        if math.prod(len(levels[name]) for name in (variable, *columns)) > _MOST_COLUMNS:
            break
        columns.insert(0, variable)
    return columns


def flat_grid(
    counts: Floats, impossible: Mask | None, levels: Mapping[str, Sequence[str]], row_count: int
) -> Grid:
    """The first `row_count` variables down the side and the others across the top."""
    check_limit(
        "cells to print", counts.size, MAX_PRINTED_CELLS, "take a margin, or write a CSV file"
    )
    variables = list(levels)
    rows, columns = variables[:row_count], variables[row_count:]
    side = _nested_labels([levels[variable] for variable in rows])
    top = _nested_labels([levels[variable] for variable in columns])
    values, places = np.unique(counts.reshape(-1), return_inverse=True)
    texts = np.array([number(count) for count in values.tolist()], dtype=object)[places]
    if impossible is not None:
        texts[impossible.reshape(-1)] = "–"
    gap = [""] if columns else []
    header = [
        [*[""] * len(rows), variable, *(labels[depth] for labels in top)]
        for depth, variable in enumerate(columns)
    ]
    if rows:
        header.append([*rows, *gap, *([""] * len(top) if columns else ["count"])])
    lines = texts.reshape(len(side), len(top)).tolist()
    body = [[*labels, *gap, *line] for labels, line in zip(side, lines, strict=True)]
    return Grid(header, body, stubs=len(rows) + len(gap))


def _nested_labels(levels: Sequence[Sequence[str]]) -> list[list[str]]:
    """Every combination of levels, with outer labels blank where they repeat."""
    lines: list[list[str]] = [[]]
    for labels in reversed(levels):
        first, later = lines[0], [["", *line] for line in lines[1:]]
        lines = [line for label in labels for line in ([label, *first], *later)]
    return lines
