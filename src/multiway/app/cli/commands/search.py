"""`multiway search`."""

from typing import TYPE_CHECKING, Any

import click

from multiway.app.cli.input import table_input
from multiway.app.cli.output import json_option, show
from multiway.app.cli.search_options import search_options, searched

if TYPE_CHECKING:
    from multiway.tables.table import Table


@click.command("search")
@table_input
@click.option("--criterion", default="bic", show_default=True, help="bic, aic, test or bayes.")
@click.option("--direction", default="both", show_default=True, help="both, forward or backward.")
@click.option("--start", metavar="MODEL", help="The model to start from.")
@click.option("--forced", metavar="TERMS", multiple=True, help="Terms that must stay, as A:B.")
@click.option("--forbidden", metavar="TERMS", multiple=True, help="Terms that may not enter.")
@click.option("--response", metavar="VARIABLE", help="Explain this variable by the others.")
@click.option("--decomposable/--any-model", default=None, help="Which models to search.")
@click.option("--max-clique", type=int, help="The most variables in one term.")
@click.option("--alpha", default=0.05, show_default=True, help="The level for --criterion test.")
@click.option("--prior", default=1.0, show_default=True, help="Its records, for --criterion bayes.")
@search_options
@json_option
def command(table: "Table", as_json: bool, **options: Any) -> None:
    """Find a good model by adding and removing terms."""
    show(searched(table, **options), as_json)
