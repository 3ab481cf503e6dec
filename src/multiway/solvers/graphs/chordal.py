"""Undirected graphs on the vertices 0, 1, ...: separation, cliques and junction trees."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias

from multiway.arrays import Axes, Shape

Neighbours: TypeAlias = list[set[int]]

# Counting fill-in costs the fourth power of the clique size, and cannot save a model this large.
_HOPELESS_CELLS = 2**45


def joined(groups: Iterable[Iterable[int]], size: int) -> Neighbours:
    """The graph in which each group is complete."""
    neighbours: Neighbours = [set() for _ in range(size)]
    for group in map(set, groups):
        for vertex in group:
            neighbours[vertex] |= group
    for vertex, others in enumerate(neighbours):
        others.discard(vertex)
    return neighbours


def edges_of(neighbours: Neighbours) -> list[tuple[int, int]]:
    """Each edge once, in order."""
    return [(a, b) for a, others in enumerate(neighbours) for b in sorted(others) if a < b]


def reachable(neighbours: Neighbours, start: Iterable[int], within: set[int]) -> set[int]:
    """`start`, and the vertices that a path from it through `within` reaches."""
    reached = set(start)
    waiting = list(reached)
    while waiting:
        found = (neighbours[waiting.pop()] & within) - reached
        reached |= found
        waiting += found
    return reached


def components(neighbours: Neighbours, within: Iterable[int]) -> list[set[int]]:
    """The connected parts of the subgraph on `within`."""
    left = set(within)
    parts = []
    for vertex in sorted(left):
        if vertex in left:
            parts.append(reachable(neighbours, [vertex], left))
            left -= parts[-1]
    return parts


def boundary(neighbours: Neighbours, vertices: set[int]) -> set[int]:
    """The vertices outside a set that have a neighbour in it."""
    return set().union(*(neighbours[vertex] for vertex in vertices)) - vertices


def separated(neighbours: Neighbours, left: Axes, right: Axes, given: Axes) -> bool:
    """Whether every path from `left` to `right` passes through `given`."""
    return reachable(neighbours, left, set(range(len(neighbours))) - set(given)).isdisjoint(right)


def is_complete(neighbours: Neighbours, vertices: set[int]) -> bool:
    """Whether every two of these vertices are joined."""
    return all(len(vertices & neighbours[vertex]) == len(vertices) - 1 for vertex in vertices)


def maximal_cliques(neighbours: Neighbours) -> Iterator[Axes]:
    """The complete sets that no other contains, one at a time."""
    import networkx as nx

    cliques = nx.find_cliques(nx.from_dict_of_lists(dict(enumerate(neighbours))))
    return (tuple(sorted(clique)) for clique in cliques)


def cardinality_order(neighbours: Neighbours) -> list[int]:
    """Maximum cardinality search: in a chordal graph, earlier neighbours are always joined."""
    seen = [0] * len(neighbours)
    queue = [(0, vertex) for vertex in range(len(neighbours))]
    order: dict[int, None] = {}
    while queue:
        _, vertex = heapq.heappop(queue)
        if vertex not in order:
            order[vertex] = None
            for other in neighbours[vertex] - order.keys():
                seen[other] += 1
                heapq.heappush(queue, (-seen[other], other))
    return list(order)


def triangulation(neighbours: Neighbours, shape: Shape) -> list[Axes]:
    """The cliques of a chordal graph that contains this one, with as few cells as can be found.

    A chordal graph gives its own cliques.
    """
    place = {vertex: -i for i, vertex in enumerate(cardinality_order(neighbours))}
    if _is_perfect(neighbours, place):
        return _eliminate(neighbours, lambda _, vertex: place[vertex])

    def cells(cliques: list[Axes]) -> int:
        return sum(math.prod(shape[vertex] for vertex in clique) for clique in cliques)

    tries = [_eliminate(neighbours, lambda graph, vertex: len(graph[vertex]))]
    if cells(tries[0]) < _HOPELESS_CELLS:
        tries.append(_eliminate(neighbours, _fill_in))
        tries.append(_eliminate(neighbours, lambda _, vertex: place[vertex]))
    return min(tries, key=cells)


def triangulation_avoiding(neighbours: Neighbours, barred: Sequence[Axes]) -> list[Axes]:
    """A triangulation that tries to keep each barred set out of its cliques; it may fail to."""

    def cost(graph: Neighbours, vertex: int) -> int:
        clique = graph[vertex] | {vertex}
        offences = sum(clique.issuperset(axes) for axes in barred)
        return offences * len(graph) ** 2 + _fill_in(graph, vertex)

    return _eliminate(neighbours, cost)


def _fill_in(graph: Neighbours, vertex: int) -> int:
    return sum(len(graph[vertex] - graph[other]) - 1 for other in graph[vertex])


def _is_perfect(neighbours: Neighbours, place: dict[int, int]) -> bool:
    """Whether eliminating the vertices by rising `place` adds no edge."""
    for vertex, others in enumerate(neighbours):
        later = {other for other in others if place[other] > place[vertex]}
        if later and len(later - neighbours[min(later, key=place.__getitem__)]) > 1:
            return False
    return True


def _eliminate(neighbours: Neighbours, cost: Callable[[Neighbours, int], int]) -> list[Axes]:
    """Remove the cheapest vertex and join its neighbours, until none is left."""
    graph = [set(others) for others in neighbours]
    costs = {vertex: cost(graph, vertex) for vertex in range(len(graph))}
    queue = sorted((value, vertex) for vertex, value in costs.items())
    cliques = []
    covered: set[frozenset[int]] = set()  # a clique is not maximal if it was an earlier boundary
    while costs:
        value, vertex = heapq.heappop(queue)
        if costs.get(vertex) != value:
            continue
        del costs[vertex]
        others = graph[vertex]
        if frozenset(others | {vertex}) not in covered:
            cliques.append(tuple(sorted(others | {vertex})))
        if len(others) == len(costs):
            break
        covered.add(frozenset(others))
        for other in others:
            graph[other] |= others
            graph[other] -= {vertex, other}
        for other in others:
            costs[other] = cost(graph, other)
            heapq.heappush(queue, (costs[other], other))
    return sorted(cliques)


def junction_tree(cliques: Sequence[Axes]) -> tuple[list[Axes], list[int]] | None:
    """The cliques with each after its parent, and the parents' places, -1 for a root.

    All that a clique shares with earlier ones lies in its parent. None if no order achieves that.
    """
    holding = defaultdict(list)
    for number, clique in enumerate(cliques):
        for vertex in clique:
            holding[vertex].append(number)
    shared, parent = [0] * len(cliques), [-1] * len(cliques)
    queue = [(0, number) for number in range(len(cliques))]
    placed: dict[int, int] = {}
    while queue:
        _, number = heapq.heappop(queue)
        if number in placed:
            continue
        if len(set(cliques[number]) & set(cliques[parent[number]])) < shared[number]:
            return None
        placed[number] = len(placed)
        for vertex in cliques[number]:
            for other in holding.pop(vertex, ()):
                if other not in placed:
                    shared[other] += 1
                    parent[other] = number
                    heapq.heappush(queue, (-shared[other], other))
    return [cliques[number] for number in placed], [placed.get(parent[n], -1) for n in placed]
