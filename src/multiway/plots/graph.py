"""A graph as plain data, and its painter. Lengths are in inches, line widths in points."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from multiway.arrays import Floats
from multiway.plots import fonts, style
from multiway.plots.graph_layout import node_positions
from multiway.plots.lettering import as_title, in_lines
from multiway.plots.plot import Plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_LABELLED_NODES = 600
"""With more nodes than this, each is a dot."""

_MARGIN = 0.12
_LARGEST_SIDE = 55.0  # what a PNG can hold at the default resolution
_CAPTION_LINE = 0.16
_ARROW_HEAD = 0.11


class Link(NamedTuple):
    """An edge between two nodes by number; `strength` runs from 0 to 1."""

    tail: int
    head: int
    arrow: bool = False
    strength: float | None = None
    dashed: bool = False


@dataclass(frozen=True, eq=False)
class Drawing:
    """Nodes with their centres and box sizes, links, and captions at their own places."""

    names: Sequence[str]
    labels: Sequence[str]
    centres: Floats
    sizes: Floats
    font_size: float
    links: Sequence[Link]
    captions: Sequence[tuple[float, float, str]] = ()

    @classmethod
    def of(cls, names: Sequence[str], links: Sequence[Link]) -> "Drawing":
        """Lay out a graph."""
        few = len(names) <= 40
        font_size = style.TEXT_SIZE if few else 7.0
        room, most = (100, 3) if few else (55, 2)
        lines = [fonts.wrapped(name, font_size, room, most, longest=1.6 * room) for name in names]
        labels = ["\n".join(own) for own in lines]
        widths = [max(fonts.width(line, 1) for line in own) + 1.2 for own in lines]
        heights = [fonts.LINE * len(own) + (0.9 if few else 0.4) for own in lines]
        sizes = np.column_stack([widths, heights]) * font_size / 72
        if len(names) > MOST_LABELLED_NODES:
            labels, sizes = [], np.full(sizes.shape, 0.05)
        arrows = any(link.arrow for link in links)
        centres = node_positions(sizes, [link[:2] for link in links], arrows)
        return cls(names, labels, centres, sizes, font_size, links)

    @property
    def extent(self) -> Floats:
        """The width and the height."""
        ends = [np.add((x, y), _caption_size(caption)) for x, y, caption in self.captions]
        return np.vstack([self.centres + self.sizes / 2, *ends]).max(axis=0)

    def repeated(self, panels: Sequence[tuple[str, Sequence[Link]]]) -> "Drawing":
        """The same nodes side by side, each time with a caption and links of its own."""
        widest = max(fonts.width(caption, style.TEXT_SIZE) for caption, _ in panels) / 72
        width = max(self.extent[0], 1.6, min(widest / 2.5, 4))
        texts = [in_lines(caption, width, most=6) for caption, _ in panels]
        step = np.array(
            [width + 0.5, self.extent[1] + max(_caption_size(t)[1] for t in texts) + 0.4]
        )
        columns = min(len(panels), max(int(9 // step[0]), int(np.sqrt(len(panels))), 1))
        places = np.arange(len(panels))
        corners = (
            np.column_stack([places % columns, places[-1] // columns - places // columns]) * step
        )
        count = len(self.names)
        links = [
            link._replace(tail=link.tail + i * count, head=link.head + i * count)
            for i, (_, own) in enumerate(panels)
            for link in own
        ]
        captions = [
            (x, y + self.extent[1] + 0.1, text)
            for (x, y), text in zip(corners.tolist(), texts, strict=True)
        ]
        centres = (corners[:, None] + self.centres).reshape(-1, 2)
        names, labels = [*self.names] * len(panels), [*self.labels] * len(panels)
        sizes = np.tile(self.sizes, (len(panels), 1))
        return Drawing(names, labels, centres, sizes, self.font_size, links, captions)

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON; y runs upwards."""
        boxes = zip(self.names, np.hstack([self.centres, self.sizes]).tolist(), strict=True)
        keys = "x", "y", "width", "height"
        return {
            "nodes": [{"name": name, **dict(zip(keys, box, strict=True))} for name, box in boxes],
            "edges": [
                link._asdict() | {"tail": self.names[link.tail], "head": self.names[link.head]}
                for link in self.links
            ],
            "size": self.extent.tolist(),
        }


def _caption_size(caption: str) -> Floats:
    lines = caption.split("\n")
    width = max(fonts.width(line, style.TEXT_SIZE) for line in lines) / 72
    return np.array([width, _CAPTION_LINE * len(lines)])


def drawing_plot(
    drawing: Drawing,
    title: str,
    key: Sequence[tuple[str, Link]] = (),
    data: dict[str, Any] | None = None,
    ax: "Axes | None" = None,
) -> Plot:
    """The drawing at its natural size; `key` names sample links for the legend."""
    width, height = drawing.extent + 2 * _MARGIN
    size = max(width + 0.2, 5.6 if key else 4.0), height + 0.55 + 0.3 * bool(key)
    size = float(min(size[0], _LARGEST_SIDE)), float(min(size[1], _LARGEST_SIDE))
    painter = partial(_paint, drawing=drawing, title=as_title(title, size[0] - 0.3, 1), key=key)
    return Plot(painter, ax=ax, size=size, title=title, data=drawing.to_dict() | (data or {}))


def _look(link: Link, crowded: bool) -> dict[str, Any]:
    from matplotlib.colors import to_rgba

    dashes = (0, (3, 2)) if link.dashed else "solid"
    if link.strength is None:
        return {
            "color": to_rgba(style.MUTED),
            "linewidth": 1.2 - 0.5 * crowded,
            "linestyle": dashes,
        }
    colour = to_rgba(style.RED if link.dashed else style.BLUE, 0.4 + 0.6 * link.strength)
    width = (0.8 + 3.2 * link.strength) * (0.65 if crowded else 1)
    return {"color": colour, "linewidth": width, "linestyle": dashes}


def _paint(ax: "Axes", drawing: Drawing, title: str, key: Sequence[tuple[str, Link]]) -> None:
    from matplotlib.collections import LineCollection, PolyCollection
    from matplotlib.lines import Line2D

    crowded = len(drawing.names) > 40
    if drawing.links:
        segments, heads = _segments(drawing)
        looks = [_look(link, crowded) for link in drawing.links]
        settings: dict[str, Any] = {name: [one[name] for one in looks] for name in looks[0]}
        ax.add_collection(LineCollection(segments, **settings))
        colours = [
            one["color"] for one, link in zip(looks, drawing.links, strict=True) if link.arrow
        ]
        ax.add_collection(PolyCollection(heads, facecolors=colours, linewidths=0))
    if not drawing.labels:
        x, y = drawing.centres.T
        ax.scatter(x, y, s=7, color=style.INK, linewidths=0, zorder=3)
    box = {"boxstyle": "round,pad=0.2" if crowded else "round,pad=0.45", "linewidth": 0.6}
    box |= {"facecolor": style.PAPER, "edgecolor": style.RULE if crowded else style.MUTED}
    for label, (x, y) in zip(drawing.labels, drawing.centres, strict=False):
        text = ax.text(x, y, label, ha="center", va="center", size=drawing.font_size, bbox=box)
        text.set_in_layout(False)
    for x, y, caption in drawing.captions:
        ax.text(x, y, caption, va="bottom", color=style.MUTED)
    if key:
        handles = [Line2D([], [], label=name, **_look(link, crowded)) for name, link in key]
        ax.legend(
            handles=handles,
            ncols=len(key),
            loc="upper left",
            bbox_to_anchor=(0, 0),
            borderaxespad=0,
        )
    width, height = drawing.extent
    ax.set(xlim=(-_MARGIN, width + _MARGIN), ylim=(-_MARGIN, height + _MARGIN), title=title)
    ax.set_aspect("equal", anchor="W")
    ax.set_axis_off()


def _segments(drawing: Drawing) -> tuple[list[Floats], list[Floats]]:
    """Each link from centre to centre; an arrow stops at its head, outside the box."""
    segments, heads = [], []
    for link in drawing.links:
        start, end = drawing.centres[link.tail], drawing.centres[link.head]
        if link.arrow:
            along = (end - start) / np.hypot(*(end - start))
            inside = (drawing.sizes[link.head] / 2 / np.maximum(np.abs(along), 1e-9)).min()
            length = _ARROW_HEAD * (drawing.font_size / style.TEXT_SIZE + (link.strength or 0) / 2)
            tip = end - along * inside
            end, side = tip - along * length, np.array([-along[1], along[0]]) * length * 0.42
            heads.append(np.array([tip, end + side, end - side]))
        segments.append(np.array([start, end]))
    return segments, heads
