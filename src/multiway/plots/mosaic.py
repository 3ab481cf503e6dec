"""The mosaic, and the parts of it that its relatives share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from multiway.arrays import Floats
from multiway.plots import fonts, style
from multiway.plots.cells import Cells
from multiway.plots.labels import add_labels
from multiway.plots.legend import crosses, ink_on
from multiway.plots.scene import Box, Circles, Paint, Rectangles, Scene, Segments, Text
from multiway.plots.shading import EMPTY, PLAIN, Shading
from multiway.plots.tiling import Tiling
from multiway.text import number

_COUNT_SIZE = 7.5


@dataclass(frozen=True)
class Mosaic:
    """Shaded tiles with their labels.

    Attributes:
        counts: whether tiles that have room show their count.
    """

    cells: Cells
    tiling: Tiling
    shading: Shading
    counts: bool = True
    label_size: float = 8.5

    def __call__(self, scene: Scene, box: Box) -> None:
        frame = add_labels(scene, box, self.tiling, self.cells.levels, size=self.label_size)
        self.fill(scene, frame)

    def fill(self, scene: Scene, frame: Box) -> None:
        """Add the tiles alone."""
        boxes, paints = self.tiling.tiles(frame), self.shading.paints(self.cells)
        add_tiles(scene, boxes, self.cells, paints, mark_radius(self.tiling, frame))
        if self.counts:
            add_counts(scene, boxes, self.cells, paints)


def room_for(
    cells: Cells, across: Sequence[bool], least: tuple[float, float] = (460, 335)
) -> tuple[float, float]:
    """The width and height at which a table's tiles and labels can be read."""
    columns = math.prod(compress(cells.observed.shape, across))
    rows = cells.observed.size // columns
    width, height = max(0.8 * least[0], 14 * columns), max(0.8 * least[1], 10.5 * rows)
    width, height = min(width, 1300), min(height, 1100)
    for labels, way in zip(cells.levels.values(), across, strict=True):
        longest = max(fonts.width(label[:60], 8.5) for label in labels)
        if way:
            height += 30 + (min(longest / 5, 40) if longest > 60 else 0)
        else:
            width += 20 + min(longest, 110)
    return max(least[0], width), max(least[1], height)


def mark_radius(tiling: Tiling, frame: Box) -> float:
    """The size of a mark for a zero that stays within the gaps."""
    gaps, _ = tiling.gaps(frame)
    return float(np.clip(0.72 * gaps.min(initial=9, where=gaps > 0), 0.9, 2.2))


def add_tiles(
    scene: Scene, boxes: Floats, cells: Cells, paints: Sequence[Paint], radius: float
) -> None:
    """Add the rectangles, with a circle for a sampling zero and a × for a structural one."""
    possible = cells.possible.reshape(-1)
    solid = boxes[:, 2:].min(axis=1) > 0
    centres = boxes[:, :2] + boxes[:, 2:] / 2
    if (traced := ~solid & possible).any():
        corners = boxes[traced, :2]
        ends = np.hstack([corners, corners + boxes[traced, 2:]])
        scene.shapes.append(Segments(ends, style.RULE, 0.35))
    tips = list(compress(cells.tips, solid))
    line = 0.5 if radius > 1.5 else 0.35
    scene.shapes.append(Rectangles(boxes[solid], list(compress(paints, solid)), tips, line))
    if (zero := cells.observed.reshape(-1) == 0).any():
        discs = np.column_stack([centres[zero], np.full(zero.sum(), radius)])
        fills = [
            ("none", "none") if not can else EMPTY if paint == PLAIN else paint
            for paint, can in zip(compress(paints, zero), possible[zero], strict=True)
        ]
        scene.shapes.append(Circles(discs, fills, list(compress(cells.tips, zero)), line + 0.1))
    if not possible.all():
        scene.shapes.append(crosses(centres[~possible], 0.9 * radius))


def add_counts(scene: Scene, boxes: Floats, cells: Cells, paints: Sequence[Paint]) -> None:
    """Write the observed count in each tile that has room for it."""
    observed = cells.observed.reshape(-1)
    tall = (boxes[:, 3] >= fonts.LINE * _COUNT_SIZE + 0.5) & (observed > 0)
    for cell in np.flatnonzero(tall).tolist():
        box, count = Box(*boxes[cell].tolist()), number(float(observed[cell]), 3)
        if fonts.width(count, _COUNT_SIZE) + 3 <= box.width:
            scene.texts.append(Text(*box.centre, count, _COUNT_SIZE, colour=ink_on(paints[cell])))
