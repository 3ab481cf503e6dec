"""The painter of predicted probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from multiway.arrays import Floats
from multiway.plots import style
from multiway.plots.lettering import as_title, in_lines, label_room
from multiway.plots.plot import panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_COLUMNS = 3
_MOST_TICKS = 20
_PANEL_INCHES = 2.6
_LONGEST_TICK = 1.9  # inches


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

    @property
    def ticks(self) -> dict[int, str]:
        """The levels that are named along the axis, by their places."""
        shown = range(0, len(self.labels), -(-len(self.labels) // _MOST_TICKS))
        if self.scores is not None:
            return {}
        return {i: in_lines(self.labels[i], _LONGEST_TICK, style.SMALL_SIZE, 1) for i in shown}

    @property
    def is_crowded(self) -> bool:
        """Whether the ticks' labels must be turned."""
        return (label_room(self.ticks.values()) + 0.05) * len(self.ticks) > _PANEL_INCHES

    @property
    def key(self) -> list[str]:
        """The legend's title, then its entries; nothing for a single line."""
        names = [self.legend, *self.series] if len(self.series) > 1 else []
        return [in_lines(name, 1.6, style.SMALL_SIZE, 2) for name in names]

    @property
    def size(self) -> tuple[float, float]:
        """The inches that the panel takes, with its text."""
        lines = [line for name in self.key for line in name.split("\n")]
        key = label_room(lines) + 0.7 if lines else 0
        turned = 0.8 * label_room(self.ticks.values()) * self.is_crowded
        heading = 0.18 * as_title(self.title, _PANEL_INCHES).count("\n")
        width = max(_PANEL_INCHES, 0.19 * len(self.ticks)) + 0.8 + key + turned / 2
        return width, max(3.2, 1 + 0.19 * len(lines)) + turned + heading


def room_for_effects(effects: Sequence[EffectPanel]) -> tuple[float, float]:
    """The size of a figure of these panels."""
    columns, rows = min(len(effects), MOST_COLUMNS), -(-len(effects) // MOST_COLUMNS)
    widths = (max(effect.size[0] for effect in effects[c::columns]) for c in range(columns))
    return max(sum(widths), 5), rows * max(effect.size[1] for effect in effects)


def paint_effects(ax: "Axes", effects: Sequence[EffectPanel], quantity: str) -> None:
    """The panels, row by row, on one scale."""
    columns = min(len(effects), MOST_COLUMNS)
    axes = [ax] if len(effects) == 1 else panels(ax, -(-len(effects) // columns), columns)
    highest = max(np.nanmax(rows, initial=0.01) for e in effects for rows in e.series.values())
    top = 1.0 if highest > 0.6 else 1.3 * highest
    for place, (axis, effect) in enumerate(zip(axes, effects, strict=False)):
        _paint_panel(axis, effect)
        axis.set_ylim(-0.03 * top, 1.03 * top)
        if place % columns == 0:
            axis.set_ylabel(in_lines(quantity, 2.2))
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
        turned: dict[str, Any] = {"rotation": 50, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(
            [*effect.ticks], [*effect.ticks.values()], **turned if effect.is_crowded else {}
        )
        ax.set_xlim(-0.5, len(places) - 0.5)
    if effect.key:
        title, *names = effect.key
        ax.legend(
            handles,
            names,
            title=title,
            title_fontsize=style.SMALL_SIZE,
            alignment="left",
            loc="upper left",
            bbox_to_anchor=(1, 1),
            handlelength=1.2,
        )
    ax.set_xlabel(in_lines(effect.variable, _PANEL_INCHES))
    ax.set_title(as_title(effect.title, _PANEL_INCHES))
    ax.grid(axis="y")
    ax.set_axisbelow(True)
