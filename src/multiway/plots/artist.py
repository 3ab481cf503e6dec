"""A scene on a matplotlib axis."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import Collection, LineCollection, PolyCollection
from matplotlib.font_manager import FontProperties
from matplotlib.transforms import Affine2D, Bbox

from multiway.plots import fonts
from multiway.plots.scene import Circles, Outline, Rectangles, Scene, Segments, Shape, Text

_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
_TURN = np.linspace(0, 2 * np.pi, 40, endpoint=False)
_CIRCLE = np.column_stack([np.cos(_TURN), np.sin(_TURN)])


class SceneArtist(Artist):
    """Lays its scene out when the figure is drawn, so that it suits the axis's final size."""

    def __init__(self, scene_for: Callable[[float, float], Scene]) -> None:
        super().__init__()
        self._scene_for = scene_for
        self.set_in_layout(False)

    def draw(self, renderer: RendererBase) -> None:
        if not self.get_visible() or self.axes is None:
            return
        area = self.axes.bbox
        pixels = float(renderer.points_to_pixels(1.0))
        scene = self._scene_for(area.width / pixels, area.height / pixels)
        zoom = area.width / scene.width
        to_canvas = Affine2D().scale(zoom, -zoom).translate(area.x0, area.y1)
        for shape in scene.shapes:
            collection = _collection(shape)
            collection.set(transform=to_canvas, linewidth=shape.line * zoom / pixels, snap=False)
            collection.set_figure(self.axes.figure)
            collection.draw(renderer)
        for text in scene.texts:
            _draw_text(renderer, text, area, zoom, zoom / pixels)
        self.stale = False


def _collection(shape: Shape) -> Collection:
    if isinstance(shape, Segments):
        dashes = (0, (4, 3)) if shape.dashed else "solid"
        lines = list(shape.ends.reshape(-1, 2, 2))
        return LineCollection(lines, colors=shape.colour, linestyles=[dashes])
    if isinstance(shape, Outline):
        fill, edge = shape.paint
        return PolyCollection([shape.points], closed=fill != "none", fc=fill, ec=edge)
    if isinstance(shape, Rectangles):
        corners = shape.boxes[:, None, :2] + shape.boxes[:, None, 2:] * _SQUARE
    elif isinstance(shape, Circles):
        corners = shape.discs[:, None, :2] + shape.discs[:, None, 2:] * _CIRCLE
    fills, edges = [fill for fill, _ in shape.paints], [edge for _, edge in shape.paints]
    return PolyCollection(corners, fc=fills, ec=edges, joinstyle="miter")  # type: ignore[arg-type]


def _draw_text(renderer: RendererBase, text: Text, area: Bbox, zoom: float, scale: float) -> None:
    """The renderer's own call is several times quicker than a `Text` artist, and knows no TeX."""
    before, drop = text.align * text.length, fonts.BASELINE * text.size
    x, y = (text.x + drop, text.y + before) if text.turned else (text.x - before, text.y + drop)
    x, y = area.x0 + zoom * x, area.y1 - zoom * y
    if renderer.flipy():
        y = renderer.get_canvas_width_height()[1] - y
    pen = renderer.new_gc()
    pen.set_foreground(text.colour)
    font = _font(fonts.families(text.text), text.size * scale, text.bold)
    renderer.draw_text(pen, x, y, text.text, font, 90 if text.turned else 0)
    pen.restore()


@lru_cache(maxsize=64)
def _font(families: tuple[str, ...], size: float, bold: bool) -> FontProperties:
    return FontProperties(list(families), "normal", size=size, weight="bold" if bold else "normal")
