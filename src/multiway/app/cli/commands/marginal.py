"""`multiway marginal`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from multiway.app.cli.input import Names, table_input
from multiway.app.cli.options import seed_option
from multiway.app.cli.output import json_option, show

if TYPE_CHECKING:
    from multiway.constraints import Constraint
    from multiway.results.base import Result
    from multiway.tables.table import Table

_CAZZARO = ("double-uniform", "double-linear", "continuation-symmetry")


def _constraint(
    flag: str, metavar: str, help: str
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    return click.option(flag, type=Names(), multiple=True, metavar=metavar, help=help)


@click.command("marginal")
@table_input
@_constraint("--homogeneity", "A,B,...", "These variables have the same distribution.")
@_constraint("--odds-ratios", "A,B[,KIND[,MODEL]]", "Constrain the odds ratios of A and B.")
@_constraint("--logits", "A,B,...", "Model the logits of a response or its repeated measures.")
@_constraint("--independence", "A,B", "A and B are independent in their margin.")
@_constraint("--stochastic-order", "A,B,...", "Each is stochastically above the one before.")
@_constraint("--bidirected", "A:B,B:C,D", "The edges of a graph of marginal independence.")
@click.option("--by", type=Names(), default=[], help="Strata, or explanatory variables.")
@click.option("--kind", help="local, global, continuation, reverse-continuation, or a pair.")
@click.option(
    "--model",
    help="For odds ratios: zero, uniform, row, column, free, positive, negative, "
    f"{', '.join(_CAZZARO)}. For logits: text such as 'Sex + Lin(Occasion)'.",
)
@click.option("--across", help="Odds ratios across strata: separate, equal, or a model.")
@click.option("--event", metavar="LEVEL", help="The level whose logit is modelled.")
@click.option("--working-model", metavar="MODEL", help="A loglinear model to stay within.")
@click.option("--sandwich", is_flag=True, help="Allow for a wrong working model in the errors.")
@click.option("--fixed", type=Names(), default=[], help="The margin that sampling fixed.")
@click.option("--estimator", default="ml", help="ml, minimum-chi-squared, neyman or gsk.")
@click.option("--starts", type=int, help="The number of starting points.")
@seed_option("random starts and chi-bar-squared")
@click.option("--quantities", is_flag=True, help="Also print the fitted odds ratios or logits.")
@click.option("--tests", is_flag=True, help="Also print Wald and score tests, or order tests.")
@click.option("--profile", metavar="NAME", multiple=True, help="A coefficient's profile interval.")
@click.option("--residuals", metavar="KIND", help="Also print each cell: pearson, adjusted, ...")
@json_option
def command(
    table: "Table",
    working_model: str | None,
    quantities: bool,
    tests: bool,
    profile: Sequence[str],
    residuals: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Fit constraints on margins, logits and odds ratios. Give as many as hold together."""
    from multiway.models.marginal import fit_marginal
    from multiway.results.sections import CellList, Extended
    from multiway.results.test import Tests

    fitting = {n: options.pop(n) for n in ("sandwich", "fixed", "estimator", "starts", "seed")}
    fit = fit_marginal(table, _constraints(**options), model=working_model, **fitting)
    extras: dict[str, Result] = {}
    if quantities:
        extras["quantities"] = fit.quantities()
    if tests and not fit.family.regular:
        extras["tests"] = fit.order_tests()
    elif tests:
        alone = table.weighted or fitting["sandwich"] or fitting["estimator"] != "ml"
        found = (fit.wald_test(),) if alone else (fit.wald_test(), fit.score_test())
        extras["tests"] = Tests("Tests of the constraints", found)
    extras |= {f"profile of {name}": fit.interval(name) for name in profile}
    if residuals:
        extras["cells"] = CellList(f"Cells, with {residuals} residuals", fit.cells(residuals))
    show(Extended(fit, extras), as_json)


def _constraints(by: list[str], **given: Any) -> "list[Constraint]":
    from multiway import constraints as c

    users = {"kind": "odds_ratios logits", "model": "odds_ratios logits", "event": "logits"}
    for option, names in (users | {"across": "odds_ratios"}).items():
        if given[option] is not None and not any(given[name] for name in names.split()):
            flags = " or ".join(f"--{name.replace('_', '-')}" for name in names.split())
            raise click.UsageError(f"--{option} goes with {flags}")
    if by and given["bidirected"]:
        raise click.UsageError("--bidirected takes no --by")
    if any(len(names) != 2 for names in given["independence"]):
        raise click.UsageError("--independence takes two variables, as A,B")

    def chosen(*names: str) -> dict[str, Any]:
        return {name: given[name] for name in names if given[name] is not None}

    found = [
        *(c.homogeneity(*names, by=by) for names in given["homogeneity"]),
        *(c.logits(*names, by=by, **chosen("kind", "model", "event")) for names in given["logits"]),
        *(c.independence(x, y, given=by) for x, y in given["independence"]),
        *(c.stochastic_order(*names, by=by) for names in given["stochastic_order"]),
        *(c.bidirected([_ends(edge) for edge in edges]) for edges in given["bidirected"]),
    ]
    for words in given["odds_ratios"]:
        found += _odds_ratios(words, by, chosen("kind", "model", "across"))
    if not found:
        raise click.UsageError("give a constraint, such as --homogeneity A,B or --odds-ratios A,B")
    return found


def _odds_ratios(words: list[str], by: list[str], options: dict[str, Any]) -> "list[Constraint]":
    from multiway import constraints as c

    if not 2 <= len(words) <= 4:
        raise click.UsageError("--odds-ratios takes A,B and perhaps a kind and a model")
    row, col = words[:2]
    options |= zip(("kind", "model"), words[2:], strict=False)
    if options.get("model") not in _CAZZARO:
        return [c.odds_ratios(row, col, by=by, **options)]
    if len(options) > 1:
        raise click.UsageError(f"--model {options['model']} takes no --kind or --across")
    if options["model"] == "continuation-symmetry":
        return [c.continuation_symmetry(row, col, by=by)]
    double = c.double_uniform if options["model"] == "double-uniform" else c.double_linear
    return double(row, col, by=by)


def _ends(edge: str) -> list[str]:
    return [name.strip() for name in edge.split(":")]
