"""`multiway logit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from multiway.app.cli.input import Names, table_input
from multiway.app.cli.options import plot_option
from multiway.app.cli.output import json_option, show
from multiway.app.cli.regression import coding_options

if TYPE_CHECKING:
    from multiway.results.base import Result
    from multiway.tables.table import Table


@click.command("logit")
@table_input
@click.argument("formulas", metavar="FORMULA...", nargs=-1, required=True)
@click.option("--kind", help="binary, baseline, adjacent, continuation or cumulative.")
@click.option("--link", default="logit", show_default=True, help="logit, probit or cloglog.")
@coding_options
@click.option("--nonparallel", type=Names(), default=[], help="Effects that differ between cuts.")
@click.option("--odds-ratios", metavar="VARIABLE", help="Also print a predictor's odds ratios.")
@click.option("--predict", is_flag=True, help="Also print each pattern's probabilities.")
@click.option("--effects", type=Names(), help="Also print the probabilities by these predictors.")
@click.option("--terms", is_flag=True, help="Also test each term.")
@click.option("--exact", metavar="COEFFICIENT", help="Also make exact inference on this one.")
@plot_option("the effect plot (of --effects, if given)")
@json_option
def command(
    table: "Table",
    formulas: tuple[str, ...],
    odds_ratios: str | None,
    predict: bool,
    effects: list[str] | None,
    terms: bool,
    exact: str | None,
    plot: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Explain a variable, as in "Survived ~ Class + Gender*Age".

    Several formulas are compared, and the last is shown in full.
    """
    from multiway.models.logit.entry import logits
    from multiway.results.sections import CellList, Extended

    *others, fit = logits(table, formulas, **options)
    extras: dict[str, Result] = {}
    if others:
        from multiway.analysis.comparison import compare

        extras["comparison"] = compare(*others, fit)
    if odds_ratios:
        extras["predictor_odds_ratios"] = fit.odds_ratios(odds_ratios)
    if predict:
        extras["predictions"] = CellList("Predicted probabilities", fit.predict())
    if effects:
        extras["effects"] = CellList("Probabilities, averaged over the rest", fit.effects(*effects))
    if terms:
        extras["terms"] = fit.term_tests()
    if exact:
        extras["exact"] = fit.exact(exact)
    if plot:
        from multiway.analysis.figures.response_plots import effect_plot

        effect_plot(fit, *effects or ()).save(plot)
    show(Extended(fit, extras), as_json)
