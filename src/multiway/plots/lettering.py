"""Users' text on an ordinary matplotlib axis, measured so that it fits."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from multiway.arrays import Floats
from multiway.plots import fonts, style
from multiway.plots.naming import add_names
from multiway.plots.scene import Box, Scene

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_WIDEST_LABEL = 5.0  # inches


def label_rows(ax: "Axes", rows: Floats, labels: Sequence[str], right: bool = False) -> None:
    """A label beside each of these heights, in place of ticks."""
    from multiway.plots.artist import RowLabels

    RowLabels(ax, rows, labels, right)


def label_room(labels: Iterable[str]) -> float:
    """The inches that a figure allows for the labels of its rows."""
    widest = max((fonts.width(label[:200], style.SMALL_SIZE) for label in labels), default=0)
    return min(widest / 72, _WIDEST_LABEL)


def name_points(ax: "Axes", places: Floats, names: Sequence[tuple[int, str, str]]) -> None:
    """Name points as `add_names` does, once the axis has its final size."""
    from multiway.plots.artist import SceneArtist

    def scene_for(width: float, height: float) -> Scene:
        scene, shares = Scene(width, height), ax.transLimits.transform(places)
        discs = np.column_stack([shares * (width, -height) + (0, height), np.full(len(shares), 3)])
        add_names(scene, Box(0, 0, width, height), discs, names)
        return scene

    ax.add_artist(SceneArtist(scene_for)).set_zorder(4)


def in_lines(
    text: str, inches: float, size: float = style.TEXT_SIZE, most: int = 3, bold: bool = False
) -> str:
    """The text in at most `most` lines of this length."""
    return "\n".join(fonts.wrapped(text, size, 72 * inches, most, bold))


def unquoted(model: object) -> str:
    """A model or a term, without the backquotes that only a parser needs."""
    return re.sub("`(`?)", r"\1", str(model))


def as_title(text: str, inches: float, most: int = 4) -> str:
    """A title in lines of this length."""
    return in_lines(text, inches, style.TITLE_SIZE, most, True)
