"""Independence within a margin, and bidirected graphs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from multiway.errors import InputError, ModelError
from multiway.formula.graphs import node_names
from multiway.limits import check_limit
from multiway.models.marginal.constraint import Constraint, Names, Part, Scope, stacked
from multiway.solvers.constraints.restrictions import Contrasts
from multiway.solvers.loglinear.hypergraph import subsets
from multiway.tables.validation import as_names

MAX_BIDIRECTED = 12
"""Variables in a bidirected graph: each subset of them may be a constraint."""


@dataclass(frozen=True, repr=False)
class Independence(Constraint):
    """See `independence`."""

    x: tuple[str, ...]
    y: tuple[str, ...]
    given: tuple[str, ...]

    @property
    def variables(self) -> tuple[str, ...]:
        return (*self.given, *self.x, *self.y)

    @property
    def separate(self) -> tuple[str, ...]:
        return self.given

    def __str__(self) -> str:
        given = f" | {', '.join(self.given)}" if self.given else ""
        return f"{', '.join(self.x)} ⊥ {', '.join(self.y)}{given}"

    def on(self, scope: Scope) -> Part:
        """Every interaction in this margin that joins the two sides is zero."""
        blocks, given = [], scope.strata(self.given)
        for first, second in product(subsets(self.x, 1), subsets(self.y, 1)):
            joined = (*first, *second)
            rest = [scope.first_level(name) for name in (*self.x, *self.y) if name not in joined]
            logits = [scope.logits(name, "baseline") for name in joined]
            blocks.append(scope.crossed(given, *rest, *logits))
            scope.check_size(sum(block.size for block in blocks))
        return Part(stacked(blocks))


@dataclass(frozen=True, repr=False)
class Bidirected(Constraint):
    """See `bidirected`."""

    nodes: tuple[str, ...]
    edges: tuple[tuple[str, str], ...]

    @property
    def variables(self) -> tuple[str, ...]:
        return self.nodes

    @property
    def entangled(self) -> bool:
        return True

    def __str__(self) -> str:
        joined = {name for edge in self.edges for name in edge}
        parts = [*map(" ↔ ".join, self.edges), *(n for n in self.nodes if n not in joined)]
        return f"bidirected graph {', '.join(parts)}"

    def on(self, scope: Scope) -> Part:
        """In the margin of each disconnected set, the interaction of all its members is zero."""
        logits = {name: scope.logits(name, "baseline") for name in self.nodes}
        blocks: list[Contrasts] = []
        for subset in subsets(self.nodes, 1):
            if not self._connected(subset):
                blocks.append(scope.crossed(*(logits[name] for name in subset)))
                scope.check_size(sum(block.size for block in blocks))
        return Part(stacked(blocks) if blocks else scope.nothing())

    def _connected(self, subset: Sequence[str]) -> bool:
        edges = [set(edge) for edge in self.edges if set(edge) <= set(subset)]
        reached = {subset[0]}
        for _ in subset:
            reached = reached.union(*(edge for edge in edges if edge & reached))
        return len(reached) == len(subset)


def independence(x: Names, y: Names, *, given: Names = ()) -> Constraint:
    """Independence of two variables or groups of them, summed over all that are not `given`."""
    if not as_names(x) or not as_names(y):
        raise InputError("independence needs a variable on each side")
    return Independence(as_names(x), as_names(y), as_names(given))


def bidirected(graph: Any) -> Constraint:
    """A graph of marginal independence: sets that no edge joins are independent.

    Args:
        graph: a networkx graph, or a list of edges such as `[("A", "B"), ("B", "C")]`, in which
            a lone name is a variable without edges.
    """
    if hasattr(graph, "is_directed"):
        if graph.is_directed() and any(not graph.has_edge(b, a) for a, b in graph.edges()):
            raise ModelError("a bidirected graph has no one-way arrows")
        names = node_names(graph)
        items = [*map(as_names, names.values()), *((names[a], names[b]) for a, b in graph.edges())]
    elif isinstance(graph, Iterable) and not isinstance(graph, str):
        items = [as_names(item) for item in graph]
    else:
        raise InputError(f"give a networkx graph or a list of edges, not {graph!r}")
    for item in items:
        if not 1 <= len(item) <= 2 or len(set(item)) < len(item):
            raise ModelError(f"an edge joins two different variables, unlike {item!r}")
    nodes = tuple(dict.fromkeys(name for item in items for name in item))
    if not nodes:
        raise ModelError("the graph has no nodes")
    check_limit("variables in a bidirected graph", len(nodes), MAX_BIDIRECTED)
    edges = {frozenset(item): (item[0], item[1]) for item in items if len(item) == 2}
    return Bidirected(nodes, tuple(edges.values()))
