"""The range that each cell's count is known to lie in."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from multiway.plots import style
from multiway.plots.lettering import label_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def paint_ranges(
    ax: "Axes", cells: Sequence[str], columns: Mapping[str, Any], width: float, title: str
) -> None:
    """A bar from `lower` to `upper` for each cell: red if narrow, with hollow unproved ends."""
    rows, lower, upper = np.arange(len(cells), dtype=float), columns["lower"], columns["upper"]
    colours = np.where(upper - lower <= width, style.RED, style.BLUE)
    ax.hlines(rows, lower, upper, colors=[*colours], linewidth=1.6)
    for side in ("lower", "upper"):
        faces = np.where(columns[f"{side}_sharp"], colours, style.PAPER)
        ax.scatter(columns[side], rows, 16, [*faces], edgecolors=[*colours], zorder=3)
    if (colours == style.RED).any():
        ax.plot([], [], "o-", color=style.RED, label=f"known to within {width:g}")
    if "count" in columns:
        ax.plot(
            columns["count"], rows, "|", color=style.INK, markersize=8, label="true count", zorder=4
        )
    if ax.get_legend_handles_labels()[1]:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    label_rows(ax, rows, cells)
    ax.set(ylim=(len(cells) - 0.4, -0.6), xlabel="Count")
    ax.set_title(title)
