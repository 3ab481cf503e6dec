"""Levels placed on a map by their scores."""

from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from multiway.arrays import Floats
from multiway.plots import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_POINTS = 2_000

_MOST_LABELS = 150
# Corners come first, clear of the axes and of the intervals that run through a point.
_SIDES = ((1, 0.7), (-1, 0.7), (1, -0.7), (-1, -0.7), (1, 0), (-1, 0), (0, 1), (0, -1))


class Cloud(NamedTuple):
    """Labelled points, a row each, with the half-widths of their intervals if they have any."""

    labels: Sequence[str]
    places: Floats
    margins: Floats | None = None


def paint_map(
    ax: "Axes", clouds: Mapping[str, Cloud], axis_labels: Sequence[str], title: str
) -> None:
    """Draw points on equal scales, so that distances can be read.

    Points of one dimension get a line for each cloud. In a crowd the outermost are labelled.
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
    names = [style.shortened(name, 24) for name in clouds]
    if flat:
        ax.set_yticks(-np.arange(len(clouds)), names)
        ax.set_ylim(0.4 - len(clouds), 0.6)
    else:
        ax.axhline(0, color=style.RULE, linewidth=0.8, zorder=0)
        ax.set_ylabel(axis_labels[1])
        ax.set_aspect("equal", adjustable="datalim")
        ax.legend(handles[:24], names[:24], loc="upper left", bbox_to_anchor=(1, 1))
    ax.set_title(fill(style.shortened(title, 120), 60))
    _label(ax, [point for point in placed if np.isfinite(point[0]).all()])


def _label(ax: "Axes", points: list[tuple[Floats, str, str]]) -> None:
    """Put each label on the side of its point where it covers least."""
    if not points:
        return
    ax.autoscale_view()
    ax.apply_aspect()
    points = sorted(points, key=lambda point: -np.hypot(*point[0]))
    spots = ax.transData.transform([point[0] for point in points]) * 72 / ax.figure.dpi
    taken = np.column_stack([spots, np.full(spots.shape, 3.0)])  # centres and half-sizes
    for spot, (place, label, colour) in zip(spots[:_MOST_LABELS], points, strict=False):
        label = style.shortened(label, 24)
        half = np.array([0.31 * len(label), 0.6]) * style.SMALL_SIZE
        offsets = np.array(_SIDES) * (half + 4)
        depth = half + taken[:, 2:] - np.abs((spot + offsets)[:, None] - taken[:, :2])
        offset = offsets[np.maximum(depth, 0).prod(axis=2).sum(axis=1).argmin()]
        taken = np.vstack([taken, [*(spot + offset), *half]])
        ax.annotate(
            label,
            (place[0], place[1]),
            tuple(offset),
            textcoords="offset points",
            ha="center",
            va="center",
            color=colour,
            size=style.SMALL_SIZE,
        )
