"""The figure that every display returns. It never touches pyplot."""

import io
import os
import threading
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np

from multiway.errors import InputError, check_choice
from multiway.files import as_path, written_whole
from multiway.plots import fonts, style
from multiway.results.base import plain
from multiway.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FORMATS = ("png", "svg", "pdf")

MAX_INCHES = 100
MAX_DPI = 1200
MAX_PIXELS = 2**27
"""Pixels in a PNG: half a gigabyte while it is drawn."""

# No dates, so that files repeat; and flat colours pack best and fastest as runs.
_FORMAT_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {"pil_kwargs": {"compress_level": 1, "compress_type": zlib.Z_RLE}},
    "svg": {"metadata": dict.fromkeys(["Creator", "Date", "Format", "Type"])},
    "pdf": {"metadata": {"CreationDate": None}},
}

# Matplotlib has one set of settings per process, so figures take turns to borrow it.
_turn = threading.RLock()


class Plot:
    """A figure: it shows in a notebook, saves to PNG, SVG or PDF, and draws on any axis.

    Args:
        painter: draws on the matplotlib axis that it is given. Its text is never read as TeX.
        ax: an axis to draw on at once.
        size: width and height in inches, when the plot makes its own figure.
        title: what the figure shows, for screen readers and for `print`.
        data: the numbers behind the figure, for `to_dict`.
    """

    def __init__(
        self,
        painter: "Callable[[Axes], None]",
        *,
        ax: "Axes | None" = None,
        size: tuple[float, float] = (6.0, 4.0),
        title: str = "Figure",
        data: Mapping[str, Any] | None = None,
    ) -> None:
        self._painter = painter
        self.size = size
        self.title = title
        self.data = data or {}
        self._shown_elsewhere = ax is not None
        if ax is not None:
            self.draw(ax)

    def draw(self, ax: "Axes") -> None:
        """Draw on a matplotlib axis."""
        from matplotlib.axes import Axes

        if not isinstance(ax, Axes):
            raise InputError(f"ax must be one matplotlib axis, not {type(ax).__name__}")
        with _styled():
            others = set(ax.figure.axes) - {ax}
            self._paint(ax)
            for painted in set(ax.figure.axes) - others:
                _keep_text_plain(painted)

    def figure(self) -> "Figure":
        """A new matplotlib figure with the plot on it, to adjust before saving."""
        from matplotlib.figure import Figure

        with _styled():
            figure = Figure(self.size, facecolor=style.PAPER)
            self.draw(self._add_axis(figure))
        return figure

    def save(self, path: str | os.PathLike[str], *, dpi: float | None = None) -> None:
        """Write the figure, whole or not at all, in the format that the file's suffix names.

        A PNG has 200 dots per inch by default, and fewer if the figure is very large.
        """
        content = self.render(format_of(path), dpi=dpi)
        with written_whole(path) as scratch:
            scratch.write_bytes(content)

    def render(self, format: str, *, dpi: float | None = None) -> bytes:
        """The content of a "png", "svg" or "pdf" file."""
        check_choice("format", format, FORMATS)
        most = min(MAX_DPI, (MAX_PIXELS / (self.size[0] * self.size[1])) ** 0.5)
        dpi = min(200, most / 2) if dpi is None else dpi
        if not isinstance(dpi, int | float | np.number) or (
            format == "png" and not 10 <= dpi <= most
        ):
            raise InputError(f"dpi must lie between 10 and {int(most):,} here, not {dpi!r}")
        content = io.BytesIO()
        with _styled():
            figure = self.figure()
            if engine := figure.get_layout_engine():  # `savefig` would draw it all once for this
                figure.set_dpi(dpi if format == "png" else 72)
                engine.execute(figure)
                figure.set_layout_engine(None)
            figure.savefig(content, format=format, dpi=dpi, **_FORMAT_OPTIONS[format])
        return content.getvalue()

    def svg(self) -> str:
        """One `<svg>` element, to put in a page as it is."""
        document = self.render("svg").decode()
        named = f'<svg role="img" aria-label="{escape(printable(self.title))}" '
        return named + document.partition("<svg ")[2]

    def to_dict(self) -> dict[str, Any]:
        """The title and the numbers behind the figure, ready for JSON."""
        return plain({"title": self.title, **self.data})

    def __repr__(self) -> str:
        return f"<Plot: {printable(self.title)}>"

    def _repr_html_(self) -> str | None:
        return None if self._shown_elsewhere else f'<div class="multiway">{self.svg()}</div>'

    def _repr_png_(self) -> bytes | None:
        return (
            None
            if self._shown_elsewhere
            else self.render("png", dpi=min(100, 2000 / max(self.size)))
        )

    def _paint(self, ax: "Axes") -> None:
        self._painter(ax)

    def _add_axis(self, figure: "Figure") -> "Axes":
        figure.set_layout_engine("constrained", w_pad=0.1, h_pad=0.1)
        return figure.add_subplot()


def format_of(path: str | os.PathLike[str]) -> str:
    """The figure format that a file's suffix names."""
    suffix = as_path(path).suffix.lower().removeprefix(".")
    if suffix not in FORMATS:
        raise InputError(f"cannot write a figure to {os.fspath(path)}: use .png, .svg or .pdf")
    return suffix


def checked_size(size: Any) -> tuple[float, float]:
    """A width and a height in inches, as a user gave them."""
    problem = f"size must be a width and a height between 1 and {MAX_INCHES} inches, not {size!r}"
    try:
        width, height = map(float, size)
    except (TypeError, ValueError):
        raise InputError(problem) from None
    if not (1 <= width <= MAX_INCHES and 1 <= height <= MAX_INCHES):
        raise InputError(problem)
    return width, height


def panels(ax: "Axes", rows: int, columns: int, **shared: Any) -> "list[Axes]":
    """For a painter that needs several axes: a grid of them, row by row, in the place of `ax`."""
    place = ax.get_subplotspec()
    if place is None:
        raise InputError("this figure has panels, so its axis must come from subplots()")
    ax.set_axis_off()
    return list(place.subgridspec(rows, columns).subplots(squeeze=False, **shared).flat)


@contextmanager
def _styled() -> Iterator[None]:
    from matplotlib import rc_context

    with _turn, rc_context(style.SETTINGS):  # type: ignore[arg-type]
        yield


def _keep_text_plain(ax: "Axes") -> None:
    """An axis that was made before the plot has texts that would still read `$x$` as TeX."""
    from matplotlib.text import Text
    from matplotlib.ticker import LogFormatter, NullFormatter, StrMethodFormatter

    if not ax.axison and not ax.texts and not ax.get_title("left") and not ax.get_legend():
        return
    for axis in (ax.xaxis, ax.yaxis):
        if isinstance(axis.get_major_formatter(), LogFormatter):  # it writes TeX
            axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        if isinstance(axis.get_minor_formatter(), LogFormatter):
            axis.set_minor_formatter(NullFormatter())
    for text in ax.findobj(Text):
        text.set_parse_math(False)
        text.set_usetex(False)
        text.set_text("\n".join(map(printable, text.get_text().split("\n"))))
        if len(families := fonts.families(text.get_text())) > 1:
            text.set_fontfamily(families)
