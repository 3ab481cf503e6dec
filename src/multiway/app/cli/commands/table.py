"""`multiway table`."""

from pathlib import Path
from typing import Any

import click

from multiway.app.cli.input import Names, by_variable, table_input
from multiway.app.cli.output import OutputPath, json_option, show


@click.command()
@table_input
@click.option("--rows", type=Names(), help="The variables down the side.")
@click.option("--columns", type=Names(), help="The variables across the top.")
@click.option("--select", multiple=True, metavar="A=x[,y]", help="Keep only these levels.")
@click.option("--proportions", is_flag=True, help="Show shares of the total.")
@click.option("--given", type=Names(), help="Show shares within the cells of these variables.")
@click.option("--output", "-o", type=OutputPath(), help="Write a row per cell to this CSV file.")
@json_option
def command(
    table: Any,
    rows: list[str] | None,
    columns: list[str] | None,
    select: tuple[str, ...],
    proportions: bool,
    given: list[str] | None,
    output: Path | None,
    as_json: bool,
) -> None:
    """Show a file as a flat table of counts."""
    from multiway.io.writing import write_csv

    if output is not None and output.suffix.lower() != ".csv":
        raise click.UsageError(f"--output writes CSV, so its name must end in .csv, not {output}")
    for name, labels in by_variable("--select", select).items():
        table = table.select({name: labels[0] if len(labels) == 1 else labels})
    if rows and columns:
        table = table.margin(*rows, *columns)
    if proportions or given:
        table = table.proportions(given=given or ())
    shown = table.flat(rows, columns) if rows or columns else table
    if output is not None:
        write_csv(shown.table if rows or columns else table, output)
    show(shown, as_json)
