"""Several pictures on one page."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from multiway.arrays import Floats
from multiway.plots import fonts, style
from multiway.plots.labels import Band, Side, edge_spans
from multiway.plots.mosaic import Mosaic
from multiway.plots.scene import Box, Rectangles, Scene, Text
from multiway.plots.scene_plot import add_heading
from multiway.plots.tiling import Tiling

MAX_PANELS = 64
MAX_MATRIX_VARIABLES = 12

_GAP = 16
_HEADING_SIZE = 8.5


@dataclass(frozen=True)
class Panel:
    """One picture under its own heading."""

    picture: Callable[[Scene, Box], None]
    title: str
    line: str


@dataclass(frozen=True)
class Panels:
    """Panels of one size, in rows."""

    panels: Sequence[Panel]

    @property
    def shape(self) -> tuple[int, int]:
        count = len(self.panels)
        columns = count if count <= 3 else math.ceil(math.sqrt(count))
        return math.ceil(count / columns), columns

    def room(self, width: float, height: float) -> tuple[float, float]:
        """The room for all panels, if each picture takes this much."""
        rows, columns = self.shape
        return max(columns * (width + _GAP) - _GAP, 330), rows * (height + 28 + _GAP) - _GAP

    def __call__(self, scene: Scene, box: Box) -> None:
        places = box.grid(*self.shape, _GAP)
        rests = [
            add_heading(scene, place, panel.title, [panel.line], _HEADING_SIZE)
            for panel, place in zip(self.panels, places, strict=False)
        ]
        least = min(rest.height for rest in rests)
        for panel, rest in zip(self.panels, rests, strict=True):
            panel.picture(scene, rest.inset(top=rest.height - least))


@dataclass(frozen=True)
class Matrix:
    """A mosaic for each pair of variables, with the names on the diagonal.

    Attributes:
        totals: each variable's one-way counts, by which its levels are labelled at the edge.
        mosaics: by row and column; each splits by its row's variable, then by its column's.
    """

    levels: Mapping[str, Sequence[str]]
    totals: Sequence[Floats]
    mosaics: Mapping[tuple[int, int], Mosaic]

    def __call__(self, scene: Scene, box: Box) -> None:
        count = len(self.levels)
        inner = box
        for _ in range(2):
            diagonal = inner.grid(count, count, _GAP - 3)[:: count + 1]
            bands = {side: self._bands(side, diagonal) for side in ("left", "top")}
            left, top = (max(band.depth for band in side) for side in bands.values())
            inner = box.inset(left=left, top=top)
        places = inner.grid(count, count, _GAP - 3)
        for (row, column), mosaic in self.mosaics.items():
            mosaic.fill(scene, places[row * count + column])
        for axis, name in enumerate(self.levels):
            _add_name(scene, places[axis * (count + 1)], name)
            for band, frame in (
                (bands["left"][axis], places[axis * count]),
                (bands["top"][axis], places[axis]),
            ):
                band.draw(scene, frame, self._spans(axis, band.side, frame))

    def _bands(self, side: Side, frames: Sequence[Box]) -> list[Band]:
        return [
            Band.plan("", labels, side, self._spans(axis, side, frame), frame, 7.5)
            for axis, (labels, frame) in enumerate(zip(self.levels.values(), frames, strict=True))
        ]

    def _spans(self, axis: int, side: Side, frame: Box) -> Floats:
        return edge_spans(Tiling(self.totals[axis], (side == "top",), 0.7), frame, [side])[0]


def _add_name(scene: Scene, place: Box, name: str) -> None:
    scene.shapes.append(Rectangles(np.array([place]), [("none", style.NEUTRAL)], line=0.8))
    size = style.TEXT_SIZE
    most = min(4, int(place.height / (fonts.LINE * size)))
    lines = fonts.wrapped(name, size, place.width - 4, most, True)
    x, y = place.centre
    for number, line in enumerate(lines):
        drop = (number - (len(lines) - 1) / 2) * fonts.LINE * size
        scene.texts.append(Text(x, y + drop, line, size, bold=True))
