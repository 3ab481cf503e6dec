"""`multiway simultaneous`."""

from typing import TYPE_CHECKING, Any

import click

from multiway.app.cli.input import Names, table_input
from multiway.app.cli.options import seed_option
from multiway.app.cli.output import json_option, show

if TYPE_CHECKING:
    from multiway.tables.table import Table


@click.command("simultaneous")
@table_input
@click.argument("items", nargs=-1, required=True, type=Names())
@click.option("--group", metavar="VARIABLE", help="Compare two samples; each item is one variable.")
@click.option("--statistic", default="lr", show_default=True, help="lr, score, wald or pooled.")
@click.option("--method", default="auto", help="chi-squared, permutation, exact or simulate.")
@click.option("--level", default=0.95, show_default=True, help="Of the simultaneous intervals.")
@click.option("--samples", type=int, help="The number of random permutations.")
@seed_option("the permutations")
@json_option
def command(table: "Table", items: list[list[str]], as_json: bool, **options: Any) -> None:
    """Test many binary ITEMS for change at once. Give each as a pair: A1,A2 B1,B2."""
    from multiway.inference.classical.simultaneous import simultaneous_homogeneity

    if options["group"] is not None:
        items = [[name] for names in items for name in names]
    show(simultaneous_homogeneity(table, items, **options), as_json)
