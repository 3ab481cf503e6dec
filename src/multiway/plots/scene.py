"""A picture as plain shapes and measured texts. Lengths are in points, and y runs down."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from multiway.arrays import Floats
from multiway.plots import fonts, style

DASHES = (2, 1.5)
"""The lengths of a dash and of the gap after it."""


class NoRoom(Exception):
    """The picture does not fit the page; a larger page would do."""

    def __init__(self, narrow: bool, low: bool) -> None:
        self.narrow, self.low = narrow, low


class Box(NamedTuple):
    """A rectangle."""

    x: float
    y: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.x + self.width

    @property
    def bottom(self) -> float:
        return self.y + self.height

    @property
    def centre(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2

    def inset(self, left: float = 0, top: float = 0, right: float = 0, bottom: float = 0) -> "Box":
        """What remains inside some margins, if that is enough to draw in."""
        width, height = self.width - left - right, self.height - top - bottom
        narrow, low = width < max(30, 0.35 * self.width), height < max(30, 0.35 * self.height)
        if narrow or low:
            raise NoRoom(narrow, low)
        return Box(self.x + left, self.y + top, width, height)

    def square(self) -> "Box":
        """The largest square in the middle."""
        side, (x, y) = min(self.width, self.height), self.centre
        return Box(x - side / 2, y - side / 2, side, side)

    def grid(self, rows: int, columns: int, gap: float) -> list["Box"]:
        """Equal parts, row by row."""
        across, down = (self.width + gap) / columns, (self.height + gap) / rows
        return [
            Box(self.x + column * across, self.y + row * down, across - gap, down - gap).inset()
            for row in range(rows)
            for column in range(columns)
        ]


class Text(NamedTuple):
    """One line, whose middle height passes through (x, y).

    Attributes:
        align: the share of the line that comes before that point: 0, 0.5 or 1.
        turned: whether it reads upwards.
    """

    x: float
    y: float
    text: str
    size: float = style.SMALL_SIZE
    align: float = 0.5
    colour: str = style.INK
    bold: bool = False
    turned: bool = False

    @property
    def length(self) -> float:
        return fonts.width(self.text, self.size, self.bold)

    @property
    def box(self) -> Box:
        """The room that the line takes."""
        length, height = self.length, fonts.LINE * self.size
        if self.turned:
            return Box(self.x - height / 2, self.y - (1 - self.align) * length, height, length)
        return Box(self.x - self.align * length, self.y - height / 2, length, height)


Paint = tuple[str, str]
"""The colours of a shape's inside and edge; either may be "none"."""


@dataclass(frozen=True)
class Rectangles:
    """Rows of x, y, width and height; `tips` show on hovering."""

    boxes: Floats
    paints: Sequence[Paint]
    tips: Sequence[str] = ()
    line: float = 0.5


@dataclass(frozen=True)
class Circles:
    """Rows of x, y and radius."""

    discs: Floats
    paints: Sequence[Paint]
    tips: Sequence[str] = ()
    line: float = 0.6


@dataclass(frozen=True)
class Segments:
    """Rows of x and y at one end, then at the other."""

    ends: Floats
    colour: str = style.RULE
    line: float = 0.6
    dashed: bool = False


@dataclass(frozen=True)
class Outline:
    """Rows of x and y to join. It is closed if it has an inside."""

    points: Floats
    paint: Paint
    tip: str = ""
    line: float = 0.6


Shape = Rectangles | Circles | Segments | Outline


@dataclass
class Scene:
    """Shapes in the order that they are painted, and texts on top."""

    width: float
    height: float
    shapes: list[Shape] = field(default_factory=list)
    texts: list[Text] = field(default_factory=list)
