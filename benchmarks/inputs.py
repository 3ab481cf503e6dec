"""Simulated tables for the timings."""

from itertools import combinations

import numpy as np

import multiway as mw


def as_table(counts):
    return mw.Table(counts, {f"V{axis + 1}": range(size) for axis, size in enumerate(counts.shape)})


def two_way_sample(shape, strength=0.2, per_cell=1.0, seed=1):
    """A multinomial sample from a model whose two-way terms are N(0, strength²)."""
    rng = np.random.default_rng(seed)
    logs = np.zeros(shape)
    for pair in combinations(range(len(shape)), 2):
        logs += rng.normal(0, strength, [d if a in pair else 1 for a, d in enumerate(shape)])
    shares = np.exp(logs - logs.max()).ravel()
    return rng.multinomial(int(per_cell * shares.size), shares / shares.sum()).reshape(shape)


def cut_normals(variables, n, cuts, seed=1):
    """Counts of normals with correlation 0.5, cut into levels at `cuts`."""
    rng = np.random.default_rng(seed)
    normals = (rng.normal(size=(variables, n)) + rng.normal(size=n)) / np.sqrt(2)
    shape = (len(cuts) + 1,) * variables
    cells = np.ravel_multi_index(np.searchsorted(cuts, normals), shape)
    return np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
