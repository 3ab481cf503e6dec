"""The posterior over chordal graphs, when a graph's score is a sum over cliques and separators."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import combinations, pairwise
from typing import TypeAlias

import numpy as np

from multiway.arrays import Axes, Floats
from multiway.solvers.graphs import chordal

Edge: TypeAlias = tuple[int, int]
Graph: TypeAlias = frozenset[Edge]
Evidence: TypeAlias = Callable[[Axes], float]
"""The log marginal likelihood of the margin of some sorted axes."""

_SNAPSHOTS = 1000
_TEMPERATURES = (1, 1.6, 2.6, 4.5, 9)


def flip_gain(neighbours: chordal.Neighbours, edge: Edge, evidence: Evidence) -> float | None:
    """The change in log evidence from adding or removing an edge; None if that is not chordal."""
    a, b = edge
    shared = neighbours[a] & neighbours[b]
    present = b in neighbours[a]
    if present:
        if not chordal.is_complete(neighbours, shared):
            return None
    elif not chordal.separated(neighbours, (a,), (b,), tuple(shared)):
        return None
    both, neither, first, second = (
        evidence(tuple(sorted((*shared, *extra)))) for extra in (edge, (), (a,), (b,))
    )
    return (-1 if present else 1) * (both + neither - first - second)


def all_graphs(size: int, evidence: Evidence) -> dict[Graph, float]:
    """Every chordal graph with its posterior probability; each can be built an edge at a time."""
    logs: dict[Graph, float] = {frozenset(): 0.0}
    waiting = list(logs)
    for graph in waiting:
        neighbours = chordal.joined(graph, size)
        for edge in combinations(range(size), 2):
            larger = graph | {edge}
            if larger not in logs and (gain := flip_gain(neighbours, edge, evidence)) is not None:
                logs[larger] = logs[graph] + gain
                waiting.append(larger)
    weights = np.exp(np.array([*logs.values()]) - max(logs.values()))
    return dict(zip(logs, (weights / weights.sum()).tolist(), strict=True))


class _Walker:
    """A chordal graph on the move, with its log evidence relative to where it started."""

    def __init__(self, size: int, evidence: Evidence, start: Iterable[Edge]) -> None:
        self.edges, self.log = set(start), 0.0
        self._neighbours, self._evidence = chordal.joined(self.edges, size), evidence

    def walk(self, steps: int, temperature: float, rng: np.random.Generator) -> None:
        """Metropolis steps. Half flip two edges at a vertex, so that a strong one can move."""
        triples = rng.random((steps, len(self._neighbours))).argsort(axis=1)[:, :3].tolist()
        lengths = rng.integers(1, 3, steps).tolist()
        least_gains = (-temperature * rng.exponential(size=steps)).tolist()
        for (a, *others), length, least in zip(triples, lengths, least_gains, strict=True):
            self._attempt([(min(a, b), max(a, b)) for b in others[:length]], least)

    def _attempt(self, edges: list[Edge], least: float) -> bool:
        if not edges:
            return least <= 0
        gain = flip_gain(self._neighbours, edges[0], self._evidence)
        if gain is None:
            return False
        self._flip(edges[0])
        if self._attempt(edges[1:], least - gain):
            self.log += gain
            return True
        self._flip(edges[0])
        return False

    def _flip(self, edge: Edge) -> None:
        self.edges ^= {edge}
        self._neighbours[edge[0]] ^= {edge[1]}
        self._neighbours[edge[1]] ^= {edge[0]}


def visit_graphs(
    size: int, evidence: Evidence, start: list[Edge], steps: int, rng: np.random.Generator
) -> list[Graph]:
    """Evenly spaced states of a chain, after a quarter as many steps of burn-in.

    Good chordal graphs are often far apart, so hotter copies run beside it and trade places.
    """
    walkers = [_Walker(size, evidence, start) for _ in _TEMPERATURES]
    states = []
    for _ in range(_SNAPSHOTS + _SNAPSHOTS // 4):
        for walker, temperature in zip(walkers, _TEMPERATURES, strict=True):
            walker.walk(max(steps // _SNAPSHOTS, 1), temperature, rng)
        for i, (cold, hot) in enumerate(pairwise(_TEMPERATURES)):
            if (1 / cold - 1 / hot) * (walkers[i + 1].log - walkers[i].log) > -rng.exponential():
                walkers[i : i + 2] = walkers[i + 1], walkers[i]
        states.append(frozenset(walkers[0].edges))
    return states[-_SNAPSHOTS:]


def edge_indicators(graphs: Iterable[Graph], size: int) -> Floats:
    """Graphs by pairs of vertices: 1 where the pair is joined."""
    pairs = list(combinations(range(size), 2))
    return np.array([[pair in graph for pair in pairs] for graph in graphs], dtype=float)


def shares(graphs: list[Graph]) -> dict[Graph, float]:
    """How often each graph occurs."""
    return {graph: count / len(graphs) for graph, count in Counter(graphs).items()}
