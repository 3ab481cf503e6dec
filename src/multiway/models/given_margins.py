"""Margins that users give apart from any table, and whether they agree where they overlap."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from multiway.arrays import Floats, Mask
from multiway.errors import InputError
from multiway.formula.model import Model
from multiway.solvers.margins import margin
from multiway.tables.validation import cell_name
from multiway.text import number


@dataclass(frozen=True, eq=False)
class GivenMargin:
    """Totals with an axis for each variable. Margins that are compared share their levels."""

    levels: Mapping[str, Sequence[str]]
    totals: Floats

    def __str__(self) -> str:
        return str(Model((tuple(self.levels),)))

    def on(self, variables: Iterable[str]) -> Floats:
        """The totals that it implies for some of its variables."""
        return margin(self.totals, tuple(map(list(self.levels).index, variables)))

    def named(self, cells: Mask) -> list[str]:
        """The names of some of its cells."""
        return [cell_name(self.levels, c) for c in np.argwhere(cells.reshape(self.totals.shape))]


def check_agreement(kind: str, margins: Sequence[GivenMargin], tolerance: float = 0) -> None:
    """Refuse two margins whose totals or common margin differ by more than a relative amount."""
    for first, second in combinations(margins, 2):
        shared = {name: labels for name, labels in first.levels.items() if name in second.levels}
        for levels in ({}, shared):
            one, other = first.on(levels), second.on(levels)
            differs = np.abs(one - other) > tolerance * np.maximum(one, other)
            if differs.any():
                cell = np.unravel_index(differs.argmax(), differs.shape)
                raise InputError(
                    f"the {kind} {first} and {second} disagree: they give "
                    f"{number(one[cell], 13)} and {number(other[cell], 13)} for "
                    f"{cell_name(levels, map(int, cell)) or 'the total'}"
                )
