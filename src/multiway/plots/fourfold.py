"""The fourfold display of one 2 × 2 table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from multiway.arrays import Floats
from multiway.plots import fonts, style
from multiway.plots.legend import Key, Legend
from multiway.plots.scene import Box, Outline, Rectangles, Scene, Segments, Text
from multiway.plots.shading import PAINTS, PLAIN
from multiway.text import number

_QUARTER = np.linspace(0, np.pi / 2, 33)
_ARC = np.column_stack([np.cos(_QUARTER), np.sin(_QUARTER)])
_SIZE = 7.5
_BORDER = 13


@dataclass(frozen=True)
class Fourfold:
    """Quarter circles whose areas are the cells of a table with equal margins.

    Attributes:
        shares: that table's first cell as a share of its row: at the estimate of the odds ratio
            and at the two ends of its interval. NaN where there is no odds ratio.
    """

    levels: Mapping[str, Sequence[str]]
    counts: Floats
    shares: Floats

    def __call__(self, scene: Scene, box: Box) -> None:
        frame = box.inset(_BORDER, _BORDER, _BORDER, _BORDER)
        frame = frame.square()._replace(y=frame.y)
        centre, half = np.array(frame.centre), frame.width / 2
        rows, columns = (
            [f"{name}: {label}" for label in labels] for name, labels in self.levels.items()
        )
        by_row, by_column = (_fitted(name, labels, frame) for name, labels in self.levels.items())
        differs = not self.shares[1] <= 0.5 <= self.shares[2]
        rings = []
        for row, column in product(range(2), repeat=2):
            way, count = np.array([2 * column - 1, 2 * row - 1]), number(self.counts[row, column])
            (shown,) = fonts.wrapped(count, _SIZE, half - 5, 1)
            corner = centre + way * (half - np.array([3, 7]))
            scene.texts.append(Text(corner[0], corner[1], shown, _SIZE, column))
            shares = self.shares if row == column else 1 - self.shares
            if np.isnan(shares).any():
                continue
            radius, *bounds = 0.97 * half * np.sqrt(shares)
            paint = PLAIN if shares[0] <= 0.5 else PAINTS[4 if differs else 3]
            tip = f"{fonts.one_line(rows[row])}\n{fonts.one_line(columns[column])}\ncount {count}"
            scene.shapes.append(
                Outline(np.vstack([centre, centre + radius * way * _ARC]), paint, tip)
            )
            rings += [Outline(centre + r * way * _ARC, ("none", style.INK)) for r in bounds]
        x, y = frame.centre
        cross = np.array([[frame.x, y, frame.right, y], [x, frame.y, x, frame.bottom]])
        scene.shapes += [
            *rings,
            Segments(cross),
            Rectangles(np.array([frame]), [("none", PLAIN[1])]),
        ]
        for level, sign in enumerate((-1, 1)):
            away = sign * (half + _BORDER / 2 + 1)
            scene.texts += [
                Text(x, y + away, by_row[level], _SIZE),
                Text(x + away, y, by_column[level], _SIZE, turned=True),
            ]


def fourfold_legend(level: float) -> Legend:
    """What the colours and rings mean."""
    keys = [
        Key("square", PAINTS[4], "stronger diagonal; the interval leaves out 1"),
        Key("square", PAINTS[3], "it includes 1"),
        Key("line", ("none", style.INK), f"{100 * level:g}% confidence rings"),
    ]
    return Legend(keys=keys)


def _fitted(name: str, labels: Sequence[str], frame: Box) -> list[str]:
    """`name: label`, where the name gives way first; the heading has it in full."""
    widest = max(fonts.width(f": {label}", _SIZE) for label in labels)
    if (room := frame.width - widest) > min(fonts.width(name, _SIZE), 40):
        labels = [f"{fonts.wrapped(name, _SIZE, room, 1)[0]}: {label}" for label in labels]
    return [fonts.wrapped(label, _SIZE, frame.width, 1)[0] for label in labels]
