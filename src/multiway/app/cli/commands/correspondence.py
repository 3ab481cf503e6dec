"""multiway correspondence"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from multiway.app.cli.input import Names, table_input
from multiway.app.cli.options import plot_option
from multiway.app.cli.output import json_option, show

if TYPE_CHECKING:
    from multiway.tables.table import Table


@click.command("correspondence")
@table_input
@click.option("--rows", type=Names(), help="Variables whose combinations are the rows.")
@click.option("--columns", type=Names(), help="Variables whose combinations are the columns.")
@plot_option("the map")
@click.option(
    "--dimensions", type=(int, int), metavar="X Y", help="The axes of the map.  [default: 1 2]"
)
@json_option
def command(
    table: "Table",
    rows: list[str] | None,
    columns: list[str] | None,
    plot: Path | None,
    dimensions: tuple[int, int] | None,
    as_json: bool,
) -> None:
    """Correspondence analysis: simple for two variables, multiple for more."""
    from multiway.models.correspondence import correspondence

    result = correspondence(table, rows=rows, columns=columns)
    if plot is not None:
        from multiway.analysis.figures.association_plots import correspondence_plot

        correspondence_plot(result, dimensions=dimensions).save(plot)
    show(result, as_json)
