"""The options that structured terms need: scores, covariates and their plots."""

from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from multiway.app.cli.input import by_variable, input_rows, split_names
from multiway.app.cli.options import plot_option
from multiway.app.cli.output import InputPath

if TYPE_CHECKING:
    from multiway.results.fit import Fit
    from multiway.tables.table import Table

scores_option = click.option(
    "--scores",
    multiple=True,
    metavar="A=1,2,5",
    callback=lambda ctx, param, texts: values_by_variable("--scores", texts),
    help="A variable's scores for Lin, in order or as label:score.",
)


def values_by_variable(option: str, texts: Sequence[str]) -> dict[str, Any]:
    """`A=1,2` as a list of values for A, and `A=x:1,y:2` as a mapping from its labels."""
    found: dict[str, Any] = {}
    for name, items in by_variable(option, texts).items():
        pairs = (item.rpartition(":") for item in items)
        labelled = {label.strip(): value for label, colon, value in pairs if colon}
        if labelled and len(labelled) < len(items):
            raise click.UsageError(f"{option} {name}: give every value its own label, or none")
        found[str(name)] = labelled or items
    return found


class _Covariate(click.ParamType):  # type: ignore[type-arg]
    """A name with its source: None for a column of FILE, a list of values, or a path."""

    name = "NAME[=FILE|=1,0,...]"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        name, equals, source = (part.strip() for part in value.partition("="))
        if not equals:
            return name, None
        if "," in source and not Path(source).suffix[1:].isalpha():
            return name, split_names(source)
        return name, InputPath().convert(source, param, ctx)


def term_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Below `table_input`: the command receives `fit`'s `scores`, `covariates`, `score_weights`."""

    @scores_option
    @click.option(
        "--covariates",
        multiple=True,
        type=_Covariate(),
        is_eager=True,
        help="Cell values for a term or for Topo: a column of FILE or of another file, or a list.",
    )
    @click.option(
        "--score-weights",
        type=click.Choice(["marginal", "uniform"]),
        default="marginal",
        help="How the scores of RC are normalised.",
    )
    @wraps(command)
    def with_terms(table: "Table", covariates: Sequence[tuple[str, Any]], **options: Any) -> Any:
        values = {name: _cell_values(table, name, source) for name, source in covariates}
        return command(table=table, covariates=values, **options)

    return with_terms


def term_plot_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """The command receives `score_plot` and `layer_plot`, to hand to `save_term_plots`."""
    layers = plot_option("the layer effects", "--layer-plot")
    scores = plot_option("the scores of RC", "--score-plot")
    return scores(layers(command))


def save_term_plots(fit: "Fit", score_plot: Path | None, layer_plot: Path | None) -> None:
    """Write the figures that were asked for."""
    if score_plot or layer_plot:
        from multiway.analysis.figures import association_plots as plots

        wanted = (plots.score_plot, score_plot), (plots.layer_plot, layer_plot)
        for plot, path in [(draw(fit), path) for draw, path in wanted if path]:
            plot.save(path)


def _cell_values(table: "Table", name: str, source: Path | list[str] | None) -> Any:
    from multiway.io.records import read_frame

    if name in table.variables:
        raise click.UsageError(f"{name} is a variable of the table; choose the others with -v")
    if isinstance(source, list):
        return source
    rows = input_rows() if source is None else read_frame(source)
    variables = [variable for variable in table.variables if variable in rows]
    if name not in rows or not variables:
        raise click.UsageError(
            f"{source or 'FILE'} must have a column {name} beside those of the table's variables"
        )
    rows = rows.dropna(subset=variables).drop_duplicates([*variables, name])
    return rows.set_index(variables)[name]
