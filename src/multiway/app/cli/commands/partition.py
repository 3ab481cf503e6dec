"""`multiway partition`."""

from typing import TYPE_CHECKING

import click

from multiway.app.cli.input import Names, table_input
from multiway.app.cli.output import json_option, show

if TYPE_CHECKING:
    from multiway.tables.table import Table


@click.command("partition")
@table_input
@click.argument("model", default="mutual")
@click.option("--by", type=Names(), default=[], help="Fit MODEL within each stratum of these.")
@click.option("--orders", is_flag=True, help="Test all the terms of each order together.")
@click.option("--terms", is_flag=True, help="Test each partial association.")
@click.option("--order", type=int, help="With --terms, only the terms of this order.")
@json_option
def command(
    table: "Table",
    model: str,
    by: list[str],
    orders: bool,
    terms: bool,
    order: int | None,
    as_json: bool,
) -> None:
    """Split G² by variable, by stratum, by order of interaction or by term."""
    from multiway.analysis import partitions

    if bool(by or model != "mutual") + orders + bool(terms or order) > 1:
        raise click.UsageError("choose one of MODEL with --by, --orders and --terms")
    if orders:
        show(partitions.k_way_tests(table), as_json)
    elif terms or order:
        show(partitions.partial_associations(table, order=order), as_json)
    else:
        show(partitions.partition(table, model, by=by), as_json)
