"""Cells as points: the influence plot and the half-normal plot."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from multiway.arrays import Floats, Integers
from multiway.plots import fonts, style
from multiway.plots.naming import add_names
from multiway.plots.scene import Box, Circles, Outline, Paint, Scene, Segments, Text

BAND: Paint = ("#e6ebf1", "none")


@dataclass(frozen=True)
class Scatter:
    """Points on two axes, some of them named.

    Attributes:
        points: rows of x and y, and a radius in points.
        named: the points to name, the most important first; a name without room is left out.
        guides: dashed lines, each as rows of x and y.
        band: the outline of a shaded region.
    """

    axes: tuple[str, str]
    points: Floats
    paints: Sequence[Paint]
    tips: Sequence[str]
    names: Sequence[str]
    named: Integers
    guides: Sequence[Floats] = ()
    band: Floats | None = None

    def __call__(self, scene: Scene, box: Box) -> None:
        band = [] if self.band is None else [self.band]
        everything = np.vstack([[0, 0], self.points[:, :2], *self.guides, *band])
        low, high = everything.min(axis=0), everything.max(axis=0)
        high = np.where(high > low, high, low + 1)
        ticks = [_ticks(*ends) for ends in zip(low, high, strict=True)]
        widest = max(fonts.width(text, style.SMALL_SIZE) for text in ticks[1].values())
        frame = box.inset(left=widest + 22, bottom=31, right=6)
        pad = self.points[:, 2].max(initial=0) + 4
        inner = frame.inset(pad, pad, pad, pad)

        def placed(values: Floats) -> Floats:
            shares = (values - low) / (high - low)
            return shares * (inner.width, -inner.height) + (inner.x, inner.bottom)

        scene.shapes += [Outline(placed(outline), BAND) for outline in band]
        for guide in map(placed, self.guides):
            scene.shapes.append(
                Segments(np.hstack([guide[:-1], guide[1:]]), style.MUTED, 0.6, True)
            )
        across = {placed(np.array([x, 0]))[0]: text for x, text in ticks[0].items()}
        up = {placed(np.array([0, y]))[1]: text for y, text in ticks[1].items()}
        _add_axes(scene, box, frame, self.axes, across, up)

        discs = np.column_stack([placed(self.points[:, :2]), self.points[:, 2]])
        order = np.argsort(-discs[:, 2], kind="stable")
        paints, tips = [self.paints[i] for i in order], [self.tips[i] for i in order]
        scene.shapes.append(Circles(discs[order], paints, tips))
        add_names(scene, frame, discs, ((i, self.names[i], style.INK) for i in self.named))


def _ticks(low: float, high: float) -> dict[float, str]:
    from matplotlib.ticker import MaxNLocator

    values = np.asarray(MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high))
    return {v: f"{v:z,.10g}".replace("-", "−") for v in values[(values >= low) & (values <= high)]}


def _add_axes(
    scene: Scene,
    box: Box,
    frame: Box,
    names: tuple[str, str],
    across: dict[float, str],
    up: dict[float, str],
) -> None:
    x, y = frame.x, frame.bottom
    lines = [[x, frame.y, x, y], [x, y, frame.right, y]]
    lines += [[tick, y, tick, y + 3] for tick in across] + [[x - 3, tick, x, tick] for tick in up]
    scene.shapes.append(Segments(np.array(lines), style.MUTED))
    scene.texts += [Text(tick, y + 10, text) for tick, text in across.items()]
    scene.texts += [Text(x - 5, tick, text, align=1) for tick, text in up.items()]
    size = style.TEXT_SIZE
    below, beside = map(fonts.clipped, names, (size, size), (frame.width, frame.height))
    scene.texts += [
        Text(frame.centre[0], box.bottom - 6, below, size),
        Text(box.x + 6, frame.centre[1], beside, size, turned=True),
    ]
