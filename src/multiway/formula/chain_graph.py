"""Directed acyclic graphs and chain graphs, read as Lauritzen, Wermuth and Frydenberg do."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import combinations
from typing import TYPE_CHECKING, Any

from multiway.arrays import Axes
from multiway.errors import ModelError, listing
from multiway.formula.graphs import Independence, Names, Vertices, named, node_names
from multiway.formula.model import quoted
from multiway.solvers.graphs import chordal

if TYPE_CHECKING:
    import networkx as nx


class ChainGraph:
    """Arrows from explanatory variables to responses, and lines between variables on one footing.

    A directed acyclic graph is a chain graph without lines.

    Args:
        graph: a networkx graph. In a directed one, a pair of opposite arrows is a line.
        blocks: groups of variables, from explanatory to response. An edge within a block is a
            line, and an edge between blocks is an arrow to the later one.

    Attributes:
        vertices: the variables by number, as `parents` and `lines` refer to them.
    """

    def __init__(self, graph: "nx.Graph", blocks: Sequence[Names] | None = None) -> None:
        if not hasattr(graph, "is_directed"):
            raise ModelError(f"expected a networkx graph, not {type(graph).__name__}")
        names = node_names(graph)
        groups = [[group] if isinstance(group, str) else list(group) for group in blocks or ()]
        self.vertices = Vertices([*names.values(), *(name for group in groups for name in group)])
        stage = {} if blocks is None else self._stages(groups)
        self.parents: chordal.Neighbours = [set() for _ in self.variables]
        self.lines: chordal.Neighbours = [set() for _ in self.variables]
        for tail, head in graph.edges():
            a, b = self.vertices.numbers([names[tail], names[head]])
            if stage[a] == stage[b] if stage else graph.has_edge(head, tail):
                self.lines[a].add(b)
                self.lines[b].add(a)
            elif not stage or stage[a] < stage[b]:
                self.parents[b].add(a)
            elif graph.has_edge(head, tail):
                self.parents[a].add(b)
            else:
                raise ModelError(f"the arrow from {tail} to {head} runs against the blocks' order")
        self.components = self._ordered_components()

    def _stages(self, groups: list[list[str]]) -> dict[int, int]:
        stage: dict[int, int] = {}
        for number, group in enumerate(groups):
            for vertex in self.vertices.numbers(group):
                if stage.setdefault(vertex, number) != number:
                    raise ModelError(f"{self.variables[vertex]} is in two blocks")
        if lacking := self.vertices.labels(set(range(len(self.variables))) - stage.keys()):
            raise ModelError(f"no block holds {listing(lacking)}")
        return stage

    def _ordered_components(self) -> list[set[int]]:
        """The parts that lines connect, each after its parents."""
        parts = chordal.components(self.lines, range(len(self.variables)))
        part_of = {vertex: number for number, part in enumerate(parts) for vertex in part}
        before = {
            number: sorted({part_of[parent] for parent in self.parents_of(part)})
            for number, part in enumerate(parts)
        }
        try:
            return [parts[number] for number in TopologicalSorter(before).static_order()]
        except CycleError as error:
            cycle = named(self.vertices.labels(set().union(*(parts[i] for i in error.args[1]))))
            raise ModelError(f"the arrows form a cycle through {cycle}") from None

    @property
    def variables(self) -> tuple[str, ...]:
        """Every variable of the graph."""
        return self.vertices.names

    def parents_of(self, vertices: Iterable[int]) -> set[int]:
        """The vertices with an arrow into any of these."""
        return set().union(*(self.parents[vertex] for vertex in vertices))

    def generators_of(self, part: set[int]) -> list[Axes]:
        """The cliques of a component with its parents, once the parents are joined."""
        parents = self.parents_of(part)
        inside = sorted(part | parents)
        place = {vertex: i for i, vertex in enumerate(inside)}
        groups = ([place[vertex] for vertex in group] for group in self._moral_groups(part))
        cliques = chordal.maximal_cliques(chordal.joined(groups, len(inside)))
        return [tuple(inside[i] for i in clique) for clique in cliques]

    def _moral_groups(self, part: set[int]) -> list[Iterable[int]]:
        return [self.parents_of(part), *((a, b) for a in part for b in self._boundaries[a])]

    @cached_property
    def _boundaries(self) -> chordal.Neighbours:
        return [parents | lines for parents, lines in zip(self.parents, self.lines, strict=True)]

    def graph(self) -> "nx.DiGraph":
        """The graph in networkx, with each line as a pair of opposite arrows."""
        import networkx as nx

        result, names = nx.DiGraph(), self.variables
        result.add_nodes_from(names)
        for head, tails in enumerate(self._boundaries):
            result.add_edges_from((names[tail], names[head]) for tail in sorted(tails))
        return result

    def implies(self, a: Names, b: Names, given: Names = ()) -> bool:
        """Whether `given` separates `a` from `b` in the moral graph of all their ancestors.

        In a directed acyclic graph this is d-separation.
        """
        sides = self.vertices.statement(a, b, given)
        everything = set(range(len(self.variables)))
        anterior = chordal.reachable(self._boundaries, set().union(*sides), everything)
        parts = (part for part in self.components if part <= anterior)
        groups = (group for part in parts for group in self._moral_groups(part))
        return chordal.separated(chordal.joined(groups, len(everything)), *sides)

    def independences(self) -> list[Independence]:
        """What each response is independent of, among the variables before it or beside it."""
        found = []
        earlier: set[int] = set()
        for part in self.components:
            parents = self.parents_of(part)
            if earlier - parents:
                found.append((part, earlier - parents, parents))
            earlier |= part
            stated: set[int] = set()
            for vertex in sorted(part):
                others = (part | parents) - self._boundaries[vertex] - {vertex}
                if others - stated:
                    found.append(({vertex}, others, self._boundaries[vertex]))
                    stated.add(vertex)
        return [Independence(*map(self.vertices.labels, sides)) for sides in found]

    def is_equivalent(self, other: Any) -> bool:
        """Whether another graph, of any kind, implies exactly the same independences.

        That is so when both have the same edges, ignoring direction, and the same complexes.
        """
        if not isinstance(other, ChainGraph):
            if hasattr(other, "is_graphical"):
                return other.is_graphical() and self.is_equivalent(other.graph())
            other = ChainGraph(other)
        return self._pattern == other._pattern

    @cached_property
    def _pattern(self) -> tuple[set[str], set[frozenset[str]], set[tuple[str, str]]]:
        """The variables, the edges, and the arrows that belong to a complex: a → b – … – c ← d."""
        names, near = self.variables, self._boundaries
        edges = {frozenset((names[a], names[b])) for a in range(len(names)) for b in near[a]}
        arrows = set()
        for part in self.components:
            for pair in combinations(self.parents_of(part), 2):
                if frozenset(names[vertex] for vertex in pair) in edges:
                    continue
                for tail, far in (pair, pair[::-1]):
                    heads = {vertex for vertex in part if tail in self.parents[vertex]}
                    ends = {vertex for vertex in part if far in self.parents[vertex]}
                    reached = chordal.reachable(self.lines, ends - heads, part - heads)
                    beside = chordal.boundary(self.lines, reached) - ends
                    arrows |= {(names[tail], names[head]) for head in heads & (ends | beside)}
        return set(names), edges, arrows

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ChainGraph):
            return NotImplemented
        return set(self._statements) == set(other._statements)

    def __hash__(self) -> int:
        return hash(frozenset(self._statements))

    @cached_property
    def _statements(self) -> list[str]:
        names = list(map(quoted, self.variables))
        lines = [" – ".join(sorted((names[a], names[b]))) for a, b in chordal.edges_of(self.lines)]
        arrows = [
            f"{', '.join(sorted(names[tail] for tail in tails))} → {names[head]}"
            for head, tails in enumerate(self.parents)
            if tails
        ]
        tails = self.parents_of(range(len(names)))
        alone = [names[v] for v, near in enumerate(self._boundaries) if not near and v not in tails]
        return [*lines, *arrows, *alone]

    def __str__(self) -> str:
        return "; ".join(self._statements)

    def __repr__(self) -> str:
        return f"<ChainGraph: {self}>"
