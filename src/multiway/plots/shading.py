"""Colours for departures from a model. The legend is drawn from the same rule as the tiles."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from multiway.arrays import Integers
from multiway.plots import style
from multiway.plots.cells import Cells
from multiway.plots.legend import Key, Legend
from multiway.plots.scene import Paint

PLAIN: Paint = (style.NEUTRAL, "#858d97")
EMPTY: Paint = (style.PAPER, style.MUTED)

PAINTS: tuple[Paint, ...] = (
    ("#c4403d", "#9c2a2a"),
    (style.LIGHT_RED, "#d0714c"),
    PLAIN,
    (style.LIGHT_BLUE, "#4f93c4"),
    ("#3674b3", "#245a94"),
)
"""From far below the model to far above it. Edges are coloured too, for very thin tiles."""


@dataclass(frozen=True)
class Shading:
    """Two steps of blue above the model and two of red below it.

    Attributes:
        cuts: the p-values or sizes of residual at which the lighter and the darker step begin.
        caption: what the legend says of the steps.
    """

    by: Literal["p_values", "residuals", "none"]
    cuts: tuple[float, float] = (0.05, 0.001)
    caption: str = ""
    palette: tuple[Paint, ...] = PAINTS

    def steps(self, cells: Cells) -> Integers:
        """For each cell, flat, a number from -2 to 2."""
        if self.by == "none":
            return np.zeros(cells.observed.size, dtype=int)
        if self.by == "p_values":
            passed, way = cells.p_values[..., None] <= self.cuts, cells.observed - cells.expected
        else:
            passed, way = np.abs(cells.residuals)[..., None] > self.cuts, cells.residuals
        return (passed.sum(axis=-1) * np.where(way > 0, 1, -1) * (way != 0)).reshape(-1)

    def paints(self, cells: Cells) -> list[Paint]:
        """The colours of each cell, flat."""
        return [self.palette[step + 2] for step in self.steps(cells).tolist()]

    def legend(self, panels: Iterable[Cells], keys: Sequence[Key] = ()) -> Legend:
        """The scale, then `keys`, then the marks for the kinds of zero that occur."""
        keys = [*keys, *zero_keys(panels)]
        if self.by == "none":
            return Legend(keys=keys)
        light, dark = (f"{cut:g}" for cut in self.cuts)
        if self.by == "p_values":
            texts = [f"p ≤ {dark}", f"p ≤ {light}", f"p > {light}", f"p ≤ {light}", f"p ≤ {dark}"]
        else:
            inner = [f"−{dark} to −{light}", f"−{light} to {light}", f"{light} to {dark}"]
            texts = [f"< −{dark}", *inner, f"> {dark}"]
        return Legend(self.caption, list(zip(self.palette, texts, strict=True)), keys)


def zero_keys(panels: Iterable[Cells]) -> list[Key]:
    """Keys for sampling and structural zeros, if there are any."""
    empty = impossible = False
    for cells in panels:
        empty |= bool((cells.possible & (cells.observed == 0)).any())
        impossible |= not cells.possible.all()
    return [Key("circle", EMPTY, "none observed")] * empty + [
        Key("cross", EMPTY, "cannot occur")
    ] * impossible
