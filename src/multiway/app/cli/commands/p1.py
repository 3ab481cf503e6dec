"""multiway p1"""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from multiway.app.cli.input import ReadingOption, table_input
from multiway.app.cli.options import plot_option
from multiway.app.cli.output import InputPath, json_option, show

if TYPE_CHECKING:
    from multiway.tables.table import Table

_FORM = ("layout", "sheet", "header", "separator", "decimal", "encoding")


def _keeping_node_names(reading: Callable[..., Any]) -> Callable[..., Any]:
    """Above `table_input`: the two columns of an edge list are read although they look like ids."""

    @wraps(reading)
    def naming(file: Path, **options: Any) -> Any:
        from multiway.io.reading import columns

        prefix = ReadingOption.prefix
        if options[f"{prefix}variables"] is None and file.is_file():
            names = columns(file, **{name: options[prefix + name] for name in _FORM})
            options[f"{prefix}variables"] = names if len(names) == 2 else None
        return reading(file=file, **options)

    return naming


@click.command("p1")
@_keeping_node_names
@table_input
@click.option(
    "--nodes",
    type=InputPath(),
    is_eager=True,
    help="A file whose first column names every node, those without ties too.",
)
@click.option("--blocks", metavar="COLUMN", help="The column of that file with each node's block.")
@click.option(
    "--block-effects",
    type=click.Choice(["same", "pairs"]),
    default="same",
    show_default=True,
    help="One effect of sharing a block, or one for each pair of blocks.",
)
@click.option("--reciprocity/--no-reciprocity", default=True, help="Whether ties attract a return.")
@plot_option("the node effects")
@json_option
def command(
    table: "Table",
    nodes: Path | None,
    blocks: str | None,
    plot: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """The p1 model of a directed network. FILE lists the ties, as sender and receiver."""
    from multiway.errors import check_choice
    from multiway.io.records import read_frame
    from multiway.models.p1 import p1

    if nodes is not None:
        frame = read_frame(nodes)
        frame = frame[frame.iloc[:, 0].notna()]
        options["nodes"] = frame.iloc[:, 0].to_list()
        if blocks is not None:
            check_choice("column", blocks, frame.columns)
            options["blocks"] = dict(zip(options["nodes"], frame[blocks], strict=True))
    elif blocks is not None:
        raise click.UsageError("--blocks names a column of the file given with --nodes")
    fit = p1(table, **options)
    if plot is not None:
        from multiway.analysis.figures.hidden_plots import p1_plot

        p1_plot(fit).save(plot)
    show(fit, as_json)
