"""Displays on the mosaic's layout: the double-decker, the sieve and the association plot."""

from dataclasses import dataclass
from itertools import cycle

import numpy as np

from multiway.arrays import Floats
from multiway.plots import style
from multiway.plots.cells import Cells
from multiway.plots.labels import Side, add_labels
from multiway.plots.legend import Key
from multiway.plots.mosaic import add_counts, add_tiles, mark_radius
from multiway.plots.scene import Box, Paint, Scene, Segments
from multiway.plots.shading import PLAIN, Shading
from multiway.plots.tiling import Tiling
from multiway.solvers.margins import ratio
from multiway.text import number

FITTED_KEY = Key("line", ("none", style.SERIES[4]), "fitted share")

PALE: tuple[Paint, ...] = tuple(
    (fill, style.MUTED) for fill in ("#f8c5ad", "#fde9df", style.PAPER, "#e2eef7", "#b5d5eb")
)
"""Shading that leaves the lines of a sieve visible."""

_MOST_SQUARES = 2500


@dataclass(frozen=True)
class DoubleDecker:
    """A column for each combination of the first variables, divided by the last.

    Attributes:
        shading: None to colour by the level of the last variable.
        fitted: whether lines show where the model divides each column.
    """

    cells: Cells
    shading: Shading | None
    fitted: bool
    counts: bool = True

    @property
    def tiling(self) -> Tiling:
        across = (True,) * (self.cells.observed.ndim - 1) + (False,)
        return Tiling(self.cells.observed, across, joined=True)

    def __call__(self, scene: Scene, box: Box) -> None:
        cells, tiling = self.cells, self.tiling
        sides: list[Side] = ["bottom" if across else "left" for across in tiling.across]
        frame = add_labels(scene, box, tiling, cells.levels, sides=sides, tiers=True)
        boxes, decks = tiling.tiles(frame), cells.observed.shape[-1]
        by_level = zip(cycle(_ramp(decks)), cells.observed.flat)
        paints = [paint if count else PLAIN for paint, count in by_level]
        paints = self.shading.paints(cells) if self.shading else paints
        add_tiles(scene, boxes, cells, paints, mark_radius(tiling, frame))
        if self.fitted and decks > 1:
            columns = boxes[::decks]
            running = np.cumsum(cells.expected.reshape(-1, decks), axis=1)
            y = frame.y + frame.height * ratio(running[:, :-1], running[:, -1:])
            ends = np.broadcast_arrays(columns[:, :1], y, columns[:, :1] + columns[:, 2:3], y)
            lines = np.stack(ends, axis=-1)[columns[:, 2] > 0].reshape(-1, 4)
            scene.shapes.append(Segments(lines, FITTED_KEY.paint[1], 1.4))
            boxes = _clear_of(boxes.reshape(-1, decks, 4), y)
        if self.counts:
            add_counts(scene, boxes, cells, paints)


def _clear_of(columns: Floats, lines: Floats) -> Floats:
    """What the lines across each column leave of its tiles: the larger part, at each cut."""
    x, top, width, height = np.moveaxis(columns, -1, 0)
    bottom = top + height
    for y in lines.T[..., None]:
        cut, upper = (top < y) & (y < bottom), y > (top + bottom) / 2
        top, bottom = np.where(cut & ~upper, y, top), np.where(cut & upper, y, bottom)
    return np.stack([x, top, width, bottom - top], axis=-1).reshape(-1, 4)


def _ramp(count: int) -> list[Paint]:
    """From light to dark, in a hue that is not taken for a residual."""
    steps = np.linspace((226, 236, 235), (45, 98, 102), count).round().astype(np.uint8)
    return [(f"#{step.tobytes().hex()}", "#3d5f62") for step in steps]


@dataclass(frozen=True)
class Sieve:
    """Tiles by expected count, each ruled into as many squares as were observed."""

    cells: Cells
    across: tuple[bool, ...]
    shading: Shading

    @property
    def unit(self) -> float:
        """The count that one square stands for: 1, 2 or 5 times a power of ten."""
        observed = self.cells.observed
        least = observed.sum() / _MOST_SQUARES
        if (observed == observed.round()).all():
            least = max(least, 1)
        units = 10.0 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10])
        return float(units[units >= least][0])

    @property
    def keys(self) -> list[Key]:
        return [
            Key("dashes", ("none", style.RED), "fewer than expected"),
            Key("line", ("none", style.BLUE), "more"),
            Key("square", PALE[2], f"a count of {number(self.unit)}"),
        ]

    def __call__(self, scene: Scene, box: Box) -> None:
        cells, tiling = self.cells, Tiling(self.cells.expected, self.across)
        frame = add_labels(scene, box, tiling, cells.levels)
        boxes = tiling.tiles(frame)
        add_tiles(scene, boxes, cells, self.shading.paints(cells), mark_radius(tiling, frame))
        squares = cells.observed.reshape(-1) / self.unit
        same = np.isclose(cells.observed, cells.expected, rtol=1e-6).reshape(-1)
        more = (cells.observed > cells.expected).reshape(-1)
        ways = [(same, style.MUTED), (more & ~same, style.BLUE), (~more & ~same, style.RED)]
        for chosen, colour in ways:
            lines = ruling(boxes[chosen], squares[chosen])
            scene.shapes.append(Segments(lines, colour, 0.45, dashed=colour == style.RED))


def ruling(boxes: Floats, squares: Floats) -> Floats:
    """Lines that cut each box into about this number of squares."""
    ruled = (squares > 0) & (boxes[:, 2:].min(axis=1) > 0)
    boxes, squares = boxes[ruled], squares[ruled]
    short = boxes[:, 2:].min(axis=1)
    side = np.sqrt(boxes[:, 2:].prod(axis=1) / squares)
    few = np.maximum(np.round(short / side), 1)
    many = np.maximum(np.round(squares / few), 1)
    lines = []
    for way in (0, 1):
        is_short = boxes[:, 2] <= boxes[:, 3] if way == 0 else boxes[:, 3] < boxes[:, 2]
        parts = np.where(is_short, few, many).astype(int)
        owner = np.repeat(np.arange(len(boxes)), parts - 1)
        rank = np.arange(len(owner)) - np.searchsorted(owner, owner) + 1
        start, end = boxes[owner, :2], boxes[owner, :2] + boxes[owner, 2:]
        start[:, way] = end[:, way] = start[:, way] + boxes[owner, 2 + way] * rank / parts[owner]
        lines.append(np.hstack([start, end]))
    return np.vstack(lines)


@dataclass(frozen=True)
class AssociationBars:
    """A flat table of bars: height by residual, and width by the root of the expected count."""

    cells: Cells
    across: tuple[bool, ...]
    shading: Shading

    def __call__(self, scene: Scene, box: Box) -> None:
        cells = self.cells
        heights, widths = np.nan_to_num(cells.residuals), np.sqrt(cells.expected)
        along, down = (tuple(np.flatnonzero(np.equal(self.across, way))) for way in (True, False))
        # A model that fits is not blown up until its noise looks like a pattern.
        spare = 0.04 * max(np.abs(heights).max(), 8)
        above = np.maximum(heights.max(along, keepdims=True), 0) + spare
        rows = above + np.maximum(-heights.min(along, keepdims=True), 0) + spare
        columns = np.maximum(widths.max(down, keepdims=True), 0.15 * widths.max())

        tiling = Tiling(rows * columns, self.across)
        frame = add_labels(scene, box, tiling, cells.levels)
        x, y, width, height = np.moveaxis(tiling.branches(frame)[-1], -1, 0)
        base, bar_width = y + height * above / rows, width * widths / columns
        rise = height * heights / rows
        bars = [x + (width - bar_width) / 2, base - np.maximum(rise, 0), bar_width, np.abs(rise)]
        baselines = np.stack([x, base, x + width, base], axis=-1).reshape(-1, 4)
        scene.shapes.append(Segments(baselines, PLAIN[1], 0.5, dashed=True))
        boxes = np.stack(bars, axis=-1).reshape(-1, 4)
        add_tiles(scene, boxes, cells, self.shading.paints(cells), mark_radius(tiling, frame))
