"""The exact tail of any sum over the cells of a small two-way table, given its margins."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from multiway.arrays import Floats
from multiway.solvers.exact.halves import MOST_LISTED, Options, listed_mass
from multiway.solvers.exact.surprise import (
    cell_surprise,
    hypergeometric_surprise,
    independent_means,
    table_surprise,
)


def listed_tail(
    counts: Floats, terms: Callable[[Floats, Floats], Floats], slack: float, most: int
) -> float | None:
    """The chance that the sum of `terms(counts, means)` reaches that of the data less `slack`.

    No row or column may be empty, and no term negative. Gives None if half of the columns can be
    filled in more than `most` ways.
    """
    counts = counts if len(counts) <= counts.shape[1] else counts.T
    counts = counts[counts.sum(axis=1).argsort()]
    rows, columns = (counts.sum(axis).astype(np.int64) for axis in (1, 0))
    # A column's key has a digit for each row but the last, and no sum of keys carries over.
    bases = (np.minimum.outer(rows[:-1], columns).sum(axis=1) + 1).tolist()
    if math.prod(bases) > MOST_LISTED:
        return None
    fillings, size = [], 1
    for total in columns:
        upper = np.indices(np.minimum(rows[:-1], total) + 1).reshape(len(bases), -1)
        last = total - upper.sum(axis=0)
        fillings.append(np.vstack([upper, last])[:, (last >= 0) & (last <= rows[-1])])
        if (size := size * fillings[-1].shape[1]) > most**2:
            return None
    sizes, means = [part.shape[1] for part in fillings], independent_means(counts)
    cells, expected = np.hstack(fillings), means.repeat(sizes, axis=1)
    digits = np.cumprod([1, *bases[:-1]])
    keys, costs = digits @ cells[:-1], terms(cells * 1.0, expected).sum(axis=0)
    masses = np.exp(-cell_surprise(cells * 1.0, expected).sum(axis=0))
    ends = np.cumsum([0, *sizes]).tolist()
    parts = [Options(keys[a:b], costs[a:b], masses[a:b]) for a, b in pairwise(ends)]
    mass = listed_mass(parts, int(digits @ rows[:-1]), terms(counts, means).sum() - slack, most)
    # The masses are Poisson probabilities, of which the margins have this share.
    margins = math.exp(hypergeometric_surprise(counts) - table_surprise(counts, means))
    return None if mass is None else min(mass / margins, 1.0)
