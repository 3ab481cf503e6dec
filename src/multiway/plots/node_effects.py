"""The sending and receiving effects of a network's nodes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from multiway.arrays import Floats
from multiway.plots import style
from multiway.plots.lettering import name_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMED = 30


def paint_node_effects(ax: "Axes", nodes: Sequence[str], effects: Floats) -> None:
    """`effects` has rows for sending and receiving. An infinite one is drawn at the edge."""
    finite = np.isfinite(effects)
    reach = 1.2 * np.abs(effects[finite]).max(initial=1)
    places, inside = np.clip(effects, -reach, reach), finite.all(axis=0)
    for line in (ax.axhline, ax.axvline):
        line(0, color=style.RULE, linewidth=0.7)
    ax.plot(*places[:, inside], "o", color=style.BLUE, markersize=4 if len(nodes) < 200 else 2)
    if np.isinf(effects).any():
        ax.plot(*places[:, ~inside], "x", color=style.RED, label="infinite")
        ax.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    known = placed = np.flatnonzero(~np.isnan(effects).any(axis=0))
    if len(known) > _MOST_NAMED:
        known = np.flatnonzero(inside)
        known = known[np.argsort(-np.hypot(*places[:, known]))[:10]]
    names = [(int(placed.searchsorted(node)), nodes[node], style.INK) for node in known.tolist()]
    name_points(ax, places.T[placed], names)
    limits = -1.12 * reach, 1.12 * reach
    ax.set(xlim=limits, ylim=limits, xlabel="Sending effect", ylabel="Receiving effect")
    ax.set_title("Who sends ties, and who receives them")
