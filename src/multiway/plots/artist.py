"""Scenes and measured text on a matplotlib axis."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D, Bbox

from multiway.arrays import Floats
from multiway.plots import fonts, style
from multiway.plots.scene import DASHES, Circles, Outline, Paint, Scene, Segments, Shape, Text

_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
_CIRCLE = Path.unit_circle()
_GAP = 7  # between an axis and the labels of its rows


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


class RowLabels(Artist):
    """A label beside each row of an axis. Ticks would do the same at ten times the cost."""

    def __init__(self, ax: Axes, rows: Floats, labels: Sequence[str], right: bool = False) -> None:
        super().__init__()
        room = 0.55 * ax.figure.bbox.width * 72 / ax.figure.dpi
        self.labels = [fonts.wrapped(text, style.SMALL_SIZE, room, 1)[0] for text in labels]
        self._ax, self._rows, self._right = ax, rows, right
        ax.set_yticks([])
        ax.add_artist(self).set_clip_on(False)

    def texts(self) -> list[Text]:
        """In points from the axis's top left corner. If the rows are too close, they shrink."""
        area, points = self._ax.bbox, 72 / self._ax.figure.dpi
        places = np.column_stack([np.zeros(len(self._rows)), self._rows])
        drops = (area.y1 - self._ax.transData.transform(places)[:, 1]) * points
        size = min(style.SMALL_SIZE, np.abs(np.diff(drops)).min(initial=np.inf) / fonts.LINE)
        x, align = (area.width * points + _GAP, 0) if self._right else (-_GAP, 1)
        return [Text(x, y, text, size, align) for y, text in zip(drops, self.labels, strict=True)]

    def get_window_extent(self, renderer: RendererBase | None = None) -> Bbox:
        widest = max((fonts.width(label, style.SMALL_SIZE) for label in self.labels), default=0)
        area, reach = self._ax.bbox, (widest + _GAP) * self._ax.figure.dpi / 72
        left = area.x1 if self._right else area.x0 - reach
        return Bbox.from_bounds(left, area.y0, reach, area.height)

    def draw(self, renderer: RendererBase) -> None:
        pixels = np.asarray(renderer.points_to_pixels(1.0)).item()
        for text in self.texts() if self.get_visible() else ():
            _draw_text(renderer, text, self._ax.bbox, pixels, 1)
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
    """The text at size 1. Numbers are pieced together from their signs, which need no kerning."""
    if len(text) > 1 and text.strip() and not text.strip("0123456789,.-+ (to)"):
        starts = np.cumsum([0, *(fonts.width(sign, 1, bold) for sign in text)])
        signs = [(_outline(s, bold), x) for s, x in zip(text, starts, strict=False) if s != " "]
        corners = np.vstack([np.add(path.vertices, (x, 0)) for path, x in signs])
        return Path(corners, np.concatenate([np.asarray(path.codes) for path, _ in signs]))
    points, codes = text_to_path.get_text_path(_font(fonts.families(text), 1, bold), text)
    return Path(np.reshape(points, (-1, 2)) / text_to_path.FONT_SCALE, codes)


@lru_cache(maxsize=64)
def _font(families: tuple[str, ...], size: float, bold: bool) -> FontProperties:
    return FontProperties(
        family=list(families), style="normal", size=size, weight="bold" if bold else "normal"
    )
