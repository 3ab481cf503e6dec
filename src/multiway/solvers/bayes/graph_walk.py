"""Tempered Metropolis chains on chordal graphs. Sets of vertices are held as bits."""

from itertools import combinations, pairwise

import numpy as np

from multiway.arrays import Floats, Integers, Mask
from multiway.solvers.bayes.graph_posterior import Edge, Evidence, members
from multiway.solvers.jit import compiled, inner

_SNAPSHOTS = 1000
_TEMPERATURES = np.array([1, 1.6, 2.6, 4.5, 9])


def visit_graphs(
    size: int, evidence: Evidence, start: list[Edge], steps: int, rng: np.random.Generator
) -> Mask:
    """A chain's graphs at even intervals, as in `all_graphs`; a quarter more steps are burn-in.

    Good chordal graphs are often far apart, so hotter copies run beside it and trade places.
    """
    graphs = np.zeros((len(_TEMPERATURES), size), dtype=np.int64)  # each vertex's neighbours
    for a, b in start:
        graphs[:, [a, b]] |= 1 << b, 1 << a
    logs, by_set, states = np.zeros(len(graphs)), np.full(2**size, np.nan), []
    shape = max(steps // _SNAPSHOTS, 1), len(graphs)
    for _ in range(_SNAPSHOTS + _SNAPSHOTS // 4):
        moves = rng.integers(size, size=(*shape, 3))
        # Half of the moves flip two edges at a vertex, so that a strong one can change its end.
        moves[..., 2] = np.where(rng.random(shape) < 0.5, moves[..., 0], moves[..., 2])
        least_gains = -_TEMPERATURES * rng.exponential(size=shape)
        done, wanted = _walk(graphs, logs, by_set, moves, least_gains, 0)
        while wanted >= 0:
            by_set[wanted] = evidence(members(wanted))
            done, wanted = _walk(graphs, logs, by_set, moves, least_gains, done)
        for cold, hot in pairwise(range(len(graphs))):
            coolness = 1 / _TEMPERATURES[cold] - 1 / _TEMPERATURES[hot]
            if coolness * (logs[hot] - logs[cold]) > -rng.exponential():
                graphs[[cold, hot]], logs[[cold, hot]] = graphs[[hot, cold]], logs[[hot, cold]]
        states.append(graphs[0].copy())
    firsts, seconds = np.transpose([*combinations(range(size), 2)])
    return np.array(states[-_SNAPSHOTS:])[:, firsts] >> seconds & 1 == 1


@compiled
def _walk(
    graphs: Integers, logs: Floats, by_set: Floats, moves: Integers, least_gains: Floats, first: int
) -> tuple[int, int]:
    """Try the moves from `first` on. Gives the move that needs an unknown set, and it or −1."""
    for move in range(first, least_gains.size):
        step, copy = divmod(move, len(graphs))
        graph, a, gain, flipped, wanted = graphs[copy], moves[step, copy, 0], 0.0, 0, -1
        for end in (1, 2):
            b = moves[step, copy, end]
            if b == a:
                continue
            shared = graph[a] & graph[b]
            if not _stays_chordal(graph, a, b, shared):
                gain = -np.inf
                break
            sets = shared | 1 << a | 1 << b, shared, shared | 1 << a, shared | 1 << b
            for bits in sets:
                wanted = bits if np.isnan(by_set[bits]) else wanted
            joining = by_set[sets[0]] + by_set[sets[1]] - by_set[sets[2]] - by_set[sets[3]]
            gain += -joining if graph[a] >> b & 1 else joining
            _flip(graph, a, b)
            flipped |= 1 << end
        if gain >= least_gains[step, copy]:
            logs[copy] += gain
            continue
        for end in (1, 2):
            if flipped >> end & 1:
                _flip(graph, a, moves[step, copy, end])
        if wanted >= 0:
            return move, wanted
    return least_gains.size, -1


@inner
def _flip(graph: Integers, a: int, b: int) -> None:
    graph[a] ^= 1 << b
    graph[b] ^= 1 << a


@inner
def _stays_chordal(graph: Integers, a: int, b: int, shared: int) -> bool:
    """An edge may go if its ends' shared neighbours are a clique, and come if they part them."""
    if graph[a] >> b & 1:
        lacking = 0
        for vertex in range(len(graph)):
            if shared >> vertex & 1:
                lacking |= shared & ~(graph[vertex] | 1 << vertex)
        return lacking == 0
    reached, before = 1 << a, 0
    while reached != before:
        before = reached
        for vertex in range(len(graph)):
            if reached >> vertex & 1:
                reached |= graph[vertex] & ~shared
    return reached >> b & 1 == 0
