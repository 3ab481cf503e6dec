"""The look that all figures share. Sizes are in points."""

from typing import Any

from multiway.text import printable

INK = "#1f2328"
MUTED = "#59636e"
RULE = "#aab1b9"
NEUTRAL = "#e9ebee"
PAPER = "#ffffff"

# The blues and reds differ in lightness and in warmth, so colour blindness does not merge them.
BLUE, LIGHT_BLUE = "#2166ac", "#9cc7e4"
RED, LIGHT_RED = "#b2182b", "#f6b293"

SERIES = (BLUE, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f6a55", INK)
"""Colours for categories, after Okabe and Ito."""

MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")

FONT = "DejaVu Sans"
"""It ships with matplotlib, so text measures the same on every machine."""

TITLE_SIZE = 10.5
TEXT_SIZE = 9.0
SMALL_SIZE = 8.0

SETTINGS: dict[str, Any] = {
    "font.family": FONT,
    "font.size": TEXT_SIZE,
    "text.color": INK,
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.edgecolor": MUTED,
    "axes.facecolor": PAPER,
    "axes.labelcolor": INK,
    "axes.labelsize": TEXT_SIZE,
    "axes.linewidth": 0.7,
    "axes.prop_cycle": f"cycler(color={list(SERIES)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": TITLE_SIZE,
    "axes.titleweight": "bold",
    "axes.titlepad": 10,
    "axes.titley": 1.0,  # finding a place for the title would measure every tick
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "grid.color": NEUTRAL,
    "legend.fontsize": SMALL_SIZE,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
    **{f"{axis}tick.color": MUTED for axis in "xy"},
    **{f"{axis}tick.labelcolor": INK for axis in "xy"},
    **{f"{axis}tick.labelsize": SMALL_SIZE for axis in "xy"},
    "savefig.bbox": "standard",
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "svg.hashsalt": "multiway",  # the same figure gives the same bytes
}
"""Matplotlib's settings while a figure is painted or saved."""


def shortened(label: str, most: int = 40) -> str:
    """A user's label on one line, with its middle cut out if it is longer than `most`."""
    label = printable(label)
    if len(label) <= most:
        return label
    tail = (most - 1) // 3
    return f"{label[: most - 1 - tail]}…{label[len(label) - tail :]}"
