"""`multiway analyze`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from multiway.app.cli.input import table_input
from multiway.app.cli.output import OutputPath, json_option, show

if TYPE_CHECKING:
    from multiway.tables.table import Table


@click.command("analyze")
@table_input
@click.option("--response", metavar="VARIABLE", help="Explain this variable by the others.")
@click.option("--report", type=OutputPath(), help="Also write one HTML page, with the mosaic.")
@json_option
def command(table: "Table", response: str | None, report: Path | None, as_json: bool) -> None:
    """Find the best model, and say what it means and where it fails."""
    from multiway.analysis.analyze import analyze

    analysis = analyze(table, response=response)
    if report is not None:
        from multiway.app.report import write_report

        source = Path(click.get_current_context().params["file"])
        write_report(analysis, report, title=f"Analysis of {source.name}")
    show(analysis, as_json)
