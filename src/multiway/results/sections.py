"""A result together with further parts that were asked for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from multiway.results.base import Result, plain
from multiway.text import Grid, Summary, number

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False, eq=False)
class Extended(Result):
    """`main`, followed by other results; in `to_dict` each goes under its key."""

    main: Result
    extras: Mapping[str, Result]

    def summary(self) -> Summary:
        main, *extras = (result.summary() for result in (self.main, *self.extras.values()))
        parts = [*main.parts, *(part for e in extras for part in ("", e.title, *e.parts))]
        notes = dict.fromkeys(note for summary in (main, *extras) for note in summary.notes)
        return Summary(main.title, parts, [*notes])

    def to_dict(self) -> dict[str, Any]:
        return self.main.to_dict() | plain(self.extras)


@dataclass(frozen=True, repr=False, eq=False)
class CellList(Result):
    """Numbers by cell: a frame that is indexed by the cells' labels."""

    title: str
    frame: "pd.DataFrame"

    def grid(self) -> Grid:
        """A row per cell."""
        frame = self.frame
        values = frame.to_numpy(float).tolist()
        rows = [[*cell, *map(number, row)] for cell, row in zip(frame.index, values, strict=True)]
        return Grid([[*frame.index.names, *frame.columns]], rows, stubs=frame.index.nlevels)

    def summary(self) -> Summary:
        return Summary(self.title, [self.grid()])

    def to_dict(self) -> dict[str, Any]:
        cells = {"variables": [*self.frame.index.names], "cells": [*self.frame.index]}
        return plain(cells | {name: column.to_numpy() for name, column in self.frame.items()})
