"""The plot of a scene: a page with a heading, a picture and a legend."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from multiway.plots import fonts, style
from multiway.plots.legend import Legend, add_legend
from multiway.plots.plot import Plot, checked_size
from multiway.plots.scene import Box, NoRoom, Scene, Text
from multiway.plots.svg import scene_svg

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_EDGE = 9

# On a page smaller than this share of the picture's own size, the text shrinks with the page.
_LEAST_SHARE = 0.62


@dataclass(frozen=True)
class Page:
    """What a display puts on a page of any size.

    Attributes:
        picture: adds its shapes and texts to a scene, within a box.
        room: the width and height in points that the picture would like.
        lines: what stands under the title.
    """

    picture: Callable[[Scene, Box], None]
    room: tuple[float, float]
    title: str
    lines: Sequence[str] = ()
    legend: Legend | None = None

    def scene(self, width: float, height: float, keep_shape: bool = True) -> Scene:
        """The page at this size, or at the next larger one where all of it fits."""
        while True:
            scene = Scene(width, height)
            try:
                box = Box(0, 0, width, height).inset(_EDGE, _EDGE, _EDGE, _EDGE)
                box = add_heading(scene, box, self.title, self.lines)
                self.picture(scene, add_legend(scene, box, self.legend) if self.legend else box)
            except NoRoom as lack:
                width *= 1.15 if keep_shape or lack.narrow else 1
                height *= 1.15 if keep_shape or lack.low else 1
            else:
                return scene


class ScenePlot(Plot):
    """A plot whose geometry is plain data, with hovering in its SVG.

    Args:
        title: replaces the page's own, which moves down a line; "" leaves out the heading.
        size: width and height in inches; by default as much as the picture needs.
    """

    def __init__(
        self,
        page: Page,
        *,
        title: str | None = None,
        size: tuple[float, float] | None = None,
        ax: "Axes | None" = None,
        data: Mapping[str, Any] | None = None,
    ) -> None:
        name = str(title or page.title)
        if title is not None:
            lines = [page.title, *page.lines] if title else []
            page = Page(page.picture, page.room, str(title), lines, page.legend)
        self._page = page
        self._wanted = page.room[0] + 2 * _EDGE, page.room[1] + 90
        self._fixed = None if size is None else checked_size(size)
        size = self._fixed or (self.scene.width / 72, self.scene.height / 72)
        super().__init__(self._paint_scene, ax=ax, size=size, title=name, data=data)

    @cached_property
    def scene(self) -> Scene:
        """The shapes and texts, at the plot's own size."""
        if self._fixed is None:
            return self._page.scene(*self._wanted, keep_shape=False)
        return self._squeezed(72 * self._fixed[0], 72 * self._fixed[1])

    def svg(self) -> str:
        return scene_svg(self.scene, self.size, self.title)

    def render(self, format: str, *, dpi: float | None = None) -> bytes:
        return self.svg().encode() if format == "svg" else super().render(format, dpi=dpi)

    def _scene_for(self, width: float, height: float) -> Scene:
        if np.allclose([width / 72, height / 72], self.size):
            return self.scene
        return self._squeezed(width, height)

    def _squeezed(self, width: float, height: float) -> Scene:
        zoom = max(1, *(_LEAST_SHARE * np.divide(self._wanted, (width, height))))
        return self._page.scene(zoom * width, zoom * height)

    def _paint_scene(self, ax: "Axes") -> None:
        from multiway.plots.artist import SceneArtist

        ax.set_axis_off()
        ax.add_artist(SceneArtist(self._scene_for))

    def _add_axis(self, figure: "Figure") -> "Axes":
        figure.set_layout_engine("none")
        return figure.add_axes((0, 0, 1, 1))


def add_heading(
    scene: Scene, box: Box, title: str, lines: Sequence[str], size: float = style.TITLE_SIZE
) -> Box:
    """Write a title and the lines under it at the top of `box`, and give what remains."""
    if not title:
        return box
    y, small = box.y, min(style.TEXT_SIZE, size - 1)
    for text, points, bold in [(title, size, True), *((line, small, False) for line in lines)]:
        long = fonts.width(text, points, bold) > 1.8 * box.width
        points, most = (min(points, 7.5), 6) if long else (points, 3)
        colour, step = style.INK if bold else style.MUTED, (fonts.LINE + 0.15) * points
        for part in fonts.wrapped(text, points, box.width, most, bold):
            scene.texts.append(Text(box.x, y + step / 2, part, points, 0, colour, bold))
            y += step
    return box.inset(top=y - box.y + 2 * size - 13)
