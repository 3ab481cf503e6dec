"""Painters for a population size: its profile, and how it depends on the model."""

from typing import TYPE_CHECKING

import numpy as np

from multiway.arrays import Floats, Mask
from multiway.plots import style
from multiway.plots.lettering import as_title

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def paint_profile(
    ax: "Axes", sizes: Floats, rises: Floats, cut: float, interval: tuple[float, float], title: str
) -> None:
    """The rise in G² against the population size, with the interval shaded."""
    ax.axvspan(interval[0], min(interval[1], sizes[-1]), color=style.NEUTRAL, label="interval")
    ax.axhline(cut, color=style.MUTED, linestyle="--", linewidth=0.8)
    ax.plot(sizes, rises, color=style.BLUE)
    ax.set(xlim=sizes[[0, -1]], ylim=(0, 2.5 * cut), xlabel="Population size", ylabel="Rise in G²")
    ax.set_title(as_title(title, 5.2))
    ax.legend(loc="upper center", frameon=True, edgecolor="none")


def paint_models(
    ax: "Axes",
    sizes: Floats,
    criteria: Floats,
    plausible: Mask,
    interval: tuple[float, float],
    criterion: str,
) -> None:
    """Each model's estimate against its criterion; the first finite one is the best."""
    finite = np.isfinite(sizes)
    behind = criteria - criteria[0]
    right = max(sizes[finite].max(initial=0), 2 * interval[0])
    right = interval[1] if np.isfinite(interval[1]) else right
    ax.axvspan(interval[0], right, color=style.NEUTRAL, label="interval, allowing for the choice")
    groups = (
        ("other models", ~plausible, style.RULE),
        ("models that fit well", plausible, style.BLUE),
    )
    size = 5 if len(sizes) < 200 else 2.5
    for label, chosen, colour in groups:
        shown = chosen & finite
        ax.plot(
            sizes[shown],
            behind[shown],
            "o",
            color=colour,
            markersize=size,
            label=label,
            rasterized=True,
        )
    if finite.any():
        best = finite.argmax()
        ax.plot(sizes[best], behind[best], "*", color=style.RED, markersize=12, label="best")
    if right > 10 * interval[0] or sizes[finite].max(initial=0) > 10 * interval[0]:
        ax.set_xscale("log")
    lacking = f" ({(~finite).sum():,} models have no finite one)" * (not finite.all())
    ax.set(xlabel=f"Estimate of the population{lacking}", ylabel=f"{criterion} above the least")
    ax.set_title("How the estimate depends on the model")
    ax.legend(loc="best" if len(sizes) < 200 else "upper right", frameon=True, edgecolor="none")
