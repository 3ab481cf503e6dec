"""Correspondence analysis, simple and multiple."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, product, repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from multiway.arrays import Floats, Mask
from multiway.errors import InputError, check_choice, listing
from multiway.inference.layout import check_cells
from multiway.limits import check_limit
from multiway.results.base import Result, plain
from multiway.results.notes import empty_level_notes
from multiway.solvers.association.low_rank import first_negative
from multiway.tables.table import Table, check_complete, check_table
from multiway.text import Grid, Summary, in_words, number

if TYPE_CHECKING:
    import pandas as pd

MAX_POINTS = 3_000
"""Levels in a Burt table, or on the shorter side of a two-way table."""

MAX_STACKED = 100_000
"""Combinations of levels on either side of a two-way table."""

_NO_INERTIA = 1e-24
_MOST_DIMENSIONS_PRINTED = 10
_MOST_POINTS_PRINTED = 200


@dataclass(frozen=True, eq=False)
class Points:
    """The levels of one variable that have records, with their standard coordinates."""

    variable: str
    labels: tuple[str, ...]
    masses: Floats
    standard: Floats


@dataclass(frozen=True, repr=False, eq=False)
class Correspondence(Result):
    """Levels placed as points, so that levels with like profiles lie close together.

    On each dimension the first point that is off the origin is negative.

    Attributes:
        points: the rows and then the columns; in a multiple analysis, each variable.
        inertias: the principal inertias; in a multiple analysis, Greenacre's adjusted ones.
        total_inertia: X²/n; in a multiple analysis, its mean over all pairs of variables.
    """

    points: tuple[Points, ...]
    inertias: Floats
    total_inertia: float
    notes: tuple[str, ...]

    @property
    def shares(self) -> Floats:
        """Each dimension's share of the total inertia."""
        return self.inertias / (self.total_inertia or 1)

    @property
    def row_coordinates(self) -> "pd.DataFrame":
        """The standard coordinates of the first variable's levels."""
        return self.coordinates("standard").loc[self.points[0].variable]

    @property
    def column_coordinates(self) -> "pd.DataFrame":
        """The standard coordinates of the second variable's levels."""
        return self.coordinates("standard").loc[self.points[1].variable]

    def scale(self, kind: str) -> Floats:
        """What multiplies standard coordinates to give those of this kind."""
        check_choice("kind of coordinates", kind, ("principal", "standard"))
        return np.sqrt(self.inertias) if kind == "principal" else np.ones(len(self.inertias))

    def coordinates(self, kind: str = "principal") -> "pd.DataFrame":
        """A row per variable and level, and a column per dimension.

        Args:
            kind: "standard" coordinates have weighted variance 1 on each dimension;
                "principal" ones have its inertia, and are those of the map.
        """
        return self._frame(self._standard * self.scale(kind))

    @property
    def contributions(self) -> "pd.DataFrame":
        """The share of each dimension's inertia that each point supplies."""
        masses = np.concatenate([points.masses for points in self.points])
        return self._frame(masses[:, None] * self._standard**2)

    @property
    def quality(self) -> "pd.DataFrame":
        """The share of each point's squared distance from the origin that lies on a dimension."""
        squares = self._standard**2 * self.inertias
        distances = squares.sum(axis=1, keepdims=True)
        return self._frame(squares / np.where(distances > _NO_INERTIA, distances, np.nan))

    @property
    def title(self) -> str:
        """What was analysed."""
        return f"Correspondence analysis of {in_words(p.variable for p in self.points)}"

    def summary(self) -> Summary:
        shown = np.array([self.inertias, self.shares]).T[:_MOST_DIMENSIONS_PRINTED].tolist()
        inertias = [
            [str(dimension), number(inertia), f"{share:.1%}"]
            for dimension, (inertia, share) in enumerate(shown, 1)
        ]
        parts: list[str | Grid] = [f"total inertia {number(self.total_inertia)}"]
        if inertias:
            parts.append(Grid([["dimension", "inertia", "share"]], inertias))
            if sum(len(points.labels) for points in self.points) <= _MOST_POINTS_PRINTED:
                parts.append(self._map_grid())
        return Summary(self.title, parts, self.notes)

    def to_dict(self) -> dict[str, Any]:
        scale = self.scale("principal")
        points = {
            points.variable: {
                label: {"mass": mass, "standard": row, "principal": row * scale}
                for label, mass, row in zip(
                    points.labels, points.masses, points.standard, strict=True
                )
            }
            for points in self.points
        }
        return super().to_dict() | plain({"points": points, "shares": self.shares})

    def _map_grid(self) -> Grid:
        """The masses, and the principal coordinates on the first two dimensions."""
        scale = np.sqrt(self.inertias[:2])
        rows: list[tuple[str, ...]] = []
        for points in self.points:
            columns = [points.masses.tolist(), *(points.standard[:, :2] * scale).T.tolist()]
            texts = ([f"{value:z.3f}" for value in column] for column in columns)
            rows += zip(repeat(points.variable), points.labels, *texts)
        header = ["", "", "mass", *(f"dimension {d + 1}" for d in range(len(scale)))]
        return Grid([header], rows, 2, "Principal coordinates")

    @property
    def _standard(self) -> Floats:
        return np.vstack([points.standard for points in self.points])

    def _frame(self, values: Floats) -> "pd.DataFrame":
        import pandas as pd

        names = [(points.variable, label) for points in self.points for label in points.labels]
        index = pd.MultiIndex.from_tuples(names, names=["variable", "level"])
        return pd.DataFrame(values, index, pd.RangeIndex(1, values.shape[1] + 1, name="dimension"))


@dataclass(frozen=True, repr=False, eq=False)
class MultipleCorrespondence(Correspondence):
    """The analysis of the Burt table, which holds every two-way margin.

    Attributes:
        indicator_inertias: the principal inertias of the records-by-levels indicator matrix.
        burt_inertias: those of the Burt table, which are their squares.
    """

    indicator_inertias: Floats
    burt_inertias: Floats
    _burt: Floats

    @property
    def burt(self) -> "pd.DataFrame":
        """The Burt table, on the scale of the sample."""
        frame = self._frame(self._burt)
        return frame.set_axis(frame.index, axis="columns")

    @property
    def title(self) -> str:
        variables = listing(points.variable for points in self.points)
        return f"Multiple correspondence analysis of {variables}, with adjusted inertias"


def correspondence(
    table: Table,
    *,
    rows: str | Sequence[str] | None = None,
    columns: str | Sequence[str] | None = None,
) -> Correspondence:
    """Correspondence analysis: simple for two variables, multiple for more.

    Args:
        table: the data. Levels without records are named in the notes and get no coordinates.
        rows: variables whose combinations are the rows of a simple analysis.
        columns: the same for its columns. A side that is not given takes the other variables.
    """
    check_table(table)
    if len(table.variables) < 2:
        raise InputError("correspondence analysis needs at least two variables")
    if rows is None and columns is None:
        if len(table.variables) > 2:
            return _multiple(table)
        return _simple(table, table.variables[:1], table.variables[1:])
    down, across = (
        [table.variables[axis] for axis in table.axes(side or ())] for side in (rows, columns)
    )
    rest = [name for name in table.variables if name not in (*down, *across)]
    down, across = down or rest, across or rest
    if not (down and across):
        raise InputError("correspondence analysis needs a variable for the rows and the columns")
    return _simple(table.margin(*down, *across), down, across)


def level_order(table: Table) -> dict[str, tuple[str, ...]]:
    """Each variable's levels, sorted by the first dimension; empty levels come last."""
    order = dict(table.levels)
    if len(order) < 2:
        return order
    for points in correspondence(table).points:
        first = points.standard[:, :1].sum(axis=1).round(10)
        placed = [points.labels[i] for i in np.argsort(first, kind="stable")]
        order[points.variable] = tuple(dict.fromkeys([*placed, *order[points.variable]]))
    return order


def _simple(table: Table, down: Sequence[str], across: Sequence[str]) -> Correspondence:
    sizes = [math.prod(len(table.levels[name]) for name in side) for side in (down, across)]
    check_limit("combinations of levels", max(sizes), MAX_STACKED, "use fewer variables")
    check_limit("levels on the shorter side", min(sizes), MAX_POINTS, "merge levels")
    check_cells(table.size)
    check_complete(table)
    sides = {
        ":".join(side): [":".join(cell) for cell in product(*map(table.levels.__getitem__, side))]
        for side in (down, across)
    }
    shares = table.counts.reshape(sizes) / table.total
    masses = [shares.sum(axis=1), shares.sum(axis=0)]
    seen = [mass > 0 for mass in masses]
    if not (seen[0].all() and seen[1].all()):
        shares, masses = shares[np.ix_(*seen)], [mass[mass > 0] for mass in masses]
    expected = masses[0][:, None] * masses[1]
    left, singular, right = np.linalg.svd((shares - expected) / np.sqrt(expected), False)
    kept = min(min(shares.shape) - 1, int(np.count_nonzero(singular**2 > _NO_INERTIA)))
    signs = first_negative(left[:, :kept])
    points = tuple(
        Points(name, _chosen(labels, mask), mass, vectors[:, :kept] * signs / mass[:, None] ** 0.5)
        for (name, labels), mask, mass, vectors in zip(
            sides.items(), seen, masses, (left, right.T), strict=True
        )
    )
    inertias = singular[:kept] ** 2
    return Correspondence(points, inertias, float(inertias.sum()), _notes(table, sides, seen, kept))


def _multiple(table: Table) -> MultipleCorrespondence:
    check_limit("levels in all", sum(table.shape), MAX_POINTS, "use fewer variables")
    check_complete(table)
    burt = _burt_table(table)
    occupied = burt.diagonal() > 0
    seen = np.split(occupied, np.cumsum(table.shape)[:-1])
    burt = burt[np.ix_(occupied, occupied)]
    n_variables = len(table.variables)
    masses = burt.diagonal() / burt.trace()
    expected = np.outer(masses, masses)
    values, vectors = np.linalg.eigh((burt / burt.sum() - expected) / np.sqrt(expected))
    indicator = np.maximum(values[::-1][: len(burt) - n_variables], 0)

    # The diagonal blocks hold no association, yet give each dimension an inertia of 1/Q.
    inflation = n_variables / (n_variables - 1)
    excess = indicator - 1 / n_variables
    adjusted = (inflation * excess[excess > 1e-12]) ** 2
    total = inflation * float(excess @ excess + 2 * excess.sum() / n_variables)

    standard = vectors[:, ::-1][:, : len(adjusted)] / np.sqrt(masses)[:, None]
    standard *= first_negative(standard)
    cuts = np.cumsum([mask.sum() for mask in seen])[:-1]
    points = tuple(
        Points(name, _chosen(labels, mask), mass, coordinates)
        for (name, labels), mask, mass, coordinates in zip(
            table.levels.items(),
            seen,
            np.split(masses, cuts),
            np.split(standard, cuts),
            strict=True,
        )
    )
    notes = _notes(table, table.levels, seen, len(adjusted))
    total = total if len(adjusted) else 0.0
    return MultipleCorrespondence(points, adjusted, total, notes, indicator, indicator**2, burt)


def _burt_table(table: Table) -> Floats:
    """Z'WZ for the indicator matrix Z of the non-empty cells, built a block of cells at a time."""
    codes, counts = table.cells()
    size = sum(table.shape)
    starts = np.cumsum([0, *table.shape[:-1]])[:, None]
    burt = np.zeros((size, size))
    block = 2**21 // size
    for first in range(0, len(counts), block):
        roots = np.sqrt(counts[first : first + block])
        indicators = np.zeros((size, len(roots)))
        indicators[codes[:, first : first + block] + starts, np.arange(len(roots))] = roots
        burt += indicators @ indicators.T
    return burt


def _chosen(labels: Sequence[str], mask: Mask) -> tuple[str, ...]:
    return tuple(compress(labels, mask.tolist()))


def _notes(
    table: Table, levels: Mapping[str, Sequence[str]], seen: Sequence[Mask], dimensions: int
) -> tuple[str, ...]:
    notes = [*table.notes, *empty_level_notes(levels, seen, "have no coordinates")]
    if table.structural_zeros is not None:
        notes.append("structural zeros count as empty cells, so the map shows their pattern too")
    if not dimensions:
        notes.append("the variables are exactly independent, so there is no dimension to show")
    return tuple(notes)
