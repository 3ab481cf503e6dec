"""`multiway bayes` and its subcommands."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from multiway.app.cli.input import Names, table_input
from multiway.app.cli.options import level_option, seed_option
from multiway.app.cli.output import OutputPath, json_option, show

if TYPE_CHECKING:
    from multiway.tables.table import Table

_seed = seed_option("the draws")
_samples = click.option("--samples", default=1000, show_default=True, help="Draws in each chain.")
_prior_sd = click.option("--prior-sd", default=2.5, show_default=True, help="Of each effect.")
_x, _y = click.argument("x", required=False), click.argument("y", required=False)


@click.group("bayes")
def command() -> None:
    """Posteriors, smoothing, Bayes factors and model probabilities."""


@command.command()
@table_input
@click.argument("name")
@_x
@_y
@click.option("--prior", type=float, help="Added to each cell; by default 2 over all cells.")
@level_option
@_seed
@json_option
def measure(table: "Table", name: str, prior: float | None, as_json: bool, **options: Any) -> None:
    """A credible interval for the measure NAME, such as odds_ratio or gamma, of X and Y."""
    from multiway.models.bayes.dirichlet import posterior

    show(posterior(table, prior=prior).measure(name, **options), as_json)


@command.command()
@table_input
@click.argument("model", required=False)
@click.option("--method", default="fienberg-holland", show_default=True, help="Or good.")
@click.option("--output", "-o", type=OutputPath(), help="Also write the table as CSV.")
@json_option
def smooth(
    table: "Table", model: str | None, method: str, output: Path | None, as_json: bool
) -> None:
    """Shrink a sparse table towards equal cells, or towards MODEL."""
    from multiway.io.writing import write_csv
    from multiway.models.bayes import smoothing

    smoothed = smoothing.smooth(table, model, method=method)
    if output:
        write_csv(smoothed, output)
    show(smoothed, as_json)


@command.command()
@table_input
@_x
@_y
@click.option("--given", type=Names(), default=[], help="Variables to hold fixed.")
@click.option("--prior", default=1.0, show_default=True, help="Each cell's Dirichlet parameter.")
@click.option("--margins", default="uniform", show_default=True, help="Or summed.")
@json_option
def factor(table: "Table", as_json: bool, **options: Any) -> None:
    """The Bayes factor for association of X and Y."""
    from multiway.models.bayes.factors import bayes_factor

    show(bayes_factor(table, **options), as_json)


@command.command()
@table_input
@click.option("--prior", default=1.0, show_default=True, help="The records that it is worth.")
@click.option("--samples", type=int, help="Steps of each chain, past six variables.")
@_seed
@json_option
def models(table: "Table", as_json: bool, **options: Any) -> None:
    """Posterior probabilities of decomposable models and of edges."""
    from multiway.analysis.searches.model_probabilities import model_probabilities

    show(model_probabilities(table, **options), as_json)


@command.command()
@table_input
@click.argument("model")
@_prior_sd
@_samples
@level_option
@_seed
@json_option
def draws(table: "Table", model: str, as_json: bool, **options: Any) -> None:
    """The posterior of a loglinear MODEL's coefficients, or of a logit such as "Y ~ A + B"."""
    from multiway.models.bayes.parameters import posterior_draws
    from multiway.models.fitting import fit
    from multiway.models.logit import logit

    fitted = logit(table, model) if "~" in model.strip()[1:] else fit(table, model)
    show(posterior_draws(fitted, **options), as_json)


@command.command()
@table_input
@_prior_sd
@click.option("--heterogeneity-sd", default=1.0, show_default=True, help="Its prior's scale.")
@_samples
@level_option
@_seed
@json_option
def population(table: "Table", as_json: bool, **options: Any) -> None:
    """The posterior of a population's size, from capture histories."""
    from multiway.models.bayes.population import population_draws

    show(population_draws(table, **options), as_json)
