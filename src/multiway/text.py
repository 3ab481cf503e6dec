"""Numbers and grids as text or HTML. Whatever comes from users is escaped here."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from html import escape
from itertools import repeat
from typing import TypeVar
from unicodedata import combining, east_asian_width

Item = TypeVar("Item")

_FIRST_COMBINING = "\u0300"  # the Latin letters before it all take one column


def number(value: float | None, digits: int = 4) -> str:
    """A statistic for reading: whole numbers in full, others to about `digits` figures."""
    if isinstance(value, int):  # the df of a wide table outgrow a float
        return f"{value:,}" if abs(value) < 10**15 else f"{Decimal(value):.{digits - 1}e}"
    if value is None or math.isnan(value):
        return "–"
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if abs(value) < 1e15 and (not value % 1 or abs(value) >= 10**digits):
        return f"{round(value):,}"
    return f"{value:,.{digits}g}"


def fixed(value: float) -> str:
    """G² and the like, to two decimals."""
    return f"{value:,.2f}" if abs(value) < 1e12 else number(value)


def probability(value: float | None) -> str:
    """A p-value for reading."""
    if value is None:
        return "–"
    return "< 1e-300" if value < 1e-300 else f"{value:.3g}"


def plural(count: float, noun: str) -> str:
    """`1 cell`, `4 cells`."""
    return f"{number(count, 6)} {noun}{'' if count == 1 else 's'}"


def in_words(items: Iterable[str], conjunction: str = "and") -> str:
    """`A`, `A and B`, `A, B and C`."""
    *first, last = items
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def printable(text: str) -> str:
    """Text with control characters spelled out, so that a label cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _width(text: str) -> int:
    if text.isascii() or max(text) < _FIRST_COMBINING:
        return len(text)
    return sum(map(_character_width, text))


@cache
def _character_width(char: str) -> int:
    return 0 if combining(char) else 2 if east_asian_width(char) in "WF" else 1


def _aligned(cells: Sequence[str], pad: Callable[[str, int], str]) -> Iterable[str]:
    """Printable cells of one width on the screen."""
    whole = "".join(cells)
    if whole.isascii() and whole.isprintable():
        return map(pad, cells, repeat(max(map(len, cells))))
    shown = {cell: printable(cell) for cell in set(cells)}
    width = max(map(_width, shown.values()))
    shown = {cell: pad(text, width + len(text) - _width(text)) for cell, text in shown.items()}
    return map(shown.__getitem__, cells)


def without_middle(
    items: Sequence[Item], row: Callable[[Item], list[str]], noun: str, most: int = 40
) -> list[list[str]]:
    """The rows of at most `most` items, and between their halves one that counts the rest."""
    if len(items) <= most:
        return [row(item) for item in items]
    half = most // 2
    rows = [row(item) for item in (*items[:half], *items[-half:])]
    gap = [f"… {plural(len(items) - len(rows), noun)}", *[""] * (len(rows[0]) - 1)]
    return [*rows[:half], gap, *rows[half:]]


@dataclass(frozen=True)
class Grid:
    """Rows of text under header rows; the first `stubs` columns are labels, the rest numbers."""

    header: Sequence[Sequence[str]]
    rows: Sequence[Sequence[str]]
    stubs: int = 1
    caption: str = ""

    def __str__(self) -> str:
        columns = []
        for place, cells in enumerate(zip(*self.header, *self.rows, strict=True)):
            columns.append(_aligned(cells, str.ljust if place < self.stubs else str.rjust))
        lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
        return "\n".join([printable(self.caption), *lines] if self.caption else lines)

    def html(self) -> str:
        """The grid as an HTML table."""
        caption = f"<caption>{escape(self.caption)}</caption>" if self.caption else ""
        head = "".join(self._html_row(row, "th") for row in self.header)
        body = "".join(self._html_row(row, "td") for row in self.rows)
        return f"<table>{caption}<thead>{head}</thead><tbody>{body}</tbody></table>"

    def _html_row(self, row: Sequence[str], tag: str) -> str:
        cells = (
            f'<{tag} style="text-align:{"left" if column < self.stubs else "right"}">'
            f"{escape(cell)}</{tag}>"
            for column, cell in enumerate(row)
        )
        return f"<tr>{''.join(cells)}</tr>"


@dataclass(frozen=True)
class Summary:
    """What a result shows: a title, then sentences and grids in order, then notes."""

    title: str
    parts: Sequence[str | Grid] = ()
    notes: Sequence[str] = ()

    def __str__(self) -> str:
        lines = [printable(self.title)]
        for part in self.parts:
            lines.append(f"\n{part}\n" if isinstance(part, Grid) else printable(part))
        lines += (f"Note: {printable(note)}" for note in self.notes)
        return "\n".join(lines).replace("\n\n\n", "\n\n").strip("\n")

    def html(self) -> str:
        """The summary as an HTML fragment."""
        parts = (p.html() if isinstance(p, Grid) else f"<p>{escape(p)}</p>" for p in self.parts)
        notes = (f"<p><small>Note: {escape(note)}</small></p>" for note in self.notes)
        title = f"<p><strong>{escape(self.title)}</strong></p>"
        return f'<div class="multiway">{title}{"".join(parts)}{"".join(notes)}</div>'


class Summarised:
    """Prints its `summary()`, as text in a terminal and as HTML in a notebook."""

    def summary(self) -> Summary:
        """What is printed."""
        return Summary(type(self).__name__)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html()
