"""Estimates with their intervals, one to a row."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from multiway.arrays import Floats
from multiway.limits import check_limit
from multiway.plots import style
from multiway.plots.lettering import as_title, label_room, label_rows
from multiway.plots.plot import Plot
from multiway.results.estimate import Estimate, Estimates
from multiway.text import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_ROWS = 200

_TITLE_INCHES = 3.8


def estimates_plot(
    estimates: Estimates,
    *,
    pooled: Sequence[Estimate] = (),
    log: bool = False,
    reference: float | None = None,
    label: str = "Estimate",
    fitted: Floats | None = None,
    size: tuple[float, float] | None = None,
    ax: "Axes | None" = None,
) -> Plot:
    """A forest plot, as tall as its rows need; the options are those of `paint_estimates`."""
    rows = len(estimates.names) + len(pooled)
    check_limit("rows in a forest plot", rows, MAX_ROWS, "choose fewer")
    painter = partial(
        paint_estimates,
        estimates=estimates,
        pooled=pooled,
        log=log,
        reference=reference,
        label=label,
        fitted=fitted,
    )
    height = 0.26 * min(rows, 20) + 0.17 * max(rows - 20, 0)
    heading = 0.18 * as_title(estimates.title, _TITLE_INCHES).count("\n")
    size = size or (5.6 + label_room(_names(estimates, pooled)), 1.4 + heading + height)
    data: dict[str, Any] = {"estimates": estimates, "pooled": list(pooled)}
    data |= {} if fitted is None else {"fitted": fitted}
    return Plot(painter, ax=ax, size=size, title=estimates.title, data=data)


def paint_estimates(
    ax: "Axes",
    estimates: Estimates,
    *,
    pooled: Sequence[Estimate] = (),
    log: bool = False,
    reference: float | None = None,
    label: str = "Estimate",
    fitted: Floats | None = None,
) -> None:
    """Draw a square and a line for each estimate, with its numbers at the right.

    An interval without an end runs to the edge and gets an arrow.

    Args:
        pooled: summaries, drawn below as diamonds.
        log: use a logarithmic axis, as for ratios.
        reference: the value that means no effect; by default 1 on a log axis and otherwise 0.
        label: the name of the quantity.
        fitted: a model's value for each row, drawn as an open circle.
    """
    reference = float(log) if reference is None else reference
    separate = np.column_stack([estimates.estimate, estimates.lower, estimates.upper])
    values = np.vstack([separate, *([one.estimate, *one.interval] for one in pooled)])
    rows = np.arange(len(values)) + 0.4 * (np.arange(len(values)) >= len(separate))
    modelled = np.empty(0) if fitted is None else fitted
    left, right = _scale(ax, np.concatenate([values.ravel(), modelled, [reference]]), log)
    ax.axvline(reference, color=style.RULE, linewidth=0.8, zorder=0)

    centre, lower, upper = np.clip(values, left, right).T
    own = slice(len(separate))
    ax.hlines(rows[own], lower[own], upper[own], color=style.BLUE, linewidth=1.2)
    inside = (centre[own] > left) & (centre[own] < right)
    ax.plot(centre[own][inside], rows[own][inside], "s", color=style.BLUE)
    for ends, edge, arrow in ((lower, left, "<"), (upper, right, ">")):
        if (cut := ends == edge).any():
            ax.plot(ends[cut], rows[cut], arrow, color=style.BLUE, clip_on=False)
    for row, middle, low, high in np.column_stack([rows, centre, lower, upper])[len(separate) :]:
        ax.fill([low, middle, high, middle], row + np.array([0, 0.3, 0, -0.3]), color=style.INK)
    if fitted is not None:
        ring: dict[str, Any] = {
            "markerfacecolor": "none",
            "markersize": 7,
            "clip_on": False,
            "label": "fitted",
        }
        ax.plot(np.clip(fitted, left, right), rows[own], "o", color=style.SERIES[1], **ring)
        ax.legend(loc="lower left", bbox_to_anchor=(1, 1), borderaxespad=0, handletextpad=0)

    ax.set_ylim(rows.max(initial=0) + 0.7, -0.7)
    label_rows(ax, rows, _names(estimates, pooled))
    label_rows(ax, rows, [_in_numbers(*row) for row in values], right=True)
    ax.spines[["left", "right", "top"]].set_visible(False)
    ax.set_xlabel(f"{style.shortened(label)}, with {100 * estimates.level:g}% interval")
    ax.set_title(as_title(estimates.title, _TITLE_INCHES))


def _names(estimates: Estimates, pooled: Sequence[Estimate]) -> list[str]:
    return [*estimates.names, *(one.name for one in pooled)]


def _in_numbers(estimate: float, lower: float, upper: float) -> str:
    if np.isnan(estimate):
        return "undefined"
    if lower == estimate == upper:
        return f"{number(estimate, 3)} (fixed)"
    return f"{number(estimate, 3)} ({number(lower, 3)} to {number(upper, 3)})"


def _scale(ax: "Axes", values: Floats, log: bool) -> tuple[float, float]:
    """Set the horizontal axis to hold every finite value, and give its ends."""
    from matplotlib.ticker import LogLocator, MaxNLocator

    shown = values[np.isfinite(values) & ((values > 0) | (not log))]
    shown = np.log10(shown) if log else shown
    spare = 0.07 * np.ptp(shown) or 0.5
    left, right = shown.min() - spare, shown.max() + spare
    if log:
        ax.set_xscale("log")
        decades = right - left
        steps = (1.0, 2.0, 5.0) if decades < 2.7 else (1.0,)
        ticks = MaxNLocator(5) if decades < 0.8 else LogLocator(subs=steps, numticks=7)
        ax.xaxis.set_major_locator(ticks)
        ax.minorticks_off()
        left, right = 10**left, 10**right
    ax.set_xlim(left, right)
    return left, right
