"""Pictures of graphs and of searches."""

import math
from collections import defaultdict
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from multiway.analysis.edges import Edge, edge_evidence, pairs_of
from multiway.analysis.searches.stability import EdgeStability
from multiway.errors import InputError, UnsupportedError
from multiway.formula.chain_graph import ChainGraph
from multiway.formula.graphs import skeleton
from multiway.formula.model import Model
from multiway.limits import check_limit
from multiway.models.graphical.context import split_graph
from multiway.plots import search as painters
from multiway.plots.graph import Drawing, Link, drawing_plot
from multiway.plots.lettering import label_room, unquoted
from multiway.plots.plot import Plot
from multiway.results.fit import Fit
from multiway.results.search import Search, best_of
from multiway.text import number, plural

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SPLIT_PANELS = 36

_MOST_BARS = 40
_LONGEST_TITLE = 48
_RARE_EDGE = 0.2  # an edge outside the best model is drawn in a large graph from this share on
_LARGEST_DF_DRAWN = 10**9


def graph_plot(source: Any, *, evidence: bool = True, ax: "Axes | None" = None) -> Plot:
    """The graph of a model, a fit, a search, a `ChainGraph` or a networkx graph.

    For a fit, an edge is drawn the heavier the more G² would rise without it, and dashed if BIC
    would rather drop it. `to_dict()` gives the layout as plain data.

    Args:
        evidence: whether to weigh the edges of a fit.
    """
    fit = best_of(source)
    model = fit.model if isinstance(fit, Fit) else fit
    if hasattr(model, "is_directed"):
        model = ChainGraph(model)
    if not isinstance(model, Model | ChainGraph):
        raise InputError(f"cannot draw the graph of {type(source).__name__}; give a model or a fit")
    directed = isinstance(model, ChainGraph)
    names = model.variables if isinstance(model, ChainGraph) else skeleton(model)[0].names
    tests: dict[frozenset[str], Edge] = {}
    if isinstance(fit, Fit):
        names = tuple(name for name in fit.table.variables if name in model.variables)
        with suppress(UnsupportedError):
            tests = {frozenset(e[:2]): e for e in (edge_evidence(fit).edges if evidence else ())}
    place = {name: number for number, name in enumerate(names)}
    largest = max((edge.g2 for edge in tests.values()), default=0)
    decades = math.ceil(math.log10(max(largest, 100)))

    def strength(g2: float) -> float:
        return (math.log10(max(g2, 1)) / decades) ** 2

    links = []
    for a, b in pairs_of(model):
        link = Link(place[a], place[b], directed and _is_arrow(model, a, b))
        if test := tests.get(frozenset((a, b))):
            link = link._replace(strength=strength(test.g2), dashed=test.bic < 0)
        links.append(link)
    marks = [10**power for power in range(max(decades - 2, 1), decades + 1)] if tests else []
    key = [(f"G² {number(mark)}", Link(0, 0, strength=strength(mark))) for mark in marks]
    if any(link.dashed for link in links):
        key.append(("weak by BIC", Link(0, 0, strength=0.2, dashed=True)))
    title = unquoted(model)
    if len(title) > _LONGEST_TITLE:
        title = f"{plural(len(names), 'variable')}, {plural(len(links), 'edge')}"
    data = {"evidence": [edge._asdict() for edge in tests.values()]}
    return drawing_plot(Drawing.of(names, links), title, key, data, ax)


def _is_arrow(model: Any, a: str, b: str) -> bool:
    tail, head = model.vertices.numbers([a, b])
    return tail in model.parents[head]


def split_graph_plot(fit: Fit, *, ax: "Axes | None" = None) -> Plot:
    """A graph for each context of a fit; contexts with the same graph share a panel."""
    graphs = split_graph(fit)
    names = [name for name in fit.table.variables if name in next(iter(graphs.values()))]
    if not names:
        raise InputError("the terms split on every variable, which leaves none to draw")
    contexts = defaultdict(list)
    for context, graph in graphs.items():
        edges = sorted(tuple(sorted(map(names.index, edge))) for edge in graph.edges)
        contexts[tuple(Link(a, b) for a, b in edges)].append(dict(context))
    check_limit("different graphs in one figure", len(contexts), MAX_SPLIT_PANELS)
    panels = []
    for links, members in contexts.items():
        labels = ("/".join(context.values()) for context in members)
        panels.append((f"{'/'.join(members[0])} = {', '.join(labels)}", links))
    union = sorted({link for links in contexts for link in links})
    data = {
        "panels": [
            {"contexts": members, "edges": [[names[v] for v in link[:2]] for link in links]}
            for links, members in contexts.items()
        ]
    }
    return drawing_plot(Drawing.of(names, union).repeated(panels), "Split graph", (), data, ax)


def search_path_plot(search: Search, *, ax: "Axes | None" = None) -> Plot:
    """The score after each step of a search."""
    changes = _changes(search)
    scores = np.array([step.score for step in search.path])
    painter = partial(painters.paint_path, changes=changes, scores=scores, name=search.score_name)
    data = {"changes": changes, "scores": scores}
    names = painters.step_names(changes)
    size = (5 + label_room(names), max(1.3 + 0.22 * len(names), 2.6)) if names else (6.5, 4.2)
    return Plot(painter, ax=ax, size=size, title="The path of the search", data=data)


def fit_df_plot(search: Search, *, ax: "Axes | None" = None) -> Plot:
    """G² against df for the models on a search's path.

    The df of a wide table dwarf their changes, so there the axis counts the parameters added.
    """
    changes, df = _changes(search), [step.df for step in search.path]
    g2 = np.array([step.g2 for step in search.path])
    whole = max(df) <= min(_LARGEST_DF_DRAWN, 10 * search.best.n)
    shown = np.array([value if whole else df[0] - value for value in df], dtype=float)
    painter = partial(painters.paint_fit_against_df, changes=changes, g2=g2, df=shown, whole=whole)
    data = {"changes": changes, "g2": g2, "df" if whole else "parameters_added": shown}
    return Plot(painter, ax=ax, size=(6.5, 4.2), title="Fit against df", data=data)


def _changes(search: Search) -> list[str]:
    if not isinstance(search, Search):
        raise InputError(f"expected the result of search(...), not {type(search).__name__}")
    return [step.change for step in search.path]


def stability_plot(stability: EdgeStability, *, ax: "Axes | None" = None) -> Plot:
    """How often the bootstrap finds each edge: as bars, or for many edges on the graph."""
    if not isinstance(stability, EdgeStability):
        raise InputError(f"expected the result of edge_stability, not {type(stability).__name__}")
    shares, selected = stability.shares, stability.selected
    title = f"Stability of the edges in {stability.samples:,} bootstrap samples"
    if len(shares) <= _MOST_BARS:
        names = [" – ".join(pair) for pair in shares]
        painter = partial(
            painters.paint_shares,
            names=names,
            shares=np.array([*shares.values()]),
            selected=[pair in selected for pair in shares],
        )
        size = 5.4 + label_room(names), 1.4 + 0.22 * len(shares)
        return Plot(painter, ax=ax, size=size, title=title, data=stability.to_dict())
    table = stability.search.best.table
    links = [
        Link(*table.axes(pair), strength=share**2, dashed=pair not in selected)  # type: ignore[arg-type,misc]
        for pair, share in shares.items()
        if pair in selected or share >= _RARE_EDGE
    ]
    key = [(f"{share:.0%}", Link(0, 0, strength=share**2)) for share in (0.25, 0.5, 1)]
    key.append(("not in the best model", Link(0, 0, strength=0.3, dashed=True)))
    data = {"stability": stability.to_dict()}
    return drawing_plot(Drawing.of(table.variables, links), title, key, data, ax)
