"""The pictures and the bootstrap that go with a search."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from multiway.app.cli.options import plot_option, seed_option

if TYPE_CHECKING:
    from multiway.results.base import Result
    from multiway.tables.table import Table

_OPTIONS = (
    plot_option("the best model's graph"),
    plot_option("the score after each step", "--path-plot"),
    plot_option("G² against df for the steps", "--df-plot"),
    click.option("--stability", type=int, metavar="N", help="Search N bootstrap samples too."),
    plot_option("how often each edge is found", "--stability-plot"),
    seed_option("the bootstrap"),
)


def search_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options that `searched` takes."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def searched(
    table: "Table",
    plot: Path | None,
    path_plot: Path | None,
    df_plot: Path | None,
    stability: int | None,
    stability_plot: Path | None,
    seed: int,
    **options: Any,
) -> "Result":
    """Search, write the pictures that are asked for, and give what is to be printed."""
    from multiway.analysis.figures import graph_plots
    from multiway.analysis.searches.search import search
    from multiway.analysis.searches.stability import edge_stability
    from multiway.results.sections import Extended

    extras = {}
    if stability is None and stability_plot is None:
        found = search(table, **options)
    else:
        options |= {} if stability is None else {"samples": stability}
        extras["stability"] = edge_stability(table, seed=seed, **options)
        found = extras["stability"].search
    if plot:
        graph_plots.graph_plot(found).save(plot)
    if path_plot:
        graph_plots.search_path_plot(found).save(path_plot)
    if df_plot:
        graph_plots.fit_df_plot(found).save(df_plot)
    if stability_plot:
        graph_plots.stability_plot(extras["stability"]).save(stability_plot)
    return Extended(found, extras) if extras else found
