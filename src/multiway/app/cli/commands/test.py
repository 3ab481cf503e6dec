"""`multiway test`."""

from typing import TYPE_CHECKING, Any

import click

from multiway.app.cli.input import Names, by_variable, table_input
from multiway.app.cli.options import level_option, seed_option
from multiway.app.cli.output import json_option, show

if TYPE_CHECKING:
    from multiway.tables.table import Table


@click.command("test")
@table_input
@click.argument("x", required=False)
@click.argument("y", required=False)
@click.option("--given", type=Names(), help="The variables that form strata.")
@click.option("--paired/--unpaired", default=None, help="Whether one thing is measured repeatedly.")
@click.option("--probabilities", type=Names(), metavar="P,Q,...", help="For a single variable.")
@click.option("--scores", multiple=True, metavar="A=1,2,...", help="Scores for the trend tests.")
@click.option("--event", metavar="LEVEL", help="The level of Y whose risk is compared.")
@click.option("--exposed", metavar="LEVEL", help="The level of X that is set against the other.")
@level_option
@click.option("--samples", type=int, help="The number of tables, where a p-value is simulated.")
@seed_option("the simulations")
@json_option
def command(
    table: "Table",
    x: str | None,
    y: str | None,
    given: list[str] | None,
    probabilities: list[str] | None,
    scores: tuple[str, ...],
    as_json: bool,
    **options: Any,
) -> None:
    """Print the classical tests and measures that suit the table.

    X gives the rows and Y the columns, and other variables are summed out unless they are in
    --given. Without X and Y, the last two variables are tested given all the others.
    """
    from multiway.analysis.classical import classical_tests

    by_name = by_variable("--scores", scores).items()
    findings = classical_tests(
        table,
        x,
        y,
        given=given,
        probabilities=None if probabilities is None else _numbers("--probabilities", probabilities),
        scores={str(name): _numbers("--scores", values) for name, values in by_name},
        **options,
    )
    show(findings, as_json)


def _numbers(option: str, texts: list[str]) -> list[float]:
    from fractions import Fraction

    try:
        return [float(Fraction(text) if "/" in text else text) for text in texts]
    except (ValueError, ZeroDivisionError):
        raise click.UsageError(f"{option} takes numbers, not {','.join(texts)!r}") from None
