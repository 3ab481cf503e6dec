"""Painters for the path of a model search and for the stability of its edges."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from multiway.arrays import Floats
from multiway.plots import style
from multiway.plots.lettering import label_rows, unquoted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NAMED_STEPS = 30


def paint_path(ax: "Axes", changes: Sequence[str], scores: Floats, name: str) -> None:
    """The score after each step. A short path runs down the page, with its steps named."""
    steps, named = np.arange(len(changes), dtype=float), len(changes) <= MOST_NAMED_STEPS
    x, y = (scores, steps) if named else (steps, scores)
    ax.plot(x, y, color=style.RULE, zorder=1)
    _mark_steps(ax, changes, x, y)
    if named:
        label_rows(ax, steps, step_names(changes))
        ax.set(ylim=(len(steps) - 0.4, -0.6), xlabel=name)
        ax.locator_params("x", nbins=5)
    else:
        ax.set(xlabel="Step", ylabel=name)
    if name != "p" and scores.min() > 0 and scores.max() > 20 * scores.min():
        (ax.set_xscale if named else ax.set_yscale)("log")
    else:
        (ax.xaxis if named else ax.yaxis).set_major_formatter("{x:,.10g}")
    ax.set_title("The path of the search")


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
    places, chosen = np.arange(len(names), dtype=float), np.array(selected, dtype=bool)
    kinds = (chosen, style.BLUE, "in the best model"), (~chosen, style.LIGHT_RED, "not in it")
    for kind, colour, label in kinds:
        if kind.any():
            ax.barh(places[kind], 100 * shares[kind], color=colour, label=label)
    label_rows(ax, places, names)
    ax.set(xlim=(0, 100), ylim=(max(len(names), 1) - 0.4, -0.6), title="Stability of the edges")
    ax.set_xlabel("Bootstrap samples with the edge (%)")
    if len(names):
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))


def step_names(changes: Sequence[str]) -> list[str]:
    """The numbered steps of a path that is short enough to name them."""
    names = ["start", *(f"{i}. {unquoted(change)}" for i, change in enumerate(changes[1:], 1))]
    return names if len(changes) <= MOST_NAMED_STEPS else []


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
