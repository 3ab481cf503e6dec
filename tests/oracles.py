"""Slow, plain versions of what the solvers compute, sharing no code with them."""

from itertools import combinations

import numpy as np
from hypothesis import strategies as st
from scipy.optimize import linprog


def design_matrix(shape, generators):
    """One indicator column for every cell of every generator's margin."""
    cells = np.indices(shape).reshape(len(shape), -1)
    blocks = []
    for axes in generators:
        sizes = [shape[axis] for axis in axes]
        blocks.append(np.eye(np.prod(sizes))[np.ravel_multi_index(cells[list(axes)], sizes)])
    return np.hstack(blocks)


def facial_cells(matrix, counts, allowed=None):
    """The cells that some non-negative table with a multiple of these margins makes positive."""
    size = len(matrix)
    allowed = np.ones(size, bool) if allowed is None else allowed
    margins = matrix.T @ (counts > 0)
    # A table is its part up to 1, which is maximised, plus the rest; last comes the multiple.
    result = linprog(
        np.r_[-np.ones(size), np.zeros(size + 1)],
        A_eq=np.c_[matrix.T, matrix.T, -margins],
        b_eq=np.zeros(len(margins)),
        bounds=[(0, int(a)) for a in allowed] + [(0, None if a else 0) for a in (*allowed, True)],
    )
    assert result.success
    return result.x[:size] > 0.5


def random_problem(seed, most_axes=5):
    """Sparse counts, and generators that cover their axes."""
    rng = np.random.default_rng(seed)
    shape = tuple(rng.choice([1, 2, 2, 2, 3, 3, 4], rng.integers(2, most_axes + 1)).tolist())
    pool = list(combinations(range(len(shape)), min(rng.choice([2, 2, 3]), len(shape))))
    share = rng.choice([0.5, 1])
    generators = [axes for axes in pool if rng.random() < share]
    generators += [(a,) for a in range(len(shape)) if not any(a in axes for axes in generators)]
    counts = rng.poisson(rng.choice([0.3, 0.6, 1.2, 5]) * rng.lognormal(0, 0.7, shape)) * 1.0
    counts.flat[rng.integers(counts.size)] += 1
    return counts, generators


seeds = st.integers(0, 2**32)
