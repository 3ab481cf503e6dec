"""The person-item map of a Rasch model."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from multiway.arrays import Floats
from multiway.plots import style
from multiway.plots.lettering import label_rows
from multiway.plots.plot import panels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ITEMS_NAMED = 40


def paint_person_item(
    ax: "Axes", abilities: Floats, counts: Floats, items: Sequence[str], difficulties: Floats
) -> None:
    """Persons above and items below; `difficulties` has the rows estimate, lower and upper."""
    top, bottom = panels(ax, 2, 1, sharex=True)
    heights, edges = np.histogram(abilities, 40, weights=counts)
    if len(places := np.unique(abilities)) <= 40:
        width = 0.5 * np.diff(places).min(initial=0.6)
        top.bar(
            places,
            np.bincount(places.searchsorted(abilities), counts),
            width,
            color=style.LIGHT_BLUE,
        )
    else:
        top.stairs(heights, edges, fill=True, color=style.LIGHT_BLUE)
    top.set_ylabel("Persons")
    top.set_title("Abilities and item difficulties")
    order = np.argsort(difficulties[0])
    rows, (estimate, lower, upper) = np.arange(len(order), dtype=float), difficulties[:, order]
    named = len(order) <= MOST_ITEMS_NAMED
    bottom.hlines(rows, lower, upper, color=style.BLUE, linewidth=1 if named else 0.4)
    bottom.plot(estimate, rows, "o", color=style.BLUE, markersize=4 if named else 1.5)
    if named:
        label_rows(bottom, rows, [items[item] for item in order])
    else:
        bottom.set_ylabel("Items, from the easiest")
    bottom.set(xlabel="Ability or difficulty (logits)", ylim=(-0.7, len(order) - 0.3))
