"""Records drawn from graphs of many variables."""

import numpy as np

import multiway as mw
from multiway.tables.storage import Listed


def as_table(codes, shape, frequencies=None):
    """Variables V0, V1, ... from codes, variables by records, with -1 for a gap."""
    levels = {f"V{axis}": tuple(map(str, range(size))) for axis, size in enumerate(shape)}
    frequencies = np.ones(codes.shape[1]) if frequencies is None else frequencies
    return mw.Table.from_storage(Listed(codes, frequencies, tuple(shape)), levels)


def from_parents(parents, shape, n, rng, concentration=1.0):
    """Codes from a directed graph with Dirichlet conditional tables."""
    codes = np.zeros((len(shape), n), dtype=np.int8)
    for node, above in enumerate(parents):
        row, rows = np.zeros(n, dtype=np.intp), 1
        for parent in above:
            row, rows = row * shape[parent] + codes[parent], rows * shape[parent]
        ends = rng.dirichlet(np.full(shape[node], concentration), rows).cumsum(axis=1)
        draws = rng.random(n)
        for level in range(shape[node] - 1):
            codes[node] += draws > ends[row, level]
    return codes


def random_dag(variables, n, seed=1, levels=(2, 4)):
    """One or two parents a node, and Dirichlet(1) conditional tables."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(levels[0], levels[1] + 1, variables).tolist()
    parents = [rng.choice(v, min(v, rng.integers(1, 3)), replace=False) for v in range(variables)]
    return as_table(from_parents(parents, shape, n, rng), shape)


def with_gaps(table, share, seed=1):
    """The table with this share of its answers removed at random."""
    codes = table.storage.listed().codes.copy()
    rng = np.random.default_rng(seed)
    for column in codes:
        column[rng.random(len(column)) < share] = -1
    return as_table(codes, table.shape)


def grid(rows, columns):
    """The edges of a grid, numbered row by row."""
    across = [(v, v + 1) for v in range(rows * columns) if (v + 1) % columns]
    return across + [(v, v + columns) for v in range((rows - 1) * columns)]


def cycle(length):
    """The edges of a cycle."""
    return [(v, v + 1) for v in range(length - 1)] + [(0, length - 1)]


def on_edges(edges, levels, n, seed=1, concentration=1.0):
    """Records in which each variable depends on its earlier neighbours, and the edges' model."""
    size = 1 + max(map(max, edges))
    parents = [[a for a, b in edges if b == node] for node in range(size)]
    shape = [levels] * size
    codes = from_parents(parents, shape, n, np.random.default_rng(seed), concentration)
    return as_table(codes, shape), mw.Model(tuple((f"V{a}", f"V{b}") for a, b in edges))
