"""`multiway rank`."""

from typing import TYPE_CHECKING, Any

import click

from multiway.app.cli.input import table_input
from multiway.app.cli.output import json_option, show
from multiway.app.cli.terms import scores_option

if TYPE_CHECKING:
    from multiway.tables.table import Table


@click.command("rank")
@table_input
@click.option("--by", metavar="VARIABLE", help="The layers of a three-way table.")
@click.option("--criterion", type=click.Choice(["bic", "aic"]), default="bic", show_default=True)
@scores_option
@json_option
def command(table: "Table", as_json: bool, **options: Any) -> None:
    """Fit and rank the usual models for an ordinal, square or layered table."""
    from multiway.analysis.searches.model_families import rank_models

    show(rank_models(table, **options), as_json)
