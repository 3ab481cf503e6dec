"""A model's independence graph, and what can be read from it."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeAlias

from multiway.arrays import Axes
from multiway.errors import ModelError, listing, unknown_name
from multiway.formula.model import Model, quoted
from multiway.limits import MAX_MODEL_TERMS, check_limit
from multiway.solvers.graphs import chordal
from multiway.text import in_words

if TYPE_CHECKING:
    import networkx as nx

Names: TypeAlias = str | Iterable[str]

_MOST_NAMED = 12


@dataclass(frozen=True, repr=False)
class Independence:
    """The variables `left` are independent of `right` at every combination of `given`."""

    left: tuple[str, ...]
    right: tuple[str, ...]
    given: tuple[str, ...] = ()

    @property
    def symbols(self) -> str:
        """The statement in the model language, such as `Admit ⊥ Gender | Dept`."""
        left, right, given = (", ".join(map(quoted, side)) for side in vars(self).values())
        return f"{left} ⊥ {right} | {given}" if given else f"{left} ⊥ {right}"

    def to_dict(self) -> dict[str, Any]:
        """Plain values, ready for JSON."""
        return {name: list(side) for name, side in vars(self).items()} | {"text": str(self)}

    def __repr__(self) -> str:
        verb = "is" if len(self.left) == 1 else "are"
        given = f" given {named(self.given)}" if self.given else ""
        many = len(self.right) > _MOST_NAMED
        right = f"{len(self.right):,} other variables" if many else named(self.right)
        return f"{named(self.left)} {verb} independent of {right}{given}"


def named(variables: Iterable[str], conjunction: str = "and") -> str:
    """`A, B and C`; a long list is cut short."""
    variables = list(variables)
    short = len(variables) <= _MOST_NAMED
    return in_words(variables, conjunction) if short else listing(variables, 6)


class Vertices:
    """Variables numbered in order, as the graph algorithms need them."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = tuple(dict.fromkeys(names))
        self._numbers = {name: number for number, name in enumerate(self.names)}

    def numbers(self, names: Names) -> Axes:
        """The numbers of some variables, each of which must exist."""
        names = [names] if isinstance(names, str) else list(names)
        for name in names:
            if name not in self._numbers:
                raise ModelError(unknown_name("variable", name, self.names))
        return tuple(self._numbers[name] for name in names)

    def labels(self, numbers: Iterable[int]) -> tuple[str, ...]:
        """The names of some vertices, in the variables' order."""
        return tuple(self.names[number] for number in sorted(numbers))

    def statement(self, left: Names, right: Names, given: Names) -> tuple[Axes, Axes, Axes]:
        """The three sides of an independence, which may not overlap."""
        sides = self.numbers(left), self.numbers(right), self.numbers(given)
        if not (sides[0] and sides[1]):
            raise ModelError("an independence needs a variable on each side")
        everything = [number for side in sides for number in side]
        if len(set(everything)) < len(everything):
            twice = max(everything, key=everything.count)
            raise ModelError(f"{self.names[twice]} is named twice in the independence")
        return sides


def interactions(model: Model) -> list[tuple[str, ...]]:
    """The sets of variables that the model joins: its generators, then its structured terms."""
    terms = [tuple(name for factor in term for name in factor.involved) for term in model.terms]
    if any(not factor.variables for term in model.terms for factor in term):
        terms.append(tuple(sorted(model.variables)))  # a cell covariate may join any
    return [*model.generators, *terms]


def skeleton(model: Model) -> tuple[Vertices, chordal.Neighbours]:
    """The independence graph by vertex number."""
    groups = interactions(model)
    vertices = Vertices(name for group in groups for name in group)
    return vertices, chordal.joined(map(vertices.numbers, groups), len(vertices.names))


def graph(model: Model) -> "nx.Graph":
    """A node per variable, and an edge between any two that share a term."""
    import networkx as nx

    vertices, neighbours = skeleton(model)
    result = nx.Graph()
    result.add_nodes_from(vertices.names)
    result.add_edges_from(map(vertices.labels, chordal.edges_of(neighbours)))
    return result


def node_names(graph: "nx.Graph") -> dict[Any, str]:
    """Each node's variable: the node as text."""
    names = {node: str(node) for node in graph}
    if not names:
        raise ModelError("the graph has no nodes")
    if len(set(names.values())) < len(names):
        raise ModelError("two nodes of the graph have the same name as text")
    for node in graph:
        if graph.has_edge(node, node):
            raise ModelError(f"the graph joins {node} to itself")
    return names


def model_of(graph: "nx.Graph") -> Model:
    """The graphical model whose generators are the cliques of an undirected graph."""
    if graph.is_directed():
        raise ModelError("a graph with arrows is no loglinear model; use ChainGraph(graph)")
    names = node_names(graph)
    vertices = Vertices(names.values())
    edges = (vertices.numbers((names[a], names[b])) for a, b in graph.edges())
    cliques = chordal.maximal_cliques(chordal.joined(edges, len(names)))
    found = sorted(islice(cliques, MAX_MODEL_TERMS + 1))
    check_limit("or more cliques", len(found), MAX_MODEL_TERMS, "use a graph with fewer edges")
    return Model(tuple(map(vertices.labels, found)))


def is_graphical(model: Model) -> bool:
    """Whether the independences say everything: each clique of the graph is a generator."""
    vertices, neighbours = skeleton(model)
    if not model.terms and is_decomposable(model):
        return True
    generators = {frozenset(vertices.numbers(names)) for names in model.generators}
    return all(frozenset(clique) in generators for clique in chordal.maximal_cliques(neighbours))


def is_decomposable(model: Model) -> bool:
    """Whether the model is graphical with a chordal graph, so that its fit has a closed form."""
    vertices, _ = skeleton(model)
    tree = chordal.junction_tree([vertices.numbers(names) for names in model.generators])
    return tree is not None and (not model.terms or is_graphical(model))


def implies(model: Model, a: Names, b: Names, given: Names = ()) -> bool:
    """Whether `a` is independent of `b` given `given`, with the other variables summed out."""
    vertices, neighbours = skeleton(model)
    return chordal.separated(neighbours, *vertices.statement(a, b, given))


def independences(model: Model) -> list[Independence]:
    """Statements from which all the graph's others follow, and none of which the rest imply."""
    vertices, neighbours = skeleton(model)
    parts = chordal.components(neighbours, range(len(neighbours)))
    found: list[tuple[set[int], set[int], set[int]]] = []
    rest = set(range(len(neighbours)))
    for part in sorted(parts, key=len)[:-1]:
        rest = rest - part
        found.append((part, rest, set()))
    for part in parts:
        found += _within_component(neighbours, set(part))
    return [Independence(*map(vertices.labels, sides)) for sides in found]


def _within_component(
    graph: chordal.Neighbours, rest: set[int]
) -> list[tuple[set[int], set[int], set[int]]]:
    """Peel off the variables that can be summed out; state the local property for the others."""
    found = []
    waiting = sorted(rest, reverse=True)
    while waiting:
        vertex = waiting.pop()
        closure = graph[vertex] | {vertex}
        if vertex in rest and closure != rest and chordal.is_complete(graph, closure):
            twins = {other for other in closure if len(graph[other]) == len(graph[vertex])}
            found.append((twins, rest - closure, closure - twins))
            rest -= twins
            for other in sorted(closure - twins, reverse=True):
                graph[other] -= twins
                waiting.append(other)
    # The members of one maximal clique need no statement: the others' cover their missing edges.
    unstated: set[int] = set()
    stated: set[int] = set()
    for vertex in sorted(rest, reverse=True):
        if unstated <= graph[vertex]:
            unstated.add(vertex)
    for vertex in sorted(rest - unstated):
        if vertex not in stated:
            closure = graph[vertex] | {vertex}
            twins = {other for other in closure if graph[other] | {other} == closure}
            stated |= twins
            found.append((twins, rest - closure, closure - twins))
    return found
