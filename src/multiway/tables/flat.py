"""A table of any number of variables laid out in two dimensions."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np

from multiway.arrays import Floats, Mask
from multiway.limits import check_limit
from multiway.text import Grid, number

MAX_PRINTED_CELLS = 2**20

_MOST_COLUMNS = 8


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
    side = list(_nested_labels([levels[variable] for variable in rows]))
    top = list(_nested_labels([levels[variable] for variable in columns]))
    texts = np.array([number(count) for count in counts.flat], dtype=object)
    if impossible is not None:
        texts[impossible.reshape(-1)] = "–"
    gap = [""] if columns else []
    header = [
        [*[""] * len(rows), variable, *(labels[depth] for labels in top)]
        for depth, variable in enumerate(columns)
    ]
    if rows:
        header.append([*rows, *gap, *([""] * len(top) if columns else ["count"])])
    lines = texts.reshape(len(side), len(top))
    body = [[*labels, *gap, *line] for labels, line in zip(side, lines, strict=True)]
    return Grid(header, body, stubs=len(rows) + len(gap))


def _nested_labels(levels: Sequence[Sequence[str]]) -> Iterator[list[str]]:
    """Every combination of levels, with outer labels blank where they repeat."""
    for codes in product(*(range(len(labels)) for labels in levels)):
        yield [
            "" if any(codes[depth + 1 :]) else labels[code]
            for depth, (labels, code) in enumerate(zip(levels, codes, strict=True))
        ]
