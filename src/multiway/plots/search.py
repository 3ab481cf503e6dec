"""Painters for the path of a model search and for the stability of its edges."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from multiway.arrays import Floats
from multiway.plots import style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NAMED_STEPS = 30


def paint_path(ax: "Axes", changes: Sequence[str], scores: Floats, name: str) -> None:
    """The score after each step; a short path names its steps."""
    steps = np.arange(len(changes), dtype=float)
    ax.plot(steps, scores, color=style.RULE, zorder=1)
    _mark_steps(ax, changes, steps, scores)
    if len(changes) <= MOST_NAMED_STEPS:
        ax.set_xticks(steps, _names(changes), rotation=40, ha="right", rotation_mode="anchor")
    else:
        ax.set_xlabel("Step")
    if name != "p" and scores.min() > 0 and scores.max() > 20 * scores.min():
        ax.set_yscale("log")
    else:
        ax.yaxis.set_major_formatter("{x:,.10g}")
    ax.set(title="The path of the search", ylabel=name)


def paint_fit_against_df(
    ax: "Axes", changes: Sequence[str], g2: Floats, df: Floats, whole: bool
) -> None:
    """G² against df; or, unless `whole`, against the df spent since the start."""
    ax.plot(df, g2, color=style.RULE, zorder=1)
    _mark_steps(ax, changes, df, g2)
    if len(changes) <= MOST_NAMED_STEPS:
        place: dict[str, Any] = {"xytext": (-5, 4), "textcoords": "offset points", "ha": "right"}
        for step, point in enumerate(zip(df, g2, strict=True)):
            ax.annotate(str(step or "start"), point, size=style.SMALL_SIZE, **place)
        ax.margins(0.1)
    if whole:
        line = np.linspace(df.min(), df.max())
        ax.plot(line, line, ":", color=style.INK, label="G² = df, as under a true model")
        ax.legend()
    if whole and g2.max() > 20 * max(df.max(), 1):
        ax.set_yscale("symlog", linthresh=max(df.min(), 1))
        ax.set_ylim(0.7 * min(g2.min(), df.min()), 2 * g2.max())
    else:
        ax.yaxis.set_major_formatter("{x:,.10g}")
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    xlabel = "df" if whole else "Parameters added"
    ax.set(title="Fit against df for the models visited", xlabel=xlabel, ylabel="G²")


def paint_shares(
    ax: "Axes", names: Sequence[str], shares: Floats, selected: Sequence[bool]
) -> None:
    """A bar for each edge, from the top."""
    places, chosen = np.arange(len(names)), np.array(selected, dtype=bool)
    kinds = (chosen, style.BLUE, "in the best model"), (~chosen, style.LIGHT_RED, "not in it")
    for kind, colour, label in kinds:
        if kind.any():
            ax.barh(places[kind], 100 * shares[kind], color=colour, label=label)
    ax.set_yticks(places, [style.shortened(name) for name in names])
    ax.set(xlim=(0, 100), ylim=(max(len(names), 1) - 0.4, -0.6), title="Stability of the edges")
    ax.set_xlabel("Bootstrap samples with the edge (%)")
    if len(names):
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _names(changes: Sequence[str]) -> list[str]:
    return ["start", *(f"{i}. {style.shortened(c, 30)}" for i, c in enumerate(changes[1:], 1))]


def _mark_steps(ax: "Axes", changes: Sequence[str], x: Floats, y: Floats) -> None:
    signs = np.array([change[:1] for change in changes])
    size = 5 if len(changes) <= 100 else 2.5
    for sign, marker, colour, label in (
        ("+", "o", style.BLUE, "added"),
        ("-", "v", style.RED, "removed"),
    ):
        if (own := signs == sign).any():
            ax.plot(x[own], y[own], marker, color=colour, markersize=size, label=label)
    ax.plot(x[:1], y[:1], "s", color=style.MUTED)
    ax.plot(x[-1:], y[-1:], "o", markersize=11, fillstyle="none", color=style.INK, label="chosen")
    ax.legend()
