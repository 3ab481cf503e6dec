"""`multiway fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from multiway.app.cli.input import Names, table_input
from multiway.app.cli.output import json_option, show
from multiway.app.cli.terms import save_term_plots, term_options, term_plot_options

if TYPE_CHECKING:
    from multiway.results.base import Result
    from multiway.tables.table import Table

MAX_LISTED_RESIDUALS = 2**18


@click.command("fit")
@table_input
@click.argument("model")
@click.option("--sampling", help="poisson, multinomial or product-multinomial.")
@click.option("--fixed", type=Names(), default=[], help="The margin that sampling fixed.")
@click.option("--estimator", default="ml", help="ml, minimum-chi-squared, neyman or gsk.")
@click.option("--coefficients", is_flag=True, help="Also print the coefficients.")
@click.option("--coding", default="sum", show_default=True, help="sum or reference.")
@click.option("--odds-ratios", type=Names(), help="Also print two variables' fitted odds ratios.")
@click.option("--residuals", metavar="KIND", help="Also print each cell: pearson, adjusted, ...")
@click.option("--statistic", help="Also test by another divergence, such as pearson.")
@term_options
@term_plot_options
@json_option
def command(
    table: "Table",
    model: str,
    coefficients: bool,
    coding: str,
    odds_ratios: list[str] | None,
    residuals: str | None,
    statistic: str | None,
    score_plot: Path | None,
    layer_plot: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Fit MODEL, such as "[Hair,Eye][Sex]", "Hair*Eye + Sex" or "two-way"."""
    from multiway.limits import check_limit
    from multiway.models.fitting import fit
    from multiway.results.sections import CellList, Extended

    fitted = fit(table, model, **options)
    extras: dict[str, Result] = {}
    if coefficients or coding != "sum":
        extras["coefficients"] = fitted.estimates(coding)
    if odds_ratios is not None:
        if len(odds_ratios) != 2 or not hasattr(fitted, "odds_ratios"):
            raise click.UsageError("--odds-ratios takes two variables of a loglinear fit, as A,B")
        extras["odds_ratios"] = fitted.odds_ratios(*odds_ratios)
    if residuals:
        check_limit("cells to list", fitted.table.size, MAX_LISTED_RESIDUALS, "take a margin")
        extras["cells"] = CellList(f"Cells, with {residuals} residuals", fitted.cells(residuals))
    if statistic:
        extras["test"] = fitted.test(statistic)
    save_term_plots(fitted, score_plot, layer_plot)
    show(Extended(fitted, extras), as_json)
