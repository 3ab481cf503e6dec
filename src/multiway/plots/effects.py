"""The painter of predicted probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from multiway.arrays import Floats
from multiway.plots import style
from multiway.plots.plot import panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_COLUMNS = 3
_MOST_TICKS = 12
_LEGEND_COLUMNS = 3
_PANEL_CHARACTERS = 32


@dataclass(frozen=True, eq=False)
class EffectPanel:
    """Probabilities along one predictor.

    Attributes:
        scores: where its levels lie, if it is numeric; the intervals are then bands.
        series: by label, the probabilities and their lower and upper ends, as three rows.
    """

    title: str
    variable: str
    labels: Sequence[str]
    scores: Floats | None
    legend: str
    series: dict[str, Floats]


def paint_effects(ax: "Axes", effects: Sequence[EffectPanel], quantity: str) -> None:
    """The panels, row by row, on one scale."""
    columns = min(len(effects), MOST_COLUMNS)
    axes = [ax] if len(effects) == 1 else panels(ax, -(-len(effects) // columns), columns)
    highest = max(np.nanmax(rows, initial=0.01) for e in effects for rows in e.series.values())
    top = 1.0 if highest > 0.6 else 1.3 * highest
    lines = max(len(effect.series) for effect in effects)
    headroom = 0.1 * (1 + -(-lines // _LEGEND_COLUMNS)) * (lines > 1)  # the legend's own room
    for place, (axis, effect) in enumerate(zip(axes, effects, strict=False)):
        _paint_panel(axis, effect)
        axis.set_ylim(0, top)
        axis.set_yticks([tick for tick in axis.get_yticks() if 0 <= tick <= top + 1e-9])
        axis.set_ylim(-0.03 * top, (1.03 + headroom) * top)
        if place % columns == 0:
            axis.set_ylabel(style.shortened(quantity))
    for axis in axes[len(effects) :]:
        axis.set_axis_off()


def _paint_panel(ax: "Axes", effect: EffectPanel) -> None:
    places, count = np.arange(len(effect.labels)), len(effect.series)
    handles = []
    for i, (chance, lower, upper) in enumerate(effect.series.values()):
        colour = style.SERIES[i % len(style.SERIES)]
        marker = style.MARKERS[(i + i // len(style.SERIES)) % len(style.MARKERS)]
        if effect.scores is None:
            shifted = places + (i - (count - 1) / 2) * min(0.1, 0.5 / count)
            ax.vlines(shifted, lower, upper, color=colour)
            handles += ax.plot(shifted, chance, color=colour, marker=marker, linewidth=0.6)
        else:
            order = np.argsort(effect.scores)
            x = effect.scores[order]
            ax.fill_between(x, lower[order], upper[order], color=colour, alpha=0.2, linewidth=0)
            handles += ax.plot(
                x, chance[order], color=colour, marker=marker, markevery=1 + len(x) // 20
            )
    if effect.scores is None:
        shown = places[:: -(-len(places) // _MOST_TICKS)]
        labels = [style.shortened(effect.labels[place], 16) for place in shown]
        crowded = max(map(len, labels)) * len(labels) > _PANEL_CHARACTERS
        ax.set_xticks(shown, labels, rotation=40 * crowded, ha="right" if crowded else "center")
        ax.set_xlim(-0.5, len(places) - 0.5)
    if count > 1:
        names = [style.shortened(name, 30 // min(count, _LEGEND_COLUMNS)) for name in effect.series]
        ax.legend(
            handles,
            names,
            title=style.shortened(effect.legend, 24),
            title_fontsize=style.SMALL_SIZE,
            loc="upper center",
            ncols=_LEGEND_COLUMNS,
            columnspacing=0.8,
            handlelength=1.2,
            borderaxespad=0,
        )
    ax.set_xlabel(style.shortened(effect.variable, _PANEL_CHARACTERS))
    ax.set_title(style.shortened(effect.title, _PANEL_CHARACTERS))
    ax.grid(axis="y")
    ax.set_axisbelow(True)
