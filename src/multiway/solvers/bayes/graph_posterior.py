"""The posterior over chordal graphs, when a graph's score is a sum over cliques and separators."""

from collections.abc import Callable, Iterable
from itertools import combinations, pairwise
from typing import TypeAlias

import numpy as np
from scipy.special import softmax

from multiway.arrays import Axes, Floats, Mask
from multiway.solvers.graphs import chordal

Edge: TypeAlias = tuple[int, int]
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


def all_graphs(size: int, evidence: Evidence) -> tuple[Mask, Floats]:
    """Every chordal graph, as a row that marks the pairs joined, and its posterior probability.

    A graph is chordal if its vertices can be removed in turn, each while its neighbours form a
    clique. Each removal gives one factor of the evidence. Sets and graphs are held as bits.
    """
    sets = np.arange(2**size)
    ends = np.array([1 << a | 1 << b for a, b in combinations(range(size), 2)])
    edges_within = (sets[:, None] & ends == ends) @ (1 << np.arange(len(ends)))
    members = [tuple(v for v in range(size) if bits >> v & 1) for bits in range(2**size)]
    by_set = np.array([*map(evidence, members)])
    graphs = np.arange(2 ** len(ends))
    neighbours = np.zeros((size, 1), dtype=np.uint8)
    for pair, vertices in zip(ends, combinations(range(size), 2), strict=True):
        joined = neighbours.copy()
        for vertex in vertices:
            joined[vertex] |= int(pair) ^ 1 << vertex
        neighbours = np.hstack([neighbours, joined])
    left, logs = np.full(len(graphs), sets[-1], dtype=np.uint8), np.zeros(len(graphs))
    for vertex in [*range(size)] * size:
        near = neighbours[vertex] & left
        needed = edges_within[near]
        goes = np.flatnonzero((left >> vertex & 1 == 1) & (graphs & needed == needed))
        logs[goes] += by_set[near[goes] | 1 << vertex] - by_set[near[goes]]
        left[goes] ^= 1 << vertex
    joins = graphs[left == 0, None] >> np.arange(len(ends)) & 1 == 1
    return joins, softmax(logs[left == 0])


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
) -> Mask:
    """A chain's graphs at even intervals, as in `all_graphs`; a quarter more steps are burn-in.

    Good chordal graphs are often far apart, so hotter copies run beside it and trade places.
    """
    walkers = [_Walker(size, evidence, start) for _ in _TEMPERATURES]
    pairs, states = [*combinations(range(size), 2)], []
    for _ in range(_SNAPSHOTS + _SNAPSHOTS // 4):
        for walker, temperature in zip(walkers, _TEMPERATURES, strict=True):
            walker.walk(max(steps // _SNAPSHOTS, 1), temperature, rng)
        for i, (cold, hot) in enumerate(pairwise(_TEMPERATURES)):
            if (1 / cold - 1 / hot) * (walkers[i + 1].log - walkers[i].log) > -rng.exponential():
                walkers[i : i + 2] = walkers[i + 1], walkers[i]
        states.append([pair in walkers[0].edges for pair in pairs])
    return np.array(states[-_SNAPSHOTS:])
