"""Painters for latent classes: their profiles, and the choice of their number."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from multiway.arrays import Floats
from multiway.plots import style
from multiway.plots.lettering import as_title, label_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def paint_profiles(
    ax: "Axes",
    answers: Sequence[tuple[str, str]],
    chances: Floats,
    errors: Floats,
    shares: Floats,
    title: str,
) -> None:
    """A row per item and level, and a line per class with bars of two standard errors."""
    items = np.array([item for item, _ in answers])
    places = np.arange(len(answers), dtype=float)
    breaks = np.flatnonzero(items[1:] != items[:-1]) + 1
    if len(breaks) == len(items) - 1:  # one level of each item: join them all
        breaks = breaks[:0]
    for boundary in breaks:
        ax.axhline(boundary - 0.5, color=style.NEUTRAL, zorder=0)
    looks = zip(range(len(shares)), cycle(style.SERIES), cycle(style.MARKERS))
    for k, colour, marker in looks:
        rows = places + 0.4 * (k - (len(shares) - 1) / 2) / len(shares)
        ends = np.clip(chances[:, k] + np.outer([-2, 2], np.nan_to_num(errors[:, k])), 0, 1)
        ax.hlines(rows, *ends, color=colour, linewidth=0.8, alpha=0.5)
        line = (np.insert(values, breaks, np.nan) for values in (chances[:, k], rows))
        ax.plot(*line, color=colour, marker=marker, label=f"class {k + 1} ({shares[k]:.0%})")
    label_rows(ax, places, [*map(" = ".join, answers)])
    ax.set(xlim=(-0.02, 1.02), ylim=(len(answers) - 0.5, -0.5), xlabel="Chance of the answer")
    ax.set_title(as_title(title, 4.2))
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))


def paint_criteria(ax: "Axes", criteria: Mapping[str, Sequence[float]]) -> None:
    """Each criterion against the number of classes, with its least value ringed."""
    for (name, values), colour, marker in zip(
        criteria.items(), style.SERIES, style.MARKERS, strict=False
    ):
        classes, best = np.arange(1, len(values) + 1), int(np.argmin(values))
        ax.plot(classes, values, color=colour, marker=marker, label=name)
        ax.plot(best + 1, values[best], "o", color=colour, markersize=12, fillstyle="none")
        ax.set_xticks(classes)
    ax.set(xlabel="Classes", ylabel="Criterion (lower is better)")
    ax.set_title("Number of latent classes")
    ax.legend()
