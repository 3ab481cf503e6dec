"""multiway recapture"""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from multiway.app.cli.input import Names, ReadingOption, table_input
from multiway.app.cli.options import level_option, plot_option
from multiway.app.cli.output import json_option, show
from multiway.errors import InputError, check_choice

_FORM = ("sheet", "header", "separator", "decimal", "encoding")


def _histories_or_ids(command: Callable[..., Any]) -> Callable[..., Any]:
    """Like `table_input`, but with --ids the columns of FILE are passed on untabulated."""
    tabulating = table_input(command)

    @wraps(tabulating)
    def reading(file: Path, ids: bool, **options: Any) -> Any:
        if not ids:
            try:
                return tabulating(file=file, **options)
            except InputError as error:
                if "no column holds categories" not in str(error):
                    raise
                raise InputError(f"{error}, or give --ids if each column is a list") from error
        from multiway.io.records import read_frame

        given = ReadingOption.taken_from(options)
        frame = read_frame(file, **{name: given.pop(name) for name in _FORM})
        lists = given.pop("variables") or frame.columns
        if unused := [name for name, value in given.items() if value]:
            raise click.UsageError(f"--{unused[0].replace('_', '-')} does not apply to --ids")
        for name in lists:
            check_choice("column", name, frame.columns)
        return command(table={name: frame[name] for name in lists}, **options)

    return reading


@click.command("recapture")
@_histories_or_ids
@click.argument("model", required=False)
@click.option("--ids", is_flag=True, help="Each column of FILE holds the ids on one list.")
@click.option(
    "--heterogeneity",
    type=click.Choice(["darroch", "chao"]),
    help="Let catchability vary; chao gives a lower bound.",
)
@click.option("--constrained", is_flag=True, help="Impose the moment constraints on it.")
@click.option("--by", type=Names(), default=[], help="Variables that form strata.")
@level_option
@click.option("--order", type=int, help="When ranking, the most lists in a term.")
@click.option("--criterion", type=click.Choice(["bic", "aic"]), default="bic", help="What ranks.")
@plot_option("the estimate")
@json_option
def command(table: Any, plot: Path | None, as_json: bool, **options: Any) -> None:
    """The size of a population, from the overlap of lists.

    MODEL is the lists' dependence, such as '[A,B][C]' or independence; or equal, behaviour, M0,
    Mt, Mh, Mth or Mb. Without one, all hierarchical models are ranked.
    """
    from multiway.models.recapture import recapture

    result = recapture(table, **options)
    if plot is not None:
        from multiway.analysis.figures.hidden_plots import recapture_plot

        recapture_plot(result).save(plot)
    show(result, as_json)
