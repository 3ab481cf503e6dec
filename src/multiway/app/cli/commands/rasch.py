"""multiway rasch"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from multiway.app.cli.input import table_input
from multiway.app.cli.options import plot_option
from multiway.app.cli.output import json_option, show

if TYPE_CHECKING:
    from multiway.tables.table import Table


@click.command("rasch")
@table_input
@click.option(
    "--cut",
    type=int,
    multiple=True,
    help="A score that ends a group in Andersen's test; repeatable.",
)
@click.option("--moments", is_flag=True, help="Check the Cressie-Holland moment constraints.")
@click.option("--persons", is_flag=True, help="List the ability for each pattern of answers.")
@plot_option("the person-item map")
@json_option
def command(
    table: "Table",
    cut: tuple[int, ...],
    moments: bool,
    persons: bool,
    plot: Path | None,
    as_json: bool,
) -> None:
    """Item difficulties and person abilities under the Rasch model."""
    from multiway.models.patterns import pattern_list
    from multiway.models.rasch import rasch
    from multiway.results.sections import Extended

    fit = rasch(table)
    extras: dict[str, Any] = {}
    if cut:
        extras["andersen"] = fit.andersen(cut)
    if moments:
        extras["moments"] = fit.moments()
    if persons:
        extras["persons"] = pattern_list("Abilities by pattern", fit.persons)
    if plot is not None:
        from multiway.analysis.figures.hidden_plots import rasch_plot

        rasch_plot(fit).save(plot)
    show(Extended(fit, extras), as_json)
