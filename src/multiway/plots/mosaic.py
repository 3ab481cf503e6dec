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
_MANY_ZEROS = 40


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
    inner = [max(min(24 * columns, 420), 14 * columns), max(min(24 * rows, 400), 10.5 * rows)]
    margins = [0.0, 0.0]
    for (name, labels), way in zip(cells.levels.items(), across, strict=True):
        lengths = np.array([fonts.width(label[:120], 8.5) for label in labels])
        if way:  # long labels wrap into about three lines
            needed = np.clip(lengths / 2.2, np.minimum(lengths, 55), 110).sum() + 6 * len(labels)
            margins[1] += 30 + min(10 * (lengths.max() // 90), 40)
        else:
            needed = 16 * np.ceil(lengths / 100).sum()
            margins[0] += 20 + min(lengths.max(), 120)
        named = fonts.width(name[:120], 8.5, True) + 15
        inner[not way] = max(inner[not way], min(max(needed, named), 600))
    width, height = np.clip(inner, 0.8 * np.array(least), (1300, 1100)) + margins
    return max(least[0], float(width)), max(least[1], float(height))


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
        radius = min(radius, 1.5) if zero.sum() > _MANY_ZEROS else radius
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
