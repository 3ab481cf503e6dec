"""multiway bounds"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from multiway.app.cli.input import table_input
from multiway.app.cli.options import plot_option
from multiway.app.cli.output import InputPath, json_option, show

if TYPE_CHECKING:
    from multiway.tables.table import Table


@click.command("bounds")
@table_input
@click.argument("margins", required=False)
@click.option(
    "--with",
    "others",
    type=InputPath(),
    multiple=True,
    is_eager=True,
    help="Another released margin, when FILE is one too; repeatable.",
)
@click.option("--width", default=2, show_default=True, help="List the cells known this closely.")
@click.option("--time-limit", default=60.0, show_default=True, help="Seconds for the programs.")
@plot_option("the bounds")
@json_option
def command(
    table: "Table",
    margins: str | None,
    others: tuple[Path, ...],
    width: int,
    time_limit: float,
    plot: Path | None,
    as_json: bool,
) -> None:
    """What released margins disclose about each cell.

    Give the table with its released MARGINS, such as '[A,B][B,C]'; or give the margins' own files,
    the first as FILE and each other after --with.
    """
    from multiway.io.reading import read
    from multiway.models.bounds import bounds

    if (margins is None) != bool(others):
        raise click.UsageError("give either MARGINS such as '[A,B][B,C]' or files after --with")
    given = [table, *map(read, others)] if others else table
    result = replace(bounds(given, margins, time_limit=time_limit), width=width)
    if plot is not None:
        from multiway.analysis.figures.hidden_plots import bounds_plot

        bounds_plot(result).save(plot)
    show(result, as_json)
