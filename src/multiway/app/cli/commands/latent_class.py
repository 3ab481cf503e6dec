"""multiway latent-class"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from multiway.app.cli.input import Names, table_input
from multiway.app.cli.options import plot_option, seed_option
from multiway.app.cli.output import json_option, show
from multiway.app.cli.terms import values_by_variable

if TYPE_CHECKING:
    from multiway.tables.table import Table


@click.command("latent-class")
@table_input
@click.option(
    "--classes", "-k", type=int, help="The number of classes; by default, compare several."
)
@click.option("--most", type=int, default=5, show_default=True, help="The most classes to compare.")
@click.option("--covariates", type=Names(), default=[], help="Variables that predict membership.")
@click.option("--scores", multiple=True, metavar="A=1,2,5", help="A covariate that acts linearly.")
@click.option("--starts", type=int, help="Random starts.  [default: 20, or 100 for a small table]")
@click.option(
    "--samples",
    type=int,
    help="Tables for the bootstrap: of the fit, or between numbers of classes (99; 0 for none).",
)
@seed_option("the starts and the bootstrap")
@click.option("--posteriors", is_flag=True, help="List each pattern's chance of each class.")
@plot_option("the classes")
@json_option
def command(
    table: "Table",
    classes: int | None,
    most: int,
    scores: tuple[str, ...],
    samples: int | None,
    posteriors: bool,
    plot: Path | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Latent classes that explain the association of the items, and how many there are."""
    from multiway.models.latent_class import choose_classes, latent_class
    from multiway.models.patterns import pattern_list
    from multiway.results.sections import Extended

    options["scores"] = values_by_variable("--scores", scores)
    result: Any
    extras: dict[str, Any] = {}
    if classes is None:
        result = choose_classes(table, most, samples=99 if samples is None else samples, **options)
        fit = extras["best"] = result.best
    else:
        result = fit = latent_class(table, classes, **options)
        if samples:
            extras["bootstrap"] = fit.bootstrap(samples, seed=options["seed"])
    if posteriors:
        extras["posteriors"] = pattern_list("Posterior chances", fit.posteriors)
    if plot is not None:
        from multiway.analysis.figures.hidden_plots import latent_class_plot

        latent_class_plot(fit).save(plot)
    show(Extended(result, extras), as_json)
