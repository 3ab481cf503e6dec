"""Displays of one fit, cell by cell."""

from dataclasses import replace
from typing import TYPE_CHECKING

from multiway.analysis.displays.subject import (
    Judging,
    Names,
    Order,
    ShadingOption,
    Subject,
    alternating,
    names_in,
    table_of,
)
from multiway.errors import InputError, check_choice
from multiway.plots.legend import Legend
from multiway.plots.mosaic import Mosaic, room_for
from multiway.plots.plot import Plot
from multiway.plots.relatives import FITTED_KEY, PALE, AssociationBars, DoubleDecker, Sieve
from multiway.plots.scene_plot import Page, ScenePlot
from multiway.plots.shading import zero_keys
from multiway.plots.tiling import Tiling
from multiway.results.fit import Fit
from multiway.tables.table import Table
from multiway.text import in_words, number

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def mosaic(
    source: Fit | Table,
    *,
    variables: Names = None,
    across: Names = None,
    order: Order = None,
    area: str = "observed",
    shading: ShadingOption = None,
    residuals: str | None = None,
    counts: bool = True,
    title: str | None = None,
    size: tuple[float, float] | None = None,
    ax: "Axes | None" = None,
) -> Plot:
    """A tile for each cell, with area by count, blue above the model and red below it.

    Args:
        source: any fit; a table alone is compared with mutual independence.
        variables: the variables to draw, in the order in which they split the tiles. If some of
            a fit's are left out, its observed margin is compared with its fitted margin.
        across: the variables that split left to right; by default every second one.
        order: "correspondence" sorts levels by the first dimension of a correspondence
            analysis; a mapping gives the order of some variables' levels.
        area: "observed" or "expected".
        shading: "calibrated" (the default) shades a cell whose p-value, adjusted for looking at
            all cells, is at most 0.05 or 0.001. "bonferroni" does so without ever simulating.
            "classic" shades residuals beyond 2 and 4, a pair of numbers gives other cut-offs,
            and "none" shades nothing.
        residuals: a kind as for `Fit.residuals`. Naming one makes "classic" the default shading.
        counts: whether tiles that have room show their count.
        title: stands above the model; "" leaves out the whole heading.
        size: width and height in inches; by default as much as the table needs.
        ax: a matplotlib axis to draw on.
    """
    check_choice("area", area, ("observed", "expected"))
    judging = Judging.of(shading, residuals)
    subject = Subject.of(source, variables, judging, order)
    cells, rule = subject.cells, judging.shading()
    tiling = Tiling(getattr(cells, area), alternating(list(cells.levels), across))
    lines = subject.lines + ["Areas show expected counts"] * (area == "expected")
    picture, room = Mosaic(cells, tiling, rule, counts), room_for(cells, tiling.across)
    page = Page(picture, room, subject.title, lines, rule.legend([cells]))
    return ScenePlot(page, title=title, size=size, ax=ax, data=subject.data(rule))


def double_decker(
    source: Fit | Table,
    *,
    response: str | None = None,
    variables: Names = None,
    order: Order = None,
    shading: ShadingOption = None,
    residuals: str | None = None,
    counts: bool = True,
    title: str | None = None,
    size: tuple[float, float] | None = None,
    ax: "Axes | None" = None,
) -> Plot:
    """The shares of a response in each group, as columns whose width is the group's size.

    Colour shows the response, and lines show a fit's shares. Giving `shading` or `residuals`
    colours by departure from the model instead; for a table alone that model says that the
    response is independent of the groups. Other options are as for `mosaic`.

    Args:
        response: by default the last variable.
    """
    table = table_of(source)
    names = names_in(table, variables, table.variables)
    (response,) = names_in(table, None if response is None else [response], names[-1:])
    groups = [name for name in names if name != response]
    if not groups:
        raise InputError(f"a double-decker plot needs another variable beside {response}")
    shaded, fitted = shading is not None or residuals is not None, isinstance(source, Fit)
    judging = Judging.of(shading if shaded else "none", residuals)
    subject = Subject.of(source, [*groups, response], judging, order, [groups, [response]])
    cells, rule = subject.cells, judging.shading()
    picture = DoubleDecker(cells, rule if shaded else None, fitted, counts)
    keys = [FITTED_KEY] * fitted
    legend = rule.legend([cells], keys) if shaded else Legend(keys=keys + zero_keys([cells]))
    width = min(max(500, 130 + 26 * cells.observed[..., 0].size), 1400)
    heading, lines = subject.title, subject.lines
    if not (shaded or fitted):
        heading, lines = f"{response} by {in_words(groups)}", [f"n = {number(subject.fit.n, 6)}"]
    page = Page(picture, (width, 200 + 24 * len(groups)), heading, lines, legend)
    return ScenePlot(page, title=title, size=size, ax=ax, data=subject.data(rule))


def sieve(
    source: Fit | Table,
    *,
    variables: Names = None,
    across: Names = None,
    order: Order = None,
    shading: ShadingOption = None,
    residuals: str | None = None,
    title: str | None = None,
    size: tuple[float, float] | None = None,
    ax: "Axes | None" = None,
) -> Plot:
    """Tiles by expected count, ruled into squares by observed count: a fine mesh is an excess.

    The options are as for `mosaic`.
    """
    judging = Judging.of(shading, residuals)
    subject = Subject.of(source, variables, judging, order)
    cells, rule = subject.cells, replace(judging.shading(), palette=PALE)
    picture = Sieve(cells, alternating(list(cells.levels), across), rule)
    room, legend = room_for(cells, picture.across), rule.legend([cells], picture.keys)
    page = Page(picture, room, subject.title, subject.lines, legend)
    return ScenePlot(page, title=title, size=size, ax=ax, data=subject.data(rule))


def association_plot(
    source: Fit | Table,
    *,
    variables: Names = None,
    across: Names = None,
    order: Order = None,
    shading: ShadingOption = None,
    residuals: str | None = None,
    title: str | None = None,
    size: tuple[float, float] | None = None,
    ax: "Axes | None" = None,
) -> Plot:
    """A bar for each cell, as high as its residual and as wide as the root of its expected count.

    With Pearson residuals the area is the observed count less the expected. The options are as
    for `mosaic`.
    """
    judging = Judging.of(shading, residuals)
    subject = Subject.of(source, variables, judging, order)
    cells, rule = subject.cells, judging.shading()
    picture = AssociationBars(cells, alternating(list(cells.levels), across), rule)
    residual = cells.residuals[cells.possible]
    extremes = f"from {residual.min():z.1f} to {residual.max():z.1f}".replace("-", "−")
    lines = [*subject.lines, f"Heights are {cells.residual_kind} residuals, {extremes}"]
    page = Page(
        picture, room_for(cells, picture.across), subject.title, lines, rule.legend([cells])
    )
    return ScenePlot(page, title=title, size=size, ax=ax, data=subject.data(rule))
