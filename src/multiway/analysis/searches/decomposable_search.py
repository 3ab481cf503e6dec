"""Search among the decomposable models, which reaches thousands of variables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from multiway.analysis.searches.stepwise import penalty_of
from multiway.arrays import Axes
from multiway.errors import ModelError, check_choice
from multiway.formula.model import Model, quoted
from multiway.inference.sampling import design_effect
from multiway.models.fitting import fit
from multiway.models.graphical.product import answered, check_answered, is_wide, usable
from multiway.models.graphical.wide import fit_wide
from multiway.progress import tracked
from multiway.results.fit import Fit
from multiway.results.search import Search
from multiway.solvers.graphs import chordal
from multiway.solvers.graphs.edge_scores import (
    Counter,
    EdgeScore,
    EdgeScorer,
    MarginCounter,
    PenalisedLikelihood,
)
from multiway.solvers.graphs.edge_search import EdgeSearch, Move
from multiway.solvers.graphs.junction import JunctionTree
from multiway.solvers.loglinear.hypergraph import count_parameters
from multiway.tables.table import Table

Terms = Sequence[Sequence[str]]

# Up to this size a table is counted from its array, and a search may start from the top.
_SMALL_TABLE = 2**14
_MOST_CELLS_IN_A_DENSE_FIT = 2**18
_LEAST_WORK_TO_COMPILE = 5e6  # variables squared, times records


@dataclass(frozen=True, eq=False)
class _Trail:
    """The first graph and the moves, from which the model at any step is rebuilt."""

    table: Table
    start: list[tuple[int, int]]
    moves: list[Move]

    def model(self, steps: int) -> Model:
        edges = set(self.start)
        for move in self.moves[:steps]:
            edges ^= {move.pair}
        names, shape = self.table.variables, self.table.shape
        cliques = chordal.triangulation(chordal.joined(edges, len(names)), shape)
        return Model(tuple(tuple(names[axis] for axis in clique) for clique in cliques))


@dataclass(frozen=True, eq=False, repr=False)
class EdgeStep:
    """A step of the search; its model is built when asked for."""

    change: str
    g2: float
    score: float
    n_parameters: int
    _cells: int = field(repr=False)
    _trail: _Trail = field(repr=False)
    _number: int = field(repr=False)

    @cached_property
    def model(self) -> Model:
        """The model after this step."""
        return self._trail.model(self._number)

    @cached_property
    def df(self) -> int:
        """The df. On a large table it is cells less parameters, with no allowance for zeros."""
        table = self._trail.table
        if self._cells <= _SMALL_TABLE and not is_wide(table):
            return fit(table, self.model).df
        return self._cells - self.n_parameters

    def __repr__(self) -> str:
        return f"{self.change}: score {self.score:,.2f}"


def search_decomposable(
    table: Table,
    *,
    criterion: str = "bic",
    direction: str = "both",
    forced: Terms = (),
    forbidden: Terms = (),
    max_clique: int | None = None,
    score: EdgeScore | None = None,
) -> Search:
    """Add and remove single edges, the best first, while the graph stays chordal.

    Args:
        score: an edge's gain by a criterion of the caller's, which `criterion` then only names.
            The scores on the path start from that of BIC.
    """
    if score is None:
        check_choice("criterion", criterion, ("bic", "aic"))
    whole, table = table, usable(table)
    n, scale = answered(table)
    effect = design_effect(table)
    penalty = penalty_of(criterion, n)
    counter = _counter(table)
    singles = counter.margins([(axis,) for axis in range(len(table.shape))])
    levels = tuple(int(np.count_nonzero(counts)) for counts in singles)
    check_answered(table, singles)
    score = score or PenalisedLikelihood(penalty, effect)
    scorer = EdgeScorer(counter, table.shape, levels, score, scale)

    kept = chordal.joined(map(table.axes, forced), len(levels))
    barred = [tuple(sorted(table.axes(term))) for term in forbidden]
    from_top = direction == "backward" and _is_small(table) and not barred
    from_top &= (max_clique or len(levels)) >= len(levels)
    cliques = [tuple(range(len(levels)))] if from_top else _start(table, kept, barred)
    graph = chordal.joined(cliques, len(levels))
    trail = _Trail(table, chordal.edges_of(graph), [])
    engine = EdgeSearch(scorer, graph, chordal.edges_of(kept), barred, max_clique)
    notes = []
    if direction == "backward" and not from_top:
        trail.moves.extend(tracked(engine.run(add=True, remove=False), "Adding edges"))
        notes.append("the backward steps start where a forward search ends, not from all edges")
    moves = engine.run(add=direction != "backward", remove=direction != "forward")
    trail.moves.extend(tracked(moves, "Searching"))

    model = trail.model(len(trail.moves))
    if is_wide(table) or table.size > _MOST_CELLS_IN_A_DENSE_FIT:
        best: Fit = fit_wide(table, model, margins=counter.margins)
    else:
        best = fit(whole, model)
    path = _path(trail, scorer, best, count_parameters(levels, cliques), penalty, effect)
    if table.incomplete:
        notes.append(
            "each edge is judged on the records that answer it and its separator, so G² before "
            "the last step is approximate"
        )
    if not _is_small(table) and path[-1].df != best.df:
        notes.append("the df of the steps make no allowance for zeros; that of the best model does")
    return Search(best, path, criterion, tuple(notes))


def _is_small(table: Table) -> bool:
    return table.size <= _SMALL_TABLE and not is_wide(table)


def _counter(table: Table) -> Counter:
    if table.storage.lazy:
        return MarginCounter(table.storage.margins)
    if _is_small(table):
        return MarginCounter(table.with_counts(table.counts).storage.margins)
    rows = table.storage.listed()
    if len(rows.shape) ** 2 * (len(rows.amounts) + 3_000) <= _LEAST_WORK_TO_COMPILE:
        return MarginCounter(rows.margins)
    from multiway.solvers.graphs.bit_counting import BitCounter

    return BitCounter(rows.codes, rows.amounts, rows.shape)


def _start(table: Table, forced: chordal.Neighbours, barred: list[Axes]) -> list[Axes]:
    """The cliques of the forced edges, with chords for their cycles."""

    def offences(cliques: list[Axes]) -> list[Axes]:
        large = [set(clique) for clique in cliques if len(clique) > 1]
        return [axes for axes in barred if any(clique.issuperset(axes) for clique in large)]

    cliques = chordal.triangulation(forced, table.shape)
    if offences(cliques):
        cliques = chordal.triangulation_avoiding(forced, barred)
    for axes in offences(cliques):
        term = ":".join(table.variables[axis] for axis in axes)
        raise ModelError(
            f"making the forced terms decomposable brings in {term}, which is forbidden; "
            "force other chords of their cycle, or fewer terms"
        )
    JunctionTree.covering(cliques, table.shape)  # refuses now what could not be fitted in the end
    return cliques


def _path(
    trail: _Trail, scorer: EdgeScorer, best: Fit, parameters: int, penalty: float, effect: float
) -> list[EdgeStep]:
    """G² is counted back from the best model's, which is exact."""
    names, cells = trail.table.variables, math.prod(scorer.levels)
    signs = [1 if move.adds else -1 for move in trail.moves]
    falls = [sign * move.g2 for sign, move in zip(signs, trail.moves, strict=True)]
    g2 = np.maximum(best.g2 + np.cumsum([0.0, *falls[::-1]])[::-1], 0).tolist()
    score = g2[0] / effect + penalty * parameters
    path = [EdgeStep("start", g2[0], score, parameters, cells, trail, 0)]
    for number, (sign, move) in enumerate(zip(signs, trail.moves, strict=True), start=1):
        parameters += sign * scorer.df((*move.given, *move.pair))
        score -= move.gain
        change = f"{'+' if move.adds else '-'} {':'.join(quoted(names[v]) for v in move.pair)}"
        path.append(EdgeStep(change, g2[number], score, parameters, cells, trail, number))
    return path
