"""The legend under a picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from multiway.arrays import Floats
from multiway.plots import fonts, style
from multiway.plots.scene import Box, Circles, Paint, Rectangles, Scene, Segments, Text

_SIZE = 7.5
_ROW = 12.0
_SYMBOL = 14.0


class Key(NamedTuple):
    """A symbol and what it means."""

    symbol: Literal["square", "circle", "cross", "line", "dashes"]
    paint: Paint
    text: str


@dataclass(frozen=True)
class Legend:
    """A scale of colours with a text in each step, then keys; the caption stands above both."""

    caption: str = ""
    scale: Sequence[tuple[Paint, str]] = ()
    keys: Sequence[Key] = ()


def add_legend(scene: Scene, box: Box, legend: Legend) -> Box:
    """Draw the legend at the foot of `box`, and give what remains."""
    caption = fonts.wrapped(legend.caption, _SIZE, box.width) if legend.caption else ()
    step = max((fonts.width(text, _SIZE) + 10 for _, text in legend.scale), default=0)
    box.inset(right=0.65 * step * len(legend.scale))  # the scale is not wrapped, so it must fit
    names = [fonts.wrapped(key.text, _SIZE, box.width - _SYMBOL, 1)[0] for key in legend.keys]

    places, row, x = [], 0, step * len(legend.scale) + (12 if legend.scale else 0)
    for name in names:
        length = _SYMBOL + fonts.width(name, _SIZE)
        if x and x + length > box.width:
            row, x = row + 1, 0
        places.append((x, row))
        x += length + 10
    rows = len(caption) + (row + 1 if names or legend.scale else 0)
    rest = box.inset(bottom=rows * (_ROW + 1) + 8 if rows else 0)

    y = box.bottom - rows * (_ROW + 1) + _ROW / 2
    for line in caption:
        scene.texts.append(Text(box.x, y, line, _SIZE, 0, style.MUTED))
        y += _ROW + 1
    for number, (paint, text) in enumerate(legend.scale):
        x = box.x + number * step
        scene.shapes.append(Rectangles(np.array([[x, y - _ROW / 2, step - 1.5, _ROW]]), [paint]))
        scene.texts.append(Text(x + (step - 1.5) / 2, y, text, _SIZE, colour=ink_on(paint)))
    for key, name, (x, row) in zip(legend.keys, names, places, strict=True):
        middle = y + row * (_ROW + 1)
        _add_symbol(scene, key, box.x + x + 5, middle)
        scene.texts.append(Text(box.x + x + _SYMBOL, middle, name, _SIZE, 0))
    return rest


def ink_on(paint: Paint) -> str:
    """The colour of text that can be read on a fill."""
    red, green, blue = bytes.fromhex(paint[0][1:])
    return style.PAPER if 0.3 * red + 0.59 * green + 0.11 * blue < 135 else style.INK


def crosses(centres: Floats, radius: float) -> Segments:
    """A small × on each point."""
    strokes = radius * np.array([[-1, -1, 1, 1], [-1, 1, 1, -1]])
    return Segments((np.tile(centres, 2)[:, None] + strokes).reshape(-1, 4), style.INK, 0.7)


def _add_symbol(scene: Scene, key: Key, x: float, y: float) -> None:
    if key.symbol == "square":
        scene.shapes.append(Rectangles(np.array([[x - 4.5, y - 4.5, 9, 9]]), [key.paint]))
    elif key.symbol == "circle":
        scene.shapes.append(Circles(np.array([[x + 2, y, 2.3]]), [key.paint]))
    elif key.symbol == "cross":
        scene.shapes.append(crosses(np.array([[x + 2, y]]), 2))
    else:
        ends = np.array([[x - 5, y, x + 6, y]])
        scene.shapes.append(Segments(ends, key.paint[1], 1, key.symbol == "dashes"))
