"""Displays made of several mosaics."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import combinations, product
from typing import TYPE_CHECKING, Any

import numpy as np

from multiway.analysis.displays.subject import (
    Judging,
    Names,
    Order,
    ShadingOption,
    Subject,
    alternating,
    check_tiles,
    fit_data,
    fit_for,
    level_order,
    names_in,
    table_of,
)
from multiway.errors import InputError, LimitError, UnsupportedError, check_choice
from multiway.formula.model import Model
from multiway.limits import check_limit
from multiway.plots.cells import MAX_TILES, Cells
from multiway.plots.lettering import unquoted
from multiway.plots.mosaic import Mosaic, room_for
from multiway.plots.multiples import MAX_MATRIX_VARIABLES, MAX_PANELS, Matrix, Panel, Panels
from multiway.plots.plot import Plot
from multiway.plots.scene_plot import Page, ScenePlot
from multiway.plots.shading import Shading
from multiway.plots.tiling import Tiling
from multiway.progress import tracked
from multiway.results.fit import Fit
from multiway.solvers.divergence import divergence_terms
from multiway.solvers.margins import margin
from multiway.tables.table import Table
from multiway.text import in_words, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PER_PANEL = "all cells of a panel"


def mosaic_matrix(
    source: Fit | Table,
    *,
    independence: str = "marginal",
    variables: Names = None,
    order: Order = None,
    shading: ShadingOption = None,
    residuals: str | None = None,
    title: str | None = None,
    size: tuple[float, float] | None = None,
    ax: "Axes | None" = None,
) -> Plot:
    """A mosaic for each pair of variables. Other options are as for `mosaic`.

    Args:
        independence: "marginal" draws each two-way margin, against independence for a table and
            against the fitted margin for a fit. "conditional" draws the whole table each time,
            against the independence of the pair given all the rest.
    """
    check_choice("independence", independence, ("marginal", "conditional"))
    table, judging = table_of(source), Judging.of(shading, residuals)
    names = _at_least_two(names_in(table, variables, table.variables), "a mosaic matrix")
    check_limit("variables in a mosaic matrix", len(names), MAX_MATRIX_VARIABLES, "name fewer")
    levels, marginal = level_order(table, names, order), independence == "marginal"
    pairs = list(combinations(names, 2))
    shown = [pair if marginal else names for pair in pairs]
    tiles = 2 * sum(math.prod(len(levels[name]) for name in group) for group in shown)
    check_limit("tiles", tiles, MAX_TILES, "name fewer variables to draw, or merge levels")

    rule, mosaics, data = judging.shading(_PER_PANEL), {}, []
    for first, second in tracked(pairs, "Fitting pairs", len(pairs)):
        rest = [] if marginal else [name for name in names if name not in (first, second)]
        fit = fit_for(source if marginal else table, [[first, *rest], [second, *rest]])
        cells = judging.cells(fit, _picked(levels, first, second, *rest))
        data.append({"pair": [first, second], **Subject(fit, cells).data(rule)})
        mirrored = cells.arranged(_picked(levels, second, first, *rest))
        for panel in (cells, mirrored):
            row, column = map(names.index, list(panel.levels)[:2])
            mosaics[row, column] = _small_mosaic(panel, rule, counts=False)

    totals = [margin(mosaics[row, int(row == 0)].cells.observed, (0,)) for row in range(len(names))]
    if not marginal:
        heading, line = "Each pair given all other variables", "Against conditional independence"
    elif isinstance(source, Fit):
        heading, line = unquoted(source.model), "Two-way margins, observed against fitted"
    else:
        heading, line = "Each pair of variables", "Two-way margins, against independence"
    side = len(names) * max(105 if marginal else 125, 240 / len(names) + 40)
    legend = rule.legend(mosaic.cells for mosaic in mosaics.values())
    page = Page(Matrix(levels, totals, mosaics), (side + 50, side), heading, [line], legend)
    return ScenePlot(page, title=title, size=size, ax=ax, data={"panels": data})


def partial_mosaics(
    source: Fit | Table,
    *,
    by: Names = None,
    variables: Names = None,
    order: Order = None,
    shading: ShadingOption = None,
    residuals: str | None = None,
    counts: bool = True,
    title: str | None = None,
    size: tuple[float, float] | None = None,
    ax: "Axes | None" = None,
) -> Plot:
    """A mosaic for each stratum, with its part of G². The parts add up to the G² of the model.

    A table alone is compared with independence within each stratum. Other options are as for
    `mosaic`.

    Args:
        by: the variables whose levels are the strata; by default the first.
    """
    table, judging = table_of(source), Judging.of(shading, residuals)
    names = names_in(table, variables, table.variables)
    by = names_in(table, by, names[:1])
    inner = [name for name in names if name not in by]
    if not inner:
        raise InputError(f"partial mosaics need another variable beside {in_words(by)}")
    shape = tuple(table.shape[axis] for axis in table.axes(by))
    check_limit("strata", math.prod(shape), MAX_PANELS, "select or merge levels")
    subject = Subject.of(source, [*by, *inner], judging, order, [[*by, name] for name in inner])
    g2, df = _parts_of_fit(subject.fit, by)

    rule, panels, strata = judging.shading("all cells of all panels"), [], []
    for codes, labels in zip(
        np.ndindex(shape), product(*(subject.cells.levels[name] for name in by)), strict=True
    ):
        cells = subject.cells.stratum(codes)
        if cells.observed.any() or cells.expected.any():
            place = tuple(map(tuple.index, (table.levels[name] for name in by), labels))
            part = {"g2": float(g2[place]), "df": None if df is None else int(df[place])}
            line = f"G² = {part['g2']:,.2f}" + ("" if df is None else f" on {part['df']:,} df")
            name = ", ".join(map("{}: {}".format, by, labels))
            total = f"{'total' if table.weighted else 'n'} = {number(cells.observed.sum())}"
            panels.append(Panel(_small_mosaic(cells, rule, counts), name, f"{line};  {total}"))
            strata.append({"stratum": dict(zip(by, labels, strict=True)), **part})
    grid = Panels(panels)
    room = grid.room(*_small_room(cells))
    page = Page(grid, room, subject.title, subject.lines, rule.legend([subject.cells]))
    data = {**subject.data(rule), "panels": strata}
    return ScenePlot(page, title=title, size=size, ax=ax, data=data)


def sequential_mosaics(
    source: Fit | Table,
    *,
    independence: str = "joint",
    variables: Names = None,
    order: Order = None,
    shading: ShadingOption = None,
    residuals: str | None = None,
    counts: bool = True,
    title: str | None = None,
    size: tuple[float, float] | None = None,
    ax: "Axes | None" = None,
) -> Plot:
    """Mosaics of the first two variables, the first three, and so on, each with its own model.

    Of a fit only the table is used. Other options are as for `mosaic`.

    Args:
        independence: "joint", the newest variable is independent of the earlier ones together,
            and the G² add up to that of mutual independence; "conditional", the earlier ones
            are independent given the newest; or "mutual".
    """
    check_choice("independence", independence, ("joint", "conditional", "mutual"))
    table, judging = table_of(source), Judging.of(shading, residuals)
    names = _at_least_two(names_in(table, variables, table.variables), "a sequence of mosaics")
    check_tiles(table, names)
    table = table.margin(names).complete()
    levels, rule = level_order(table, names, order), judging.shading(_PER_PANEL)

    subjects = []
    for count in tracked(range(2, len(names) + 1), "Fitting margins", len(names) - 1):
        *earlier, newest = names[:count]
        generators = [[name] for name in names[:count]]
        if independence == "joint":
            generators = [earlier, [newest]]
        elif independence == "conditional" and count > 2:
            generators = [[name, newest] for name in earlier]
        fit = fit_for(table, generators)
        subjects.append(Subject(fit, judging.cells(fit, _picked(levels, *names[:count]))))

    line = f"n = {number(table.n, 6)}"
    if independence == "joint":
        line = f"The G² add up to {sum(s.fit.g2 for s in subjects):,.2f};  {line}"
    grid = Panels([_step(subject, rule, counts) for subject in subjects])
    room = grid.room(*_small_room(subjects[-1].cells))
    heading = f"{independence.capitalize()} independence, one variable at a time"
    page = Page(grid, room, heading, [line], rule.legend(s.cells for s in subjects))
    data = {"panels": [subject.data(rule) for subject in subjects]}
    return ScenePlot(page, title=title, size=size, ax=ax, data=data)


def _step(subject: Subject, rule: Shading, counts: bool) -> Panel:
    line = "G² = {g2:,.2f} on {df:,} df".format(**fit_data(subject.fit))
    return Panel(_small_mosaic(subject.cells, rule, counts), subject.title, line)


def _parts_of_fit(fit: Fit, by: Sequence[str]) -> tuple[Any, Any]:
    """G² by stratum, and the df if the model is fitted in each stratum on its own."""
    family, table, axes = fit.family, fit.table, fit.table.axes(by)
    codes, observed = table.cells()
    expected, totals = family.fitted.storage.at(codes), family.fitted.margin(by).counts
    # An empty cell adds twice its expected count, so only the others need to be visited.
    terms = divergence_terms(observed, expected, 0) - 2 * expected
    strata = np.ravel_multi_index(codes[list(axes)], totals.shape)
    g2 = np.maximum(2 * totals + np.bincount(strata, terms, totals.size).reshape(totals.shape), 0)
    model = fit.model
    hierarchical = isinstance(model, Model) and not model.terms
    if hierarchical and all(set(by) <= set(generator) for generator in model.generators):
        with suppress(UnsupportedError, LimitError):
            free = (family.face - family.leverage()).reshape(table.shape)
            return g2, np.rint(margin(free, axes))
    return g2, None


def _small_mosaic(cells: Cells, rule: Shading, counts: bool) -> Mosaic:
    tiling = Tiling(cells.observed, alternating(list(cells.levels)), spacing=0.7)
    return Mosaic(cells, tiling, rule, counts, label_size=7.5)


def _small_room(cells: Cells) -> tuple[float, float]:
    width, height = room_for(cells, alternating(list(cells.levels)), (165, 130))
    return min(width, 700), min(height, 600)


def _picked(levels: Mapping[str, Sequence[str]], *names: str) -> dict[str, Sequence[str]]:
    return {name: levels[name] for name in names}


def _at_least_two(names: tuple[str, ...], display: str) -> tuple[str, ...]:
    if len(names) < 2:
        raise InputError(f"{display} needs at least two variables")
    return names
