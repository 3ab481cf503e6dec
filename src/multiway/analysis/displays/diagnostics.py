"""Displays that pick out the cells that a model misses or leans on."""

from functools import partial
from itertools import compress, product
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from multiway.analysis.displays.subject import Judging, ShadingOption, Subject, fit_data
from multiway.arrays import Floats, Mask
from multiway.errors import InputError, UnsupportedError, check_level
from multiway.limits import check_limit
from multiway.plots import style
from multiway.plots.legend import Key, Legend
from multiway.plots.plot import Plot
from multiway.plots.scatter import BAND, Scatter
from multiway.plots.scene_plot import Page, ScenePlot
from multiway.plots.shading import PAINTS, PLAIN
from multiway.results.family import Family
from multiway.results.fit import Fit
from multiway.results.residuals import cooks_distance
from multiway.results.residuals import residuals as residuals_of
from multiway.solvers.parallel import DEFAULT_SEED, replicate
from multiway.tables.table import Table
from multiway.text import number

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from matplotlib.axes import Axes

MAX_ENVELOPE_SAMPLES = 2_000

_ROOM = (440, 280)
_NAMED = 6


def influence_plot(
    source: Fit | Table,
    *,
    shading: ShadingOption = None,
    title: str | None = None,
    size: tuple[float, float] | None = None,
    ax: "Axes | None" = None,
) -> Plot:
    """Each cell's adjusted residual against its leverage, with area by Cook's distance.

    The most influential cells are named. Cells that are fitted exactly have no distance, and are
    left out. The options are as for `mosaic`.
    """
    judging = Judging.of(shading or "calibrated", "adjusted")
    subject = _subject(source, judging)
    family, cells, rule = subject.fit.family, subject.cells, judging.shading()
    leverage = family.leverage()
    distance = cooks_distance(family, leverage)
    shown = np.isfinite(distance) & family.face
    leverage, distance, residual = leverage[shown], distance[shown], cells.residuals.ravel()[shown]
    radii = np.maximum(15 * np.sqrt(distance / (distance.max() or 1)), 1.5)
    tips = [
        f"{tip}\nleverage {number(h, 3)}, Cook's distance {number(d, 3)}"
        for tip, h, d in zip(compress(cells.tips, shown), leverage, distance, strict=True)
    ]
    names = list(compress(_names(subject), shown))
    picture = Scatter(
        ("Leverage", "Adjusted residual"),
        np.column_stack([leverage, residual, radii]),
        list(compress(rule.paints(cells), shown)),
        tips,
        names,
        np.argsort(-distance, kind="stable")[: min(_NAMED, (50 * distance > distance.max()).sum())],
        guides=[np.array([[0, y], [leverage.max(), y]]) for y in (-2, 2)],
    )
    largest = f"area by Cook's distance, at most {number(distance.max(), 3)}"
    legend = rule.legend([], [Key("circle", PLAIN, largest)])
    columns = {"cells": names, "leverage": leverage, "residuals": residual, "cooks": distance}
    page = Page(picture, _ROOM, subject.title, subject.lines, legend)
    return ScenePlot(page, title=title, size=size, ax=ax, data=fit_data(subject.fit) | columns)


def half_normal_plot(
    source: Fit | Table,
    *,
    residuals: str = "standardized-deviance",
    level: float = 0.95,
    samples: int = 199,
    seed: int = DEFAULT_SEED,
    executor: "Executor | None" = None,
    title: str | None = None,
    size: tuple[float, float] | None = None,
    ax: "Axes | None" = None,
) -> Plot:
    """The sorted sizes of the residuals, within an envelope simulated from the fit.

    Points above the envelope are larger than the model accounts for. Other options are as for
    `mosaic`.

    Args:
        level: the share of simulated values that the envelope holds, rank by rank.
        samples: the number of tables that are simulated and refitted.
    """
    check_level(level)
    needed = round(2 / (1 - level)) - 1
    if not isinstance(samples, int | np.integer) or samples < needed:
        raise InputError(f"a {100 * level:g}% envelope needs {needed:,} samples, not {samples!r}")
    check_limit("samples", samples, MAX_ENVELOPE_SAMPLES)
    judging = Judging.of("none", residuals)
    subject = _subject(source, judging)
    family, cells = subject.fit.family, subject.cells
    family.table.require_whole_counts("a simulated envelope")
    draw = partial(_simulated_sizes, family, judging.residuals, family.face)
    simulated = replicate(draw, samples, seed=seed, executor=executor)
    tails = [(1 - level) / 2, 0.5, (1 + level) / 2]
    lower, median, upper = np.quantile(simulated, tails, axis=0, method="weibull")

    signed = cells.residuals.reshape(-1)
    ranked = np.flatnonzero(family.face)[np.argsort(np.abs(signed[family.face]), kind="stable")]
    sizes, count = np.abs(signed[ranked]), len(ranked)
    quantiles = ndtri((np.arange(1, count + 1) + count - 1 / 8) / (2 * count + 1 / 2))
    outside = sizes > upper + 1e-9
    names = [*map(_names(subject).__getitem__, ranked)]
    picture = Scatter(
        ("Half-normal quantile", f"Size of {cells.residual_kind} residual"),
        np.column_stack([quantiles, sizes, np.full(count, 2.6 if count < 300 else 1.6)]),
        [PAINTS[step] for step in 2 + 2 * outside * np.where(signed[ranked] > 0, 1, -1)],
        [cells.tips[cell] for cell in ranked],
        names,
        np.flatnonzero(outside)[::-1][:_NAMED],
        guides=[np.column_stack([quantiles, median])],
        band=np.column_stack([[*quantiles, *quantiles[::-1]], [*lower, *upper[::-1]]]),
    )
    keys = [
        Key("square", BAND, f"{100 * level:g}% of {samples:,} simulated tables, rank by rank"),
        Key("dashes", ("none", style.MUTED), "their median"),
        Key("circle", PAINTS[0], "above it, fewer than expected"),
        Key("circle", PAINTS[4], "above it, more"),
    ]
    columns = {"cells": names, "residuals": signed[ranked], "quantiles": quantiles}
    envelope = {"lower": lower, "median": median, "upper": upper, "seed": seed}
    page = Page(picture, _ROOM, subject.title, subject.lines, Legend(keys=keys))
    data = fit_data(subject.fit) | columns | envelope
    return ScenePlot(page, title=title, size=size, ax=ax, data=data)


def _subject(source: Fit | Table, judging: Judging) -> Subject:
    subject = Subject.of(source, None, judging)
    if subject.fit.df <= 0:
        raise UnsupportedError(f"{subject.title} fits every cell exactly, so it has no residuals")
    return subject


def _names(subject: Subject) -> list[str]:
    return [", ".join(labels) for labels in product(*subject.cells.levels.values())]


def _simulated_sizes(family: Family, kind: str, cells: Mask, rng: np.random.Generator) -> Floats:
    return np.sort(np.abs(residuals_of(family.refit(family.simulate(rng)), kind)[cells]))
