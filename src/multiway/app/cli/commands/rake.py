"""`multiway rake`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from multiway.app.cli.input import input_rows, table_input
from multiway.app.cli.output import InputPath, OutputPath, json_option, show
from multiway.app.cli.terms import values_by_variable

if TYPE_CHECKING:
    from multiway.models.raking import RakedTable
    from multiway.tables.table import Table


@click.command("rake")
@table_input
@click.option(
    "--target",
    multiple=True,
    metavar="A=x:40,y:60",
    help="A variable's totals, by label or in the order of its levels.",
)
@click.option(
    "--targets",
    multiple=True,
    type=InputPath(),
    is_eager=True,
    help="A file with the totals of one margin, laid out like any table.",
)
@click.option("--se", is_flag=True, help="Also print the standard errors.")
@click.option("--output", "-o", type=OutputPath(), help="Write the raked table to a CSV file.")
@click.option("--weights-to", type=OutputPath(), help="Write FILE's rows with a raked_weight.")
@json_option
def command(
    table: "Table",
    target: tuple[str, ...],
    targets: tuple[Path, ...],
    se: bool,
    output: Path | None,
    weights_to: Path | None,
    as_json: bool,
) -> None:
    """Scale the table to known margins, keeping its odds ratios."""
    from multiway.io.writing import write_csv, write_rows
    from multiway.models.raking import rake

    margins: dict[Any, Any] = dict(values_by_variable("--target", target))
    for margin in (_read_targets(path, table) for path in targets):
        if margins.setdefault(margin.variables, margin) is not margin:
            raise click.UsageError(f"two files give targets for {', '.join(margin.variables)}")
    if not margins:
        raise click.UsageError("give the totals to meet with --target or --targets")
    if output and weights_to and output.resolve() == weights_to.resolve():
        raise click.UsageError("--output and --weights-to must be different files")
    raked = rake(table, margins)
    result = raked.with_errors() if se else raked
    if weights_to is not None:
        write_rows(_weighted_rows(raked), weights_to)
    if output is not None:
        write_csv(raked, output)
    show(result, as_json)


def _read_targets(path: Path, table: "Table") -> "Table":
    """The one column that is no variable holds the totals, whatever its name."""
    from multiway.io.reading import read
    from multiway.io.records import read_frame

    others = [name for name in read_frame(path) if name not in table.variables]
    return read(path, count=others[0] if len(others) == 1 else None)


def _weighted_rows(raked: "RakedTable") -> Any:
    weight = click.get_current_context().meta["reading"][1]["weight"]
    rows = input_rows([weight] if weight else [])
    name = "raked_weight"
    while name in rows:
        name += "_"
    rows[name] = raked.weights(rows, weight=weight)
    yield list(rows)
    yield from rows.astype(object).where(rows.notna(), None).itertuples(index=False)
