"""Independent draws from the fibre of a decomposable model.

The table is built up one generator at a time. Within each cell of the separator, the records
so far are dealt at random among the new variables' levels, which keeps that generator's margin.
"""

import math
from typing import NamedTuple

import numpy as np

from multiway.arrays import Integers
from multiway.solvers.fibres.fibre import Fibre
from multiway.solvers.fibres.random_tables import random_tables
from multiway.solvers.margins import margin

COMPILED_FROM_CELLS = 100
"""Cells from which even a short run uses the compiled loops."""

_MOST_COMPILED_RECORDS = 2**21  # the compiled loops look factorials up
_MOST_UNCOMPILED_WORK = 10**6  # cells that NumPy draws in less time than numba takes to load
_RECORDS_PER_DRAW = 4  # records dealt one by one in the time of one hypergeometric draw


class Join(NamedTuple):
    """One step: the stratum of each cell so far, and each stratum's counts of the new levels."""

    strata: Integers
    urns: Integers


class DirectSampler:
    """Draws tables, a row each, from a decomposable or multinomial fibre.

    Attributes:
        cost: the work for one table, in hypergeometric draws.
    """

    def __init__(self, fibre: Fibre) -> None:
        self._n, self._width = fibre.n, len(fibre.cells)
        self._compiled = False
        self._shares = fibre.expected / fibre.expected.sum() if fibre.is_multinomial else None
        if self._shares is not None:
            self.cost = float(self._width)
            return
        counts = fibre.spread(fibre.counts).reshape(fibre.shape)
        order: list[int] = []
        self._joins = []
        for axes, separator in fibre.leaves or ():
            new = [axis for axis in axes if axis not in separator]
            separator = tuple(axis for axis in order if axis in separator)
            shape = [fibre.shape[axis] if axis in separator else 1 for axis in order]
            strata = np.arange(math.prod(shape)).reshape(shape)
            urns = margin(counts, (*separator, *new)).reshape(strata.size, -1)
            strata = np.broadcast_to(strata, [fibre.shape[axis] for axis in order])
            self._joins.append(Join(strata.flatten(), urns.astype(np.int64)))
            order += new
        order += [axis for axis in range(len(fibre.shape)) if axis not in order]
        built = np.arange(counts.size).reshape([fibre.shape[axis] for axis in order])
        self._places = built.transpose(np.argsort(order)).reshape(-1)[fibre.cells]
        self._size = counts.size
        later = self._joins[1:]
        by_cell = sum((len(strata) - len(urns)) * (urns.shape[1] - 1) for strata, urns in later)
        by_record = self._n * len(later) / _RECORDS_PER_DRAW
        self._by_record = by_record < by_cell
        self.cost = min(by_record, by_cell) + self._size / 8
        if self._n > _MOST_COMPILED_RECORDS:
            self.cost = 3.0 * self._size

    def prepare(self, samples: int) -> None:
        """Choose the loops that suit a run of this many tables."""
        if self._shares is None and self._n <= _MOST_COMPILED_RECORDS:
            many = samples * self._size > _MOST_UNCOMPILED_WORK
            self._compiled = many or self._size >= COMPILED_FROM_CELLS

    def __call__(self, rng: np.random.Generator, size: int) -> Integers:
        if self._shares is not None:
            return rng.multinomial(self._n, self._shares, size)
        if self._compiled:
            return self._compiled_tables(rng, size)
        tables = np.broadcast_to(self._joins[0].urns, (size, self._joins[0].urns.size))
        for strata, urns in self._joins[1:]:
            order = np.argsort(strata, kind="stable")
            rows = tables[:, order].reshape(size, len(urns), -1)
            joined = random_tables(rows, np.broadcast_to(urns, (size, *urns.shape)), 1, rng)
            tables = joined.reshape(size, len(order), -1)[:, np.argsort(order)].reshape(size, -1)
        return tables[:, self._places]

    def _compiled_tables(self, rng: np.random.Generator, size: int) -> Integers:
        from multiway.solvers.fibres import sampling_loops as loops

        shapes = np.array([(len(strata), *urns.shape) for strata, urns in self._joins])
        strata = np.concatenate([join.strata for join in self._joins])
        urns = np.concatenate([join.urns.reshape(-1) for join in self._joins])
        tables = np.zeros((size, self._width), dtype=np.int64)
        seed = loops.seed_from(rng)
        if self._by_record:
            columns = np.zeros(self._size, dtype=np.int64)
            columns[self._places] = np.arange(self._width)
            loops.deal_records(shapes, strata, urns, columns, seed, tables)
        else:
            factorials = loops.log_factorials(self._n)
            loops.deal_cells(shapes, strata, urns, self._places, factorials, seed, tables)
        return tables
