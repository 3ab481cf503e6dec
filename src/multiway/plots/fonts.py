"""Measuring and wrapping text without drawing it."""

import re
import threading
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from multiway.plots import style
from multiway.text import printable

if TYPE_CHECKING:
    from matplotlib.ft2font import FT2Font

LINE = 1.2
"""The height of a line, in font sizes."""

BASELINE = 0.35
"""How far the baseline lies below the middle of a line, in font sizes."""

# The width of a character that another font must supply; none of the usual ones is wider.
_FOREIGN_WIDTH = 1.2

_PIECES = re.compile(r"[^ \]/_]+[ \]/_]*|[ \]/_]+")
_font_lock = threading.Lock()


def width(text: str, size: float, bold: bool = False) -> float:
    """The length of one line, in points."""
    return size * _length(text, bold)


def one_line(text: str) -> str:
    """A user's text with plain spaces and no control characters."""
    return printable(" ".join(text.split()))


def clipped(text: str, size: float, room: float, bold: bool = False) -> str:
    """The text, with its middle cut out if need be: labels tend to differ at either end."""
    kept = min(len(text), int(4 * room / size))
    shown = text
    while width(shown, size, bold) > room and kept > 0:
        kept -= 1
        tail = kept // 3
        shown = f"{text[: kept - tail].rstrip()}…{text[len(text) - tail :].lstrip()}"
    return shown


@lru_cache(maxsize=4096)
def wrapped(
    text: str, size: float, room: float, most: int = 3, bold: bool = False, longest: float = 0
) -> tuple[str, ...]:
    """At most `most` lines that fit `room`. One word may run on as far as `longest`."""
    lines = [""]
    text = text if len(text) <= 2000 else text[:1500] + text[-500:]  # more than any room holds
    for piece in _PIECES.findall(one_line(text)):
        full = width((lines[-1] + piece).rstrip(), size, bold) > room
        if lines[-1] and full and len(lines) < most:
            lines.append("")
        lines[-1] += piece
    return tuple(clipped(line.rstrip(), size, max(room, longest), bold) for line in lines)


def families(text: str) -> tuple[str, ...]:
    """The usual font, then installed ones that have the characters that it lacks."""
    if text.isascii():
        return (style.FONT,)
    return tuple(dict.fromkeys([style.FONT, *filter(None, map(_family_with, text))]))


@lru_cache(maxsize=16384)
def _length(text: str, bold: bool) -> float:
    return sum(_advance(char, bold) for char in text)


@cache
def _advance(char: str, bold: bool) -> float:
    with _font_lock:
        font = _font(bold)
        if not font.get_char_index(ord(char)):
            return _FOREIGN_WIDTH
        return font.load_char(ord(char)).linearHoriAdvance / 65536 / 100


@cache
def _font(bold: bool) -> "FT2Font":
    from matplotlib import get_data_path
    from matplotlib.ft2font import FT2Font

    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    font = FT2Font(str(Path(get_data_path(), "fonts", "ttf", name)))
    font.set_size(100, 72)
    return font


@cache
def _family_with(char: str) -> str | None:
    from matplotlib.font_manager import fontManager, get_font

    if char.isspace() or _font(False).get_char_index(ord(char)):
        return None
    for entry in fontManager.ttflist:
        usable = entry.style == "normal" and not entry.name.startswith("Last Resort")
        if (
            usable
            and Path(entry.fname).exists()
            and get_font(entry.fname).get_char_index(ord(char))
        ):
            return entry.name
    return None
