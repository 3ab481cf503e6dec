"""Variables that share one scale, with their levels paired."""

from dataclasses import dataclass

import numpy as np

from multiway.arrays import Floats, Integers
from multiway.errors import InputError, listing
from multiway.inference.layout import Layout, check_cells, lay_out
from multiway.tables.table import Table
from multiway.text import in_words


@dataclass(frozen=True)
class Square:
    """Two classifications on one scale.

    Attributes:
        labels: the common levels.
        rows: the place of each level of `x` among them; likewise `columns`.
        ordered: whether the order of `labels` follows from those of the two variables.
    """

    layout: Layout
    labels: tuple[str, ...]
    rows: Integers
    columns: Integers
    ordered: bool

    @property
    def is_aligned(self) -> bool:
        """Whether both variables have just the common levels, in their order."""
        return all(labels == self.labels for labels in self.layout.table.levels.values())

    @property
    def counts(self) -> Floats:
        """The sample counts with the agreements on the diagonal."""
        if self.is_aligned:
            return self.layout.counts
        counts = np.zeros((len(self.labels),) * 2)
        counts[np.ix_(self.rows, self.columns)] = self.layout.counts
        return counts

    def by_cell(self, values: Floats) -> Floats:
        """Values on the square, cut back to the table's own cells."""
        return values[..., self.rows[:, None], self.columns]


def square(table: Table, x: str | None = None, y: str | None = None) -> Square:
    """Pair the levels of two variables by label, or by position if they share no label."""
    layout = lay_out(table, x, y)
    labels, (rows, columns), ordered, notes = common_scale(layout.table)
    check_cells(len(labels) ** 2)
    return Square(layout.noting(*notes), labels, rows, columns, ordered)


def common_scale(table: Table) -> tuple[tuple[str, ...], list[Integers], bool, list[str]]:
    """The levels of all variables, their places there, whether they have an order, and notes."""
    scales = list(table.levels.values())
    if len(set(scales)) == 1:
        ordered = any(map(table.is_ordered, table.variables))
        return scales[0], [np.arange(len(scales[0]))] * len(scales), ordered, []
    known = [labels for name, labels in table.levels.items() if table.is_ordered(name)]
    widest = max([*known, *scales], key=len)
    union = tuple(dict.fromkeys([*widest, *(label for labels in scales for label in labels)]))
    if union != widest and len(set(map(str.casefold, union))) < len(union):
        raise InputError(f"some levels differ only in letter case: {listing(union)}; rename them")
    if len(union) == sum(table.shape):
        if len(set(table.shape)) > 1:
            raise InputError(f"{in_words(table.variables)} do not have the same levels")
        if len(known) < len(scales):
            raise InputError(
                f"{in_words(table.variables)} share no label, and their levels have no known "
                "order to pair them by; give the order of each"
            )
        pairs = listing(" = ".join(labels) for labels in zip(*scales, strict=True))
        places = [np.arange(len(widest))] * len(scales)
        return widest, places, True, [f"levels paired by position: {pairs}"]
    ordered = len(union) < 3 or (widest in known and union == widest)
    if union != widest and all(label.removeprefix("-").isdecimal() for label in union):
        union, ordered = tuple(sorted(union, key=int)), True
    place = {label: index for index, label in enumerate(union)}
    places = [np.array([place[label] for label in labels]) for labels in scales]
    shared = set(union).intersection(*scales)
    unshared = [label for label in union if label not in shared]
    notes = [f"levels paired by label; not in every variable: {listing(unshared)}"]
    return union, places, ordered, notes if unshared else []
