"""Names beside points, where they cover nothing."""

from collections.abc import Iterable

import numpy as np

from multiway.arrays import Floats
from multiway.plots import fonts
from multiway.plots.scene import Box, Scene, Segments, Text

NAME_SIZE = 7.5

# Directions from a point, the most readable first, and distances in points.
_ANGLES = np.radians([0, 180, -30, -150, 30, 150, -90, 90, -60, -120, 60, 120])
_WAYS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]).round(6)
_DISTANCES = (3, 12, 22, 34, 48, 64, 82)


def add_names(
    scene: Scene, frame: Box, discs: Floats, names: Iterable[tuple[int, str, str]]
) -> None:
    """Write each name as near to its point as it goes; a line leads to one that stands apart.

    Args:
        discs: all points, as rows of x, y and radius.
        names: a point's number, its name and the colour, the most important first. A name
            without room is left out.
    """
    ways = np.tile(_WAYS, (len(_DISTANCES), 1))
    distances = np.repeat(_DISTANCES, len(_WAYS))[:, None]
    taken = np.hstack([discs[:, :2] - 0.8 * discs[:, 2:], discs[:, :2] + 0.8 * discs[:, 2:]])
    for point, name, colour in names:
        (name,) = fonts.wrapped(name, NAME_SIZE, 0.5 * frame.width, 1)
        half = np.array([fonts.width(name, NAME_SIZE) + 2, fonts.LINE * NAME_SIZE]) / 2
        centre, radius = discs[point, :2], discs[point, 2]
        anchors = centre + ways * (radius + distances)
        middles = anchors + half * np.column_stack([np.sign(ways[:, 0]), ways[:, 1]])
        start, end = middles - half, middles + half
        inside = ((start > frame[:2]) & (end < (frame.right, frame.bottom))).all(axis=1)
        covered = ((start[:, None] < taken[:, 2:]) & (end[:, None] > taken[:, :2])).all(axis=2)
        for spot in np.flatnonzero(inside & ~covered.any(axis=1))[:1]:
            x, y = middles[spot]
            scene.texts.append(Text(x, y, name, NAME_SIZE, 0.5, colour))
            taken = np.vstack([taken, [*start[spot], *end[spot]]])
            if spot >= len(_WAYS):
                leader = np.array([[*(centre + ways[spot] * radius), *anchors[spot]]])
                scene.shapes.append(Segments(leader, colour, 0.3))
