"""`analyze`: from a table to its best model and a reading of it in plain words."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from multiway.analysis import plain_words
from multiway.analysis.comparison import Comparison
from multiway.analysis.reversals import simpson_reversals
from multiway.analysis.searches.model_families import rank_models, usual_models
from multiway.analysis.searches.search import search
from multiway.errors import InputError
from multiway.limits import fits_in_array
from multiway.results.base import Result, plain
from multiway.results.fit import Fit
from multiway.results.search import Search
from multiway.tables.table import Table, check_table
from multiway.text import Grid, Summary

if TYPE_CHECKING:
    from multiway.plots.plot import Plot

_MOST_CELLS_SHOWN = 256
_MOST_MARGIN_CELLS = 100
_MOST_TILES_SHOWN = 512
_MOST_SIMPSON_VARIABLES = 12


@dataclass(frozen=True, repr=False, eq=False)
class Analysis(Result):
    """A table, its best model, and what that model says.

    Attributes:
        findings: the reading of the model, as plain sentences.
        sections: all that is printed below the table, under headings.
        search: the search for a hierarchical model.
        ranking: the other models that were considered, if any.
    """

    table: Table
    best: Fit
    findings: tuple[str, ...]
    sections: tuple[Summary, ...]
    search: Search | None = None
    ranking: Comparison | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        """The notes on the data, the search and the best fit."""
        return tuple(dict.fromkeys([*(self.search.notes if self.search else ()), *self.best.notes]))

    def table_section(self) -> Summary:
        """The flat table or, if that is too long, its margin on the first variables."""
        most = _MOST_CELLS_SHOWN if self.table.size <= _MOST_CELLS_SHOWN else _MOST_MARGIN_CELLS
        shown = leading_variables(self.table, most)
        title = "Table" if len(shown) == len(self.table.variables) else "A margin of the table"
        return Summary(title, [self.table.margin(shown).flat().grid()])

    def figures(self) -> Iterator["Plot"]:
        """The shaded mosaic of the best model and, with many variables, its graph."""
        from multiway.analysis.displays import mosaic
        from multiway.analysis.figures.graph_plots import graph_plot

        table = self.best.table
        if fits_in_array(table.shape):
            yield mosaic(self.best, variables=leading_variables(table, _MOST_TILES_SHOWN))
        if self.search and len(table.variables) > 3:
            yield graph_plot(self.search)

    def summary(self) -> Summary:
        parts: list[str | Grid] = []
        for section in (self.table_section(), *self.sections):
            parts += ["", section.title.upper(), *section.parts]
        return Summary(self.best.describe(), [*parts, ""], self.notes)

    def _repr_html_(self) -> str:
        sections = [Summary(self.best.describe()), self.table_section(), *self.sections]
        notes = Summary("", notes=self.notes).html()
        figures = "".join(figure.svg() for figure in self.figures())
        return "".join(section.html() for section in sections) + figures + notes

    def to_dict(self) -> dict[str, Any]:
        fields = ("table", "best", "findings", "search", "ranking", "notes")
        return plain({name: getattr(self, name) for name in fields})


def analyze(table: Table, *, response: str | None = None) -> Analysis:
    """Find the best model by BIC, and say what it means, whether it fits and where it does not.

    A square or ordinal table is also given the usual models for its kind.

    Args:
        response: a variable to explain by the others, with logit models.
    """
    check_table(table)
    if len(table.variables) < 2:
        raise InputError(f"an analysis needs two variables, and there is only {table.variables[0]}")
    if response is not None:
        from multiway.analysis.response import explain_response

        return explain_response(table, response)
    found = search(table)
    varied = _without_constants(table)
    ranking = rank_models(varied) if usual_models(varied) else None
    best, title = found.best, f"Best model by BIC: {found.best.model}"
    if ranking and ranking.best.bic < best.bic - 1e-6:
        best = ranking.best
        name = ranking[ranking.fits.index(best)].name
        title = f"Best model by BIC: {name}, {best.model}"
    meaning, verdict = plain_words.meaning(best), plain_words.verdict(best)
    reversals = [
        str(reversal)
        for reversal in simpson_reversals(table.margin(table.variables[:_MOST_SIMPSON_VARIABLES]))
    ]
    sections = [
        Summary("What it means", [title, *meaning, *best.details()]),
        Summary("Whether it fits", [verdict, *plain_words.departures(best)]),
    ]
    if reversals:
        sections.append(Summary("Simpson's paradox", reversals))
    if ranking:
        sections.append(
            Summary("The usual models for such a table", [ranking.grid(), *ranking.notes])
        )
    sections.append(Summary("Search among hierarchical models", [found.grid()]))
    return Analysis(table, best, (*meaning, verdict, *reversals), tuple(sections), found, ranking)


def _without_constants(table: Table) -> Table:
    """A variable of one level changes no fit, but would hide that a table is square or ordinal."""
    names = [name for name, labels in table.levels.items() if len(labels) > 1]
    return table.complete().margin(names) if 1 < len(names) < len(table.variables) else table


def leading_variables(table: Table, most_cells: int) -> Sequence[str]:
    """As many of the first variables as have at most so many cells, and at least one."""
    count = 1
    while count < min(len(table.shape), 12) and math.prod(table.shape[: count + 1]) <= most_cells:
        count += 1
    return table.variables[:count]
