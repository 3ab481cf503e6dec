"""How well the data support each edge of a graph, by its G²."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from multiway.arrays import Axes
from multiway.errors import UnsupportedError
from multiway.formula.chain_graph import ChainGraph
from multiway.formula.graphs import skeleton
from multiway.formula.model import Model
from multiway.inference.nesting import nested_df
from multiway.models.graphical.product import ProductFamily
from multiway.models.hierarchical import HierarchicalFamily
from multiway.results.base import Result, plain
from multiway.results.fit import Fit
from multiway.results.search import Search, best_of
from multiway.solvers.graphs import chordal
from multiway.solvers.graphs.edge_scores import conditional_g2
from multiway.solvers.margins import margin
from multiway.text import Grid, Summary, fixed, number, plural, without_middle

if TYPE_CHECKING:
    import pandas as pd


_MOST_CELLS_REFITTED = 2**24  # edges times cells

Pair = tuple[str, str]


class Edge(NamedTuple):
    """The evidence for an edge; `bic` is what BIC would rise by without it."""

    a: str
    b: str
    g2: float
    df: int
    bic: float


@dataclass(frozen=True, repr=False, eq=False)
class EdgeEvidence(Result):
    """The edges of a fit, the best supported first."""

    edges: tuple[Edge, ...]
    notes: tuple[str, ...] = ()

    def to_frame(self) -> "pd.DataFrame":
        """A row per edge."""
        import pandas as pd

        return pd.DataFrame(list(self.edges), columns=Edge._fields)

    def summary(self) -> Summary:
        rows = without_middle(
            self.edges,
            lambda e: [f"{e.a} – {e.b}", fixed(e.g2), number(e.df), fixed(e.bic)],
            "edge",
        )
        grid = Grid([["edge", "G²", "df", "BIC saved"]], rows)
        return Summary(f"Evidence for {plural(len(self.edges), 'edge')}", [grid], self.notes)

    def to_dict(self) -> dict[str, Any]:
        return plain({"edges": [edge._asdict() for edge in self.edges], "notes": self.notes})


def edge_evidence(source: Fit | Search) -> EdgeEvidence:
    """For each edge, the rise in G² when it is removed.

    A wide or directed fit is not refitted: the edge is tested on the margin of its clique, which
    is the same wherever removing it leaves a decomposable model.
    """
    fit = best_of(source)
    family = getattr(fit, "family", None)
    if not isinstance(family, ProductFamily | HierarchicalFamily):
        raise UnsupportedError("edges have evidence in a hierarchical or a directed fit")
    table = fit.table
    pairs = [tuple(sorted(table.axes(pair))) for pair in pairs_of(fit.model)]
    notes: tuple[str, ...] = ()
    if isinstance(family, HierarchicalFamily) and len(pairs) * table.size <= _MOST_CELLS_REFITTED:
        tests = [_by_refitting(fit.model, family, pair) for pair in pairs]
    else:
        tests = _on_cliques(fit, pairs)
        notes = ("each edge is tested given the rest of its clique; of several, the weakest",)
    effect, names = family.design_effect(), table.variables
    edges = (
        Edge(names[a], names[b], g2, df, g2 / effect - df * math.log(fit.n))
        for (a, b), (g2, df) in zip(pairs, tests, strict=True)
    )
    return EdgeEvidence(tuple(sorted(edges, key=lambda edge: -edge.bic)), notes)


def pairs_of(model: Model | ChainGraph) -> list[Pair]:
    """The edges of a model; an arrow has its tail first."""
    if isinstance(model, ChainGraph):
        vertices, edges = model.vertices, chordal.edges_of(model.lines)
        edges += [(a, b) for b, tails in enumerate(model.parents) for a in sorted(tails)]
    else:
        vertices, neighbours = skeleton(model)
        edges = chordal.edges_of(neighbours)
    return [(vertices.names[a], vertices.names[b]) for a, b in edges]


def _by_refitting(model: Model, family: HierarchicalFamily, pair: Axes) -> tuple[float, int]:
    table = family.table
    generators = model.removing(table.variables[axis] for axis in pair).generators
    smaller = HierarchicalFamily(table, [*map(table.axes, generators)], offset=family.offset)
    return max(smaller.g2 - family.g2, 0.0), nested_df(smaller, family)


def _on_cliques(fit: Fit, pairs: list[Axes]) -> list[tuple[float, int]]:
    family, table = fit.family, fit.table
    if isinstance(family, ProductFamily):
        blocks = family.plan.blocks
        owned = [(clique, block.given) for block in blocks for clique in block.cliques]
        if not isinstance(fit.model, ChainGraph):
            owned = [(clique, ()) for clique, _ in owned]
        tables = [family.plan.tree.margin_of(family.counts, clique) for clique, _ in owned]
    else:
        owned = [(tuple(sorted(table.axes(names))), ()) for names in fit.model.generators]
        tables = [margin(table.sample_counts, clique) for clique, _ in owned]
    tests = defaultdict(list)
    for (clique, parents), counts in zip(owned, tables, strict=True):
        levels = [np.count_nonzero(margin(counts, (i,))) for i in range(len(clique))]
        for i, j in combinations(range(len(clique)), 2):
            if not {clique[i], clique[j]} <= set(parents):
                stack = np.moveaxis(counts, (i, j), (-2, -1))
                g2 = float(conditional_g2(stack.reshape(1, -1, *stack.shape[-2:]))[0])
                df = math.prod(max(int(size) - (k in (i, j)), 0) for k, size in enumerate(levels))
                tests[clique[i], clique[j]].append((g2, df))
    penalty = math.log(fit.n) * family.design_effect()
    return [min(tests[a, b], key=lambda test: test[0] - penalty * test[1]) for a, b in pairs]
