"""A scene on a matplotlib axis."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D, Bbox

from multiway.plots import fonts
from multiway.plots.scene import DASHES, Circles, Outline, Paint, Scene, Segments, Shape, Text

_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
_CIRCLE = Path.unit_circle()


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
        pixels = np.asarray(renderer.points_to_pixels(1.0)).item()
        scene = self._scene_for(area.width / pixels, area.height / pixels)
        zoom = area.width / scene.width
        to_canvas = Affine2D().scale(zoom, -zoom).translate(area.x0, area.y1)
        for shape in scene.shapes:
            pen = renderer.new_gc()
            pen.set_snap(False)
            pen.set_joinstyle("miter")
            if isinstance(shape, Segments) and shape.dashed:
                pen.set_dashes(0, [length * zoom / pixels for length in DASHES])
            for path, (fill, edge) in _paths(shape):
                pen.set_linewidth(0 if edge == "none" else shape.line * zoom / pixels)
                pen.set_foreground(fill if edge == "none" else edge)
                renderer.draw_path(pen, path, to_canvas, None if fill == "none" else to_rgba(fill))
            pen.restore()
        for text in scene.texts:
            _draw_text(renderer, text, area, zoom, zoom / pixels)
        self.stale = False


def _paths(shape: Shape) -> Iterator[tuple[Path, Paint]]:
    if isinstance(shape, Segments):
        codes = [Path.MOVETO, Path.LINETO] * len(shape.ends)
        if codes:
            yield Path(shape.ends.reshape(-1, 2), codes), ("none", shape.colour)
    elif isinstance(shape, Outline):
        closed = shape.paint[0] != "none"
        yield Path(np.vstack([shape.points, shape.points[:closed]]), closed=closed), shape.paint
    elif isinstance(shape, Circles):
        for (x, y, radius), paint in zip(shape.discs, shape.paints, strict=True):
            if paint != ("none", "none"):
                yield Path(_CIRCLE.vertices * radius + (x, y), _CIRCLE.codes), paint
    else:
        corners = shape.boxes[:, None, :2] + shape.boxes[:, None, 2:] * _SQUARE
        for paint in dict.fromkeys(shape.paints):
            alike = [other == paint for other in shape.paints]
            yield Path.make_compound_path_from_polys(corners[alike]), paint


def _draw_text(renderer: RendererBase, text: Text, area: Bbox, zoom: float, scale: float) -> None:
    """Pixels get outlines, which is ten times quicker. Other formats get real text."""
    before, drop = text.align * text.length, fonts.BASELINE * text.size
    x, y = (text.x + drop, text.y + before) if text.turned else (text.x - before, text.y + drop)
    x, y, angle = area.x0 + zoom * x, area.y1 - zoom * y, 90 * text.turned
    pen = renderer.new_gc()
    if isinstance(renderer, RendererAgg):
        pen.set_linewidth(0)
        pen.set_snap(False)
        placed = Affine2D().scale(zoom * text.size).rotate_deg(angle).translate(x, y)
        renderer.draw_path(pen, _outline(text.text, text.bold), placed, to_rgba(text.colour))
    else:
        pen.set_foreground(text.colour)
        y = renderer.get_canvas_width_height()[1] - y if renderer.flipy() else y
        font = _font(fonts.families(text.text), text.size * scale, text.bold)
        renderer.draw_text(pen, x, y, text.text, font, angle)
    pen.restore()


@lru_cache(maxsize=4096)
def _outline(text: str, bold: bool) -> Path:
    """The text at size 1. A count is pieced together from its digits, which need no kerning."""
    if len(text) > 1 and not text.strip("0123456789,."):
        digits = [_outline(digit, bold) for digit in text]
        starts = [fonts.width(text[:place], 1, bold) for place in range(len(text))]
        corners = [np.add(path.vertices, (x, 0)) for path, x in zip(digits, starts, strict=True)]
        return Path(np.vstack(corners), np.concatenate([np.asarray(d.codes) for d in digits]))
    points, codes = text_to_path.get_text_path(_font(fonts.families(text), 1, bold), text)
    return Path(np.reshape(points, (-1, 2)) / text_to_path.FONT_SCALE, codes)


@lru_cache(maxsize=64)
def _font(families: tuple[str, ...], size: float, bold: bool) -> FontProperties:
    return FontProperties(
        family=list(families), style="normal", size=size, weight="bold" if bold else "normal"
    )
