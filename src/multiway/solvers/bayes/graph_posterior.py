"""The posterior over chordal graphs, when a graph's score is a sum over cliques and separators."""

from collections.abc import Callable
from itertools import combinations
from typing import TypeAlias

import numpy as np
from scipy.special import softmax

from multiway.arrays import Axes, Floats, Mask

Edge: TypeAlias = tuple[int, int]
Evidence: TypeAlias = Callable[[Axes], float]
"""The log marginal likelihood of the margin of some sorted axes."""


def members(bits: int) -> Axes:
    """The vertices of a set that is held as bits."""
    return tuple(vertex for vertex in range(bits.bit_length()) if bits >> vertex & 1)


def all_graphs(size: int, evidence: Evidence) -> tuple[Mask, Floats]:
    """Every chordal graph, as a row that marks the pairs joined, and its posterior probability.

    A graph is chordal if its vertices can be removed in turn, each while its neighbours form a
    clique. Each removal gives one factor of the evidence. Sets and graphs are held as bits.
    """
    sets = np.arange(2**size)
    ends = np.array([1 << a | 1 << b for a, b in combinations(range(size), 2)])
    edges_within = (sets[:, None] & ends == ends) @ (1 << np.arange(len(ends)))
    by_set = np.array([evidence(members(bits)) for bits in range(2**size)])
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
