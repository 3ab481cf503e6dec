"""`multiway plot`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from multiway.analysis.display_kinds import DISPLAY_KINDS, display_kind, draw
from multiway.app.cli.input import Names, table_input
from multiway.app.cli.output import FigurePath, json_option
from multiway.text import printable

if TYPE_CHECKING:
    from multiway.tables.table import Table


@click.command("plot")
@table_input
@click.argument("model", required=False)
@click.option("--output", "-o", type=FigurePath(), help="The figure: .png, .svg or .pdf.")
@click.option("--kind", default="mosaic", metavar="NAME", help=f"{', '.join(DISPLAY_KINDS)}.")
@click.option("--show", "variables", type=Names(), help="The variables to draw, in order.")
@click.option("--across", type=Names(), help="The variables that split left to right.")
@click.option("--by", type=Names(), help="The variables whose levels are the strata.")
@click.option("--response", metavar="NAME", help="The response of a double-decker plot.")
@click.option("--independence", metavar="NAME", help="marginal, conditional, joint or mutual.")
@click.option("--order", metavar="NAME", help="correspondence, to sort the levels.")
@click.option("--area", metavar="NAME", help="observed or expected.")
@click.option("--shading", metavar="NAME", help="calibrated, bonferroni, classic, none, or as 2,4.")
@click.option("--residuals", metavar="KIND", help="pearson, deviance, adjusted, ...")
@click.option("--counts/--no-counts", default=None, help="Whether tiles show their counts.")
@click.option("--level", type=float, help="The confidence of intervals, rings and envelopes.")
@click.option("--samples", type=int, help="Simulated tables for an envelope.")
@click.option("--seed", type=click.IntRange(min=0), help="Their seed.")
@click.option("--title", help="A title; '' for no heading.")
@click.option("--size", type=float, nargs=2, metavar="WIDTH HEIGHT", help="In inches.")
@click.option("--dpi", type=float, help="The resolution of a PNG; by default 200.")
@json_option
def command(
    table: "Table",
    model: str | None,
    output: Path | None,
    kind: str,
    dpi: float | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Draw the mosaic, or another display, of the table or of a MODEL fitted to it."""
    from multiway.models.fitting import fit

    if output is None and not as_json:
        raise click.UsageError("name the figure with -o, such as -o mosaic.png")
    taken = display_kind(kind).options
    for name, value in options.items():
        if value is not None and name not in taken:
            flag = "show" if name == "variables" else name
            raise click.UsageError(f"--{flag} does not apply to --kind {kind}")
    if "," in (options["shading"] or ""):
        options["shading"] = options["shading"].split(",")

    source = table if model is None else fit(table, model)
    plot = draw(kind, source, **options)
    if output is not None:
        plot.save(output, dpi=dpi)
    if as_json:
        file = None if output is None else str(output)
        result = {"kind": kind, "file": file, **plot.to_dict(), "notes": source.notes}
        click.echo(json.dumps(result, allow_nan=False))
    else:
        lines = [f"Wrote {output}: {plot.title}", *(f"Note: {note}" for note in source.notes)]
        click.echo("\n".join(map(printable, lines)))
