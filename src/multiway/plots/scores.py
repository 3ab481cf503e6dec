"""Levels placed on a map by their scores."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from multiway.arrays import Floats
from multiway.plots import style
from multiway.plots.lettering import as_title, in_lines, name_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_POINTS = 2_000

_MOST_LABELS = 150


class Cloud(NamedTuple):
    """Labelled points, a row each, with the half-widths of their intervals if they have any."""

    labels: Sequence[str]
    places: Floats
    margins: Floats | None = None


def paint_map(
    ax: "Axes", clouds: Mapping[str, Cloud], axis_labels: Sequence[str], title: str
) -> None:
    """Draw points on equal scales, so that distances can be read.

    Points of one dimension get a line for each cloud. In a crowd the outermost choose first.
    """
    flat = len(axis_labels) == 1
    placed, handles = [], []
    for row, cloud in enumerate(clouds.values()):
        places = np.insert(cloud.places, 1, -row, axis=1) if flat else cloud.places
        colour, marker = style.SERIES[row % 8], style.MARKERS[(row + row // 8) % 8]
        if cloud.margins is not None:
            (x, y), (across, up) = places.T, cloud.margins.T
            ax.errorbar(x, y, up, across, fmt="none", color=colour, linewidth=0.7, alpha=0.5)
        handles += ax.plot(*places.T, marker, color=colour)
        placed += [(xy, text, colour) for xy, text in zip(places, cloud.labels, strict=True)]
    ax.axvline(0, color=style.RULE, linewidth=0.8, zorder=0)
    ax.margins(0.16)
    ax.set_xlabel(axis_labels[0])
    names = [in_lines(name, 1.4, style.SMALL_SIZE) for name in clouds]
    if flat:
        ax.set_yticks(-np.arange(len(clouds)), names)
        ax.set_ylim(0.4 - len(clouds), 0.6)
    else:
        ax.axhline(0, color=style.RULE, linewidth=0.8, zorder=0)
        ax.set_ylabel(axis_labels[1])
        ax.set_aspect("equal", adjustable="datalim")
        ax.legend(handles[:24], names[:24], loc="upper left", bbox_to_anchor=(1, 1))
    ax.set_title(as_title(title, 5.2))
    placed = [point for point in placed if np.isfinite(point[0]).all()]
    placed.sort(key=lambda point: -np.hypot(*point[0]))
    labels = [(i, text, colour) for i, (_, text, colour) in enumerate(placed[:_MOST_LABELS])]
    name_points(ax, np.reshape([place for place, *_ in placed], (-1, 2)), labels)
