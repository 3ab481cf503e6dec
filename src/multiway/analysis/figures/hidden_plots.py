"""Figures of what a table does not show: classes, abilities, populations, nodes and bounds."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import chdtri

from multiway.errors import InputError
from multiway.limits import check_limit
from multiway.plots.cell_ranges import paint_ranges
from multiway.plots.latent_classes import paint_criteria, paint_profiles
from multiway.plots.lettering import label_room, unquoted
from multiway.plots.node_effects import paint_node_effects
from multiway.plots.person_item import MOST_ITEMS_NAMED, paint_person_item
from multiway.plots.plot import Plot
from multiway.plots.population import paint_models, paint_profile
from multiway.tables.binary import truth

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from multiway.models.bounds import Bounds
    from multiway.models.latent_class import ClassChoice, LatentClassFit
    from multiway.models.p1 import P1Fit
    from multiway.models.rasch import RaschFit
    from multiway.models.recapture import RecaptureFit, RecaptureRanking

MAX_ANSWERS = 300

_MOST_CELLS = 50


def latent_class_plot(result: "LatentClassFit | ClassChoice", *, ax: "Axes | None" = None) -> Plot:
    """Each class's chance of each answer; or, for a choice of classes, AIC and BIC."""
    if hasattr(result, "fits"):
        criteria = {
            name: [getattr(f, name.lower()) for f in result.fits] for name in ("BIC", "AIC")
        }
        return _plot(paint_criteria, ax, (5.5, 3.8), "Number of classes", criteria=criteria)
    _check(result, "profiles", "latent_class")
    answers, levels = result.family.layout.answer_names(), result.table.levels
    shown = [row for row, (item, level) in enumerate(answers) if _is_shown(level, levels[item])]
    check_limit("answers in a profile plot", len(shown), MAX_ANSWERS)
    chances, errors = (values[shown] for values in result.profiles)
    return _plot(
        partial(paint_profiles, title=str(result.model)),
        ax,
        (5 + label_room(map(" = ".join, answers)), 1.6 + 0.26 * max(len(shown), result.classes)),
        str(result.model),
        answers=[answers[row] for row in shown],
        chances=chances,
        errors=errors,
        shares=result.shares,
    )


def _is_shown(level: str, labels: tuple[str, ...]) -> bool:
    """One level tells all about a binary item: yes if it has one, else the last."""
    return len(labels) != 2 or level == labels[not truth(labels[0])]


def rasch_plot(fit: "RaschFit", *, ax: "Axes | None" = None) -> Plot:
    """The persons' abilities, by Warm's estimate, over the items' difficulties."""
    _check(fit, "difficulties", "rasch")
    items, persons = fit.difficulties, fit.by_pattern
    finite, placed = np.flatnonzero(np.isfinite(items.estimate)), np.isfinite(persons["warm"])
    names = [items.names[item] for item in finite.tolist()]
    named = names if len(names) <= MOST_ITEMS_NAMED else []
    return _plot(
        paint_person_item,
        ax,
        (5.5 + label_room(named), max(4.5, 1.2 + 0.28 * len(named))),
        "Abilities and item difficulties",
        abilities=persons["warm"][placed],
        counts=persons["count"][placed],
        items=names,
        difficulties=np.array([items.estimate, items.lower, items.upper])[:, finite],
    )


def recapture_plot(result: "RecaptureFit | RecaptureRanking", *, ax: "Axes | None" = None) -> Plot:
    """A model's profile of the population size; or, for a ranking, every model's estimate."""
    from multiway.models.recapture import RecaptureRanking

    _check(result, "n_hat", "recapture")
    lower, upper = result.interval
    if isinstance(result, RecaptureRanking):
        return _plot(
            partial(paint_models, criterion=result.criterion.upper()),
            ax,
            (6.5, 4.2),
            "Population size by model",
            sizes=result.columns["n_hat"],
            criteria=result.columns[result.criterion],
            plausible=np.isin(np.arange(len(result)), result.plausible),
            interval=result.interval,
        )
    span = upper - lower if math.isfinite(upper) else 4 * lower
    sizes = np.linspace(max(result.n, lower - 0.3 * span), lower + 1.6 * span, 60)
    title = f"Population size under {unquoted(result.model)}"
    return _plot(
        partial(paint_profile, title=title, cut=float(chdtri(1, 1 - result.level))),
        ax,
        (6.0, 3.8),
        title,
        sizes=sizes,
        rises=result.profile(sizes),
        interval=result.interval,
    )


def p1_plot(fit: "P1Fit", *, ax: "Axes | None" = None) -> Plot:
    """Each node's receiving effect against its sending effect."""
    _check(fit, "sending", "p1")
    effects = np.array([fit.sending.estimate, fit.receiving.estimate])
    nodes = fit.sending.names
    return _plot(paint_node_effects, ax, (6.4, 5.6), "Node effects", nodes=nodes, effects=effects)


def bounds_plot(result: "Bounds", *, ax: "Axes | None" = None) -> Plot:
    """The range of each cell, narrowest first; the 50 narrowest of a larger table."""
    _check(result, "disclosed", "bounds")
    codes = result.narrow_cells(math.inf)
    if not codes.size:
        raise InputError("there is nothing to draw: the release forces no cell to be occupied")
    title = "Cell bounds" + f": the {_MOST_CELLS} narrowest" * (codes.shape[1] > _MOST_CELLS)
    codes = codes[:, :_MOST_CELLS]
    cells = [", ".join(cell) for cell in result.labels(codes)]
    return _plot(
        partial(paint_ranges, width=result.width, title=title),
        ax,
        (5.6 + label_room(cells), 1.4 + 0.19 * len(cells)),
        title,
        cells=cells,
        columns=result.columns(codes),
    )


def _check(result: object, attribute: str, maker: str) -> None:
    if not hasattr(type(result), attribute):
        raise InputError(f"this plot takes the result of {maker}, not {type(result).__name__}")


def _plot(
    painter: Callable[..., None],
    ax: "Axes | None",
    size: tuple[float, float],
    title: str,
    **data: Any,
) -> Plot:
    return Plot(partial(painter, **data), ax=ax, size=size, title=title, data=data)
