"""`multiway regress`."""

from typing import TYPE_CHECKING, Any

import click

from multiway.app.cli.input import by_variable, table_input, with_column
from multiway.app.cli.output import json_option, show
from multiway.app.cli.regression import coding_options

if TYPE_CHECKING:
    from multiway.tables.table import Table

# For each method: its function's module and name, and the options that it takes.
_METHODS = {
    "conditional": ("matched", "conditional_logit", "within event exact"),
    "quasi": ("overdispersed", "quasi_likelihood", "within family event"),
    "zero-inflated": ("overdispersed", "zero_inflated", "zeros"),
    "gee": ("clustered", "gee", "within repeated correlation family event"),
    "random-intercept": ("clustered", "random_intercept", "within repeated event"),
}


@click.command("regress")
@table_input
@click.argument("formula")
@click.option("--method", type=click.Choice(list(_METHODS)), required=True)
@click.option("--within", metavar="VARIABLE", help="What names the matched sets or the clusters.")
@click.option("--repeated", metavar="Visit=A,B,...", help="Or the variables of the occasions.")
@click.option("--family", help="For quasi and gee: binomial or poisson.")
@click.option("--correlation", help="For gee: exchangeable or independence.")
@click.option("--zeros", metavar="TERMS", help="For zero-inflated: the extra zeros' predictors.")
@click.option("--exact", metavar="COEFFICIENT", help="For conditional: exact inference on this.")
@coding_options
@json_option
def command(
    table: "Table",
    formula: str,
    method: str,
    scores: Any,
    reference: Any,
    as_json: bool,
    **given: Any,
) -> None:
    """Regression for matched sets, clusters, repeated answers and overdispersed counts."""
    from importlib import import_module

    from multiway.results.sections import Extended

    module, name, taken = _METHODS[method]
    options = {key: value for key, value in given.items() if value is not None}
    for key in options.keys() - taken.split():
        raise click.UsageError(f"--{key} does not apply to --method {method}")
    if method not in ("quasi", "zero-inflated") and not options.keys() & {"within", "repeated"}:
        raise click.UsageError(
            f"--method {method} needs --within{' or --repeated' * ('repeated' in taken)}"
        )
    table = with_column(table, options.get("within"))
    if "within" in options and method != "conditional":
        options["cluster"] = options.pop("within")
    if "repeated" in options:
        options["repeated"] = by_variable("--repeated", [options["repeated"]])
    exact = options.pop("exact", None)
    function = getattr(import_module(f"multiway.models.logit.{module}"), name)
    fit = function(table, formula, scores=scores, reference=reference, **options)
    show(Extended(fit, {"exact": fit.exact(exact)} if exact else {}), as_json)
