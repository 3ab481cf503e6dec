"""`multiway graph`."""

from collections.abc import Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from multiway.app.cli.input import Names, table_input
from multiway.app.cli.options import plot_option, seed_option
from multiway.app.cli.output import OutputPath, json_option, show

if TYPE_CHECKING:
    from multiway.results.base import Result
    from multiway.results.fit import Fit
    from multiway.tables.table import Table

Groups = Sequence[list[str]]


@click.command("graph")
@table_input
@click.argument("model", required=False)
@click.option("--arrow", "arrows", type=Names(), multiple=True, help="A,B for A → B; no MODEL.")
@click.option("--line", "lines", type=Names(), multiple=True, help="A,B for A – B; no MODEL.")
@click.option("--block", "blocks", type=Names(), multiple=True, help="A block; responses last.")
@click.option("--implies", metavar="STATEMENT", multiple=True, help="Ask: 'A _||_ B | C'.")
@click.option("--collapse", type=Names(), help="Ask whether this pair's association survives...")
@click.option("--over", type=Names(), help="...summing these variables out.")
@click.option("--simpson", is_flag=True, help="Also look for Simpson reversals.")
@click.option("--evidence", is_flag=True, help="Also print the evidence for each edge.")
@click.option("--margin", type=Names(), help="Also test the fit on a margin.")
@plot_option("the graph")
@plot_option("a graph for each context", "--split-plot")
@click.option("--synthetic", type=OutputPath(), help="Write records drawn from the fit as CSV.")
@click.option("--records", type=int, help="How many; by default as many as were fitted.")
@seed_option("those records")
@json_option
def command(
    table: "Table",
    model: str | None,
    arrows: Groups,
    lines: Groups,
    blocks: Groups,
    plot: Path | None,
    split_plot: Path | None,
    synthetic: Path | None,
    records: int | None,
    seed: int,
    as_json: bool,
    **questions: Any,
) -> None:
    """Fit MODEL, or a graph of arrows and lines, and read its independences.

    With neither, the model is the best that a search finds.
    """
    from multiway.analysis.figures import graph_plots
    from multiway.analysis.synthetic import synthetic_records
    from multiway.io.writing import write_rows
    from multiway.results.sections import Extended

    fitted = _fitted(table, model, arrows, lines, blocks)
    extras = _answers(fitted, **questions)
    if split_plot:
        graph_plots.split_graph_plot(fitted).save(split_plot)
    if plot:
        graph_plots.graph_plot(fitted).save(plot)
    if synthetic:
        frame = synthetic_records(fitted, records, seed=seed)
        write_rows(chain([frame.columns], frame.itertuples(False, None)), synthetic)
    show(Extended(fitted, extras), as_json)


def _fitted(
    table: "Table", model: str | None, arrows: Groups, lines: Groups, blocks: Groups
) -> "Fit":
    from multiway.analysis.searches.search import search
    from multiway.models.fitting import as_model, fit

    if not (arrows or lines):
        if model is None and blocks:
            raise click.UsageError("--block needs edges: a MODEL, --arrow or --line")
        if model is None:
            return search(table).best
        return (
            fit(table, as_model(model, table).graph(), blocks=blocks)
            if blocks
            else fit(table, model)
        )
    if model is not None:
        raise click.UsageError("give either a MODEL or --arrow and --line")
    import networkx as nx

    graph = nx.DiGraph()
    graph.add_nodes_from(chain(*arrows, *lines))
    for path in (*arrows, *lines, *(line[::-1] for line in lines)):
        graph.add_edges_from(pairwise(path))
    return fit(table, graph if arrows else graph.to_undirected(), blocks=blocks or None)


def _answers(
    fitted: "Fit",
    implies: Sequence[str],
    collapse: list[str] | None,
    over: list[str] | None,
    simpson: bool,
    evidence: bool,
    margin: list[str] | None,
) -> "dict[str, Result]":
    from multiway.analysis.collapsibility import collapsibility
    from multiway.analysis.edges import edge_evidence
    from multiway.analysis.graph_reading import read_graph
    from multiway.analysis.reversals import Reversals, simpson_reversals
    from multiway.results.sections import CellList

    extras: dict[str, Result] = {"graph": read_graph(fitted, implies)}
    if collapse or over:
        if not (collapse and over) or len(collapse) != 2:
            raise click.UsageError("ask as --collapse A,B --over C")
        extras["collapsibility"] = collapsibility(fitted, *collapse, over=over)
    if simpson:
        extras["simpson"] = Reversals(simpson_reversals(fitted.table))
    if evidence:
        extras["evidence"] = edge_evidence(fitted)
    if margin:
        if not hasattr(fitted, "margin"):
            raise click.UsageError("--margin is for a hierarchical or a directed model")
        extras["margin"] = seen = fitted.margin(*margin)
        extras["cells"] = CellList("Its cells, with adjusted residuals", seen.cells())
    return extras
