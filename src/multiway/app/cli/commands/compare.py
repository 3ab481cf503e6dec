"""`multiway compare`."""

from typing import TYPE_CHECKING

import click

from multiway.app.cli.input import table_input
from multiway.app.cli.output import json_option, show

if TYPE_CHECKING:
    from multiway.tables.table import Table


@click.command("compare")
@table_input
@click.argument("models", nargs=-1, required=True)
@json_option
def command(table: "Table", models: tuple[str, ...], as_json: bool) -> None:
    """Set MODELS side by side, testing those that are nested."""
    from multiway.analysis.comparison import compare
    from multiway.models.fitting import fit

    show(compare([fit(table, model) for model in models]), as_json)
