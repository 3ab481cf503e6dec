"""A scene as SVG text. Everything that comes from users is escaped here."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from itertools import zip_longest

from multiway.plots import fonts, style
from multiway.plots.scene import DASHES, Circles, Paint, Rectangles, Scene, Segments, Shape, Text

_ANCHORS = {0: "start", 0.5: "middle", 1: "end"}

# A browser without the measured font takes a narrower one, so that nothing collides.
_FONTS = f"{style.FONT}, Helvetica, Arial, sans-serif"


def scene_svg(scene: Scene, size: tuple[float, float], title: str) -> str:
    """One `<svg>` element of `size` inches. Hovering needs no script."""
    page = f'width="{scene.width:.2f}" height="{scene.height:.2f}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{72 * size[0]:.0f}pt" '
        f'height="{72 * size[1]:.0f}pt" viewBox="0 0 {scene.width:.2f} {scene.height:.2f}" '
        f'role="img" aria-label="{escape(fonts.one_line(title))}" font-family="{_FONTS}" '
        'text-rendering="geometricPrecision" style="max-width:100%;height:auto">',
        f'<rect {page} fill="{style.PAPER}"/>',
    ]
    for shape in scene.shapes:
        parts += [f'<g stroke-width="{shape.line:g}">', *_elements(shape), "</g>"]
    parts += ['<g pointer-events="none">', *map(_text, scene.texts), "</g></svg>\n"]
    return "".join(parts)


def _elements(shape: Shape) -> Iterable[str]:
    if isinstance(shape, Rectangles):
        form = 'x="{:.2f}" y="{:.2f}" width="{:.2f}" height="{:.2f}"'
        places = (form.format(*box) for box in shape.boxes.tolist())
        return _painted("rect", places, shape.paints, shape.tips)
    if isinstance(shape, Circles):
        places = ('cx="{:.2f}" cy="{:.2f}" r="{:.2f}"'.format(*d) for d in shape.discs.tolist())
        return _painted("circle", places, shape.paints, shape.tips)
    if isinstance(shape, Segments):
        path = "".join("M{:.2f} {:.2f}L{:.2f} {:.2f}".format(*e) for e in shape.ends.tolist())
        dashes = ' stroke-dasharray="{} {}"'.format(*DASHES) if shape.dashed else ""
        return [f'<path d="{path}" stroke="{shape.colour}" pointer-events="none"{dashes}/>']
    points = " ".join(f"{x:.2f},{y:.2f}" for x, y in shape.points.tolist())
    tag = "polyline" if shape.paint[0] == "none" else "polygon"
    return _painted(tag, [f'points="{points}"'], [shape.paint], [shape.tip])


def _painted(
    tag: str, places: Iterable[str], paints: Sequence[Paint], tips: Sequence[str]
) -> Iterator[str]:
    for (place, (fill, edge)), tip in zip_longest(zip(places, paints, strict=True), tips):
        start = f'<{tag} {place} fill="{fill}" stroke="{edge}"'
        if tip:
            yield f'{start} pointer-events="all"><title>{escape(tip)}</title></{tag}>'
        else:
            yield f'{start} pointer-events="none"/>'


def _text(text: Text) -> str:
    drop = fonts.BASELINE * text.size
    if text.turned:
        place = f'transform="translate({text.x + drop:.2f} {text.y:.2f}) rotate(-90)"'
    else:
        place = f'x="{text.x:.2f}" y="{text.y + drop:.2f}"'
    weight = ' font-weight="bold"' if text.bold else ""
    return (
        f'<text {place} font-size="{text.size:g}" text-anchor="{_ANCHORS[text.align]}" '
        f'fill="{text.colour}"{weight}>{escape(text.text)}</text>'
    )
