"""The agreement of two raters, as a picture."""

from typing import TYPE_CHECKING

import numpy as np

from multiway.analysis.displays.subject import Names, names_in, table_of
from multiway.arrays import Floats
from multiway.errors import InputError, listing
from multiway.inference.measures.agreement import kappa
from multiway.inference.square import square
from multiway.limits import check_limit
from multiway.plots.agreement import AgreementChart
from multiway.plots.cells import MAX_TILES
from multiway.plots.plot import Plot
from multiway.plots.scene_plot import Page, ScenePlot
from multiway.results.fit import Fit
from multiway.tables.table import Table
from multiway.text import number

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def agreement_chart(
    source: Fit | Table,
    *,
    variables: Names = None,
    title: str | None = None,
    size: tuple[float, float] | None = None,
    ax: "Axes | None" = None,
) -> Plot:
    """Bangdiwala's chart: the agreements on each level, within the most that the totals allow.

    His B is the dark share of the rectangles. Ordered levels also show agreement within one
    level. Of a fit only the table is used. Other options are as for `mosaic`.

    Args:
        variables: the two raters, if the table has other variables too.
    """
    table = table_of(source)
    raters = names_in(table, variables, table.variables)
    if len(raters) != 2:
        raise InputError(f"an agreement chart needs two variables; name them: {listing(raters)}")
    paired = square(table, *raters)
    check_limit("tiles", len(paired.labels) ** 2, MAX_TILES, "merge levels")
    table = paired.layout.table
    counts = paired.counts * (table.total / table.n)
    reaches = {"all": len(counts), "near": 1, "exact": 0}
    if not paired.ordered or len(counts) < 3:
        del reaches["near"]
    layers = {layer: _within(counts, reach) for layer, reach in reaches.items()}
    most, exact = (layers[layer][:, 2] @ layers[layer][:, 3] for layer in ("all", "exact"))
    b, agreement = float(exact / most) if most else np.nan, kappa(table, *raters).estimate
    line = f"B = {number(b, 3)},  kappa = {number(agreement, 3)};  n = {number(table.n, 6)}"
    picture = AgreementChart((raters[0], raters[1]), paired.labels, layers)
    heading = f"Agreement of {raters[0]} and {raters[1]}"
    page = Page(picture, (400, 330), heading, [line], picture.legend)
    data = {"b": b, "kappa": agreement, "levels": paired.labels, "rectangles": layers}
    return ScenePlot(page, title=title, size=size, ax=ax, data=data)


def _within(counts: Floats, reach: int) -> Floats:
    """For each level, the rectangle of the ratings that differ from it by at most `reach`."""
    ahead = np.subtract.outer(np.arange(len(counts)), np.arange(len(counts)))
    starts, lengths = [], []
    for ratings in (counts.T, counts):
        totals = ratings.sum(axis=1)
        starts.append(totals.cumsum() - totals + (ratings * (ahead > reach)).sum(axis=1))
        lengths.append((ratings * (np.abs(ahead) <= reach)).sum(axis=1))
    return np.column_stack([*starts, *lengths])
