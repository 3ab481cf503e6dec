"""The closed form of the bounds for a decomposable release (Dobra and Fienberg)."""

import math
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np

from multiway.arrays import Axes, Floats
from multiway.errors import UnsupportedError
from multiway.limits import MAX_CELLS, check_limit
from multiway.models.bounds.release import Release
from multiway.solvers.margins import spread_margin
from multiway.tables.storage import Computed, Listed, Storage, code_type


class Frechet(Computed):
    """One side of the bounds, found cell by cell so that the table may be of any size.

    A cell holds at most its least margin, and at least its first margin less all the records that
    each later one could place elsewhere within their common separator.

    Args:
        cliques: the released sets of axes, each after its parent in a junction tree.
    """

    def __init__(self, release: Release, cliques: Sequence[Axes], upper: bool) -> None:
        self.shape, self._upper = release.shape, upper
        self._parts: list[tuple[Axes, Floats]] = []
        covered: set[int] = set()
        for axes in cliques:
            counts = release.margins[axes]
            if covered and not upper:
                shared = tuple(place for place, axis in enumerate(axes) if axis in covered)
                counts = counts - spread_margin(counts, shared)
            self._parts.append((axes, counts))
            covered.update(axes)
        # Records can always be moved along a variable that no margin mentions.
        self._free = any(size > 1 for axis, size in enumerate(self.shape) if axis not in covered)

    def at(self, codes: Any) -> Floats:
        values = (counts[tuple(codes[axis] for axis in axes)] for axes, counts in self._parts)
        if self._upper:
            return reduce(np.minimum, values)
        return np.maximum(reduce(np.add, values), 0) * (not self._free)

    def _all_counts(self) -> Floats:
        return np.broadcast_to(self.at(np.indices(self.shape, sparse=True)), self.shape).copy()

    def listed(self) -> Listed:
        if self._upper or math.prod(self.shape) <= 2**12:
            return super().listed()
        # The lower bound only falls as cliques are joined, so cells drop out for good.
        codes = np.zeros((len(self.shape), 1 - self._free), dtype=code_type(self.shape))
        bounds, covered = np.zeros(codes.shape[1]), set[int]()
        for axes, counts in self._parts:
            old = [axis for axis in axes if axis in covered]
            new = [axis for axis in axes if axis not in covered]
            options = counts.transpose([axes.index(axis) for axis in (*old, *new)])
            shape = options.shape[len(old) :]
            check_limit("cells to examine", len(bounds) * math.prod(shape), MAX_CELLS)
            reached = bounds[:, None] + options[tuple(codes[old])].reshape(-1, math.prod(shape))
            cell, option = np.nonzero(reached > 0)
            codes, bounds = codes[:, cell], reached[cell, option]
            codes[new] = np.unravel_index(option, shape)
            covered.update(axes)
        return Listed(codes, bounds, self.shape)

    def margin(self, axes: Axes) -> Storage:
        raise UnsupportedError("bounds do not add up; take the margin first, then its bounds")

    @cached_property
    def total(self) -> float:
        if not self._upper:
            return self.listed().total
        return float(self.dense().sum()) if math.prod(self.shape) <= MAX_CELLS else math.nan
