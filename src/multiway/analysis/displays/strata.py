"""Displays of a 2 × 2 association, stratum by stratum."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from multiway.analysis.displays.subject import Names, names_in, table_of
from multiway.arrays import Floats
from multiway.errors import InputError, listing
from multiway.inference.layout import Layout, lay_out
from multiway.inference.measures.odds_ratio_tables import odds_ratios
from multiway.inference.measures.two_by_two import odds_ratio
from multiway.limits import check_limit
from multiway.plots.forest import MAX_ROWS, estimates_plot
from multiway.plots.fourfold import Fourfold, fourfold_legend
from multiway.plots.multiples import MAX_PANELS, Panel, Panels
from multiway.plots.plot import Plot, checked_size
from multiway.plots.scene_plot import Page, ScenePlot
from multiway.results.estimate import Estimates
from multiway.results.fit import Fit
from multiway.tables.table import Table
from multiway.text import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def fourfold(
    source: Fit | Table,
    *,
    variables: Names = None,
    by: Names = None,
    level: float = 0.95,
    title: str | None = None,
    size: tuple[float, float] | None = None,
    ax: "Axes | None" = None,
) -> Plot:
    """Each 2 × 2 table as quarter circles, scaled to equal margins, with confidence rings.

    The rings of neighbouring quarters overlap if the interval of the odds ratio includes 1. Of a
    fit only the table is used. Other options are as for `mosaic`.

    Args:
        variables: the row and the column variable; by default the last two that have two levels.
        by: the variables whose levels are the strata; by default all others, and `()` for none.
        level: the confidence of each stratum's rings.
    """
    layout, ratios = _stratum_ratios(source, variables, by, level, MAX_PANELS)
    table = layout.table
    levels = {name: table.levels[name] for name in (layout.x, layout.y)}
    values = np.column_stack([ratios.estimate, ratios.lower, ratios.upper])
    with np.errstate(divide="ignore"):
        shares = expit(np.log(values) / 2)
    panels = [
        Panel(Fourfold(levels, counts, share), name, _in_words(row))
        for name, counts, share, row in zip(
            ratios.names, table.counts.reshape(-1, 2, 2), shares, values, strict=True
        )
        if counts.any()
    ]
    grid, side = Panels(panels), 150 if len(panels) > 1 else 260
    lines = [f"Odds ratios with {100 * level:g}% intervals;  n = {number(table.n, 6)}"]
    page = Page(grid, grid.room(side, side), str(layout), lines, fourfold_legend(level))
    return ScenePlot(page, title=title, size=size, ax=ax, data={"estimates": ratios})


def odds_ratio_plot(
    source: Fit | Table,
    *,
    variables: Names = None,
    by: Names = None,
    level: float = 0.95,
    title: str | None = None,
    size: tuple[float, float] | None = None,
    ax: "Axes | None" = None,
) -> Plot:
    """A forest plot of the odds ratio in each stratum, with the Mantel-Haenszel estimate.

    A fit adds its fitted odds ratios. The options are as for `fourfold`.
    """
    layout, ratios = _stratum_ratios(source, variables, by, level, MAX_ROWS - 1)
    table, x, y = layout.table, layout.x, layout.y
    (first, second), event = table.levels[x], table.levels[y][0]
    pooled, fitted = [], None
    if len(ratios.names) > 1:
        common = odds_ratio(
            table, x, y, given=layout.given, event=event, exposed=first, level=level
        )
        pooled = [replace(common, name="Mantel-Haenszel")]
    if isinstance(source, Fit):
        expected = source.fitted.margin(table.variables).select(table.levels).counts
        a, b, c, d = expected.reshape(-1, 4).T
        with np.errstate(divide="ignore", invalid="ignore"):
            fitted = a * d / (b * c)
    heading = f"Odds of {y} = {event}, for {x} = {first} against {second}"
    return estimates_plot(
        replace(ratios, title=heading if title is None else str(title)),
        pooled=pooled,
        log=True,
        label="Odds ratio",
        fitted=fitted,
        size=None if size is None else checked_size(size),
        ax=ax,
    )


def _stratum_ratios(
    source: Fit | Table, variables: Names, by: Names, level: float, most: int
) -> tuple[Layout, Estimates]:
    table = table_of(source)
    given = names_in(table, by)
    binary = [v for v, labels in table.levels.items() if len(labels) == 2 and v not in given]
    pair = names_in(table, variables, binary[-2:])
    if len(pair) != 2:
        found = f"not {listing(pair)}" if variables else "select or merge levels"
        raise InputError(f"an odds ratio needs two variables of two levels each; {found}")
    if by is None:
        given = tuple(name for name in table.variables if name not in pair)
    strata = math.prod(table.shape[axis] for axis in table.axes(given))
    check_limit("strata", strata, most, "name fewer variables to divide by")
    layout = lay_out(table, *pair, given).fourfold("an odds ratio")
    ratios = odds_ratios(layout.table, *pair, by=given, level=level)
    names = [f"{given[0]}: {name}" if len(given) == 1 else name for name in layout.stratum_names]
    columns = ratios.estimate, ratios.se, ratios.lower, ratios.upper
    return layout, Estimates("Odds ratios", names if given else ["All"], *columns, level)


def _in_words(values: Floats) -> str:
    estimate, lower, upper = (number(value, 3) for value in values)
    return "no odds ratio" if np.isnan(values[0]) else f"{estimate}  ({lower} to {upper})"
