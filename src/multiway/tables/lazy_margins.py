"""Many margins of a lazy frame at once."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from itertools import groupby
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from multiway.arrays import Axes, Floats, Shape
from multiway.limits import fits_in_array
from multiway.progress import tracked
from multiway.solvers.margins import margin
from multiway.tables.queries import (
    MARGINS_PER_QUERY,
    Coding,
    collected,
    engine_name,
    floats,
    querying,
)
from multiway.tables.storage import Listed, code_type
from multiway.tables.validation import unused_name

_MOST_SHARED_CELLS = 2**16
_SETS_THAT_REPAY_NUMBA = 1_000


def engine_margins(
    frame: Any, rows: int, term: Any, codings: Sequence[Coding], sets: Sequence[Axes]
) -> list[Floats]:
    """The sums of `term` over each set of codings, all of which some set must use.

    Only counts leave the engine. One group-by serves all sets if their union is small. Otherwise
    Dask's workers count their own partitions, and in other engines the sets share group-bys.
    """
    names = [engine_name(coding.name) for coding in codings]
    amount = unused_name("amount", names)
    frame = frame.select(*names, **{amount: term})
    most_cells = min(_MOST_SHARED_CELLS, rows // 8)  # far fewer cells than records
    small = len(sets) == 1 or math.prod(len(c.codes) + c.gaps for c in codings) <= most_cells
    if not (small or frame.implementation.is_dask()):
        return _SharedGroupBys(frame, amount, codings, most_cells).margins(sets)
    counter = _BatchCounter(amount, codings, sets)
    if small:
        return counter.split(counter(collected(frame.group_by(*names).agg(nw.col(amount).sum()))))
    with querying():
        flat = _on_workers(frame.to_native(), counter)
    return counter.split(flat)


class _BatchCounter:
    """Gives the margins of some rows end to end, those of one shape together."""

    def __init__(self, amount: str, codings: Sequence[Coding], sets: Sequence[Axes]) -> None:
        self.amount, self.codings, self.sets = amount, codings, sets
        self.shape = tuple(coding.size for coding in codings)
        self.by_shape: dict[Shape, list[Axes]] = defaultdict(list)
        for axes in sets:
            self.by_shape[tuple(map(self.shape.__getitem__, axes))].append(axes)
        self.cells = sum(len(sets) * math.prod(shape) for shape, sets in self.by_shape.items())

    def __call__(self, batch: Any) -> Floats:
        if not len(batch):
            return np.zeros(self.cells)
        table = pa.table(batch)
        codes = np.empty((len(self.shape), len(table)), code_type(self.shape))
        for row, coding in zip(codes, self.codings, strict=True):
            row[:] = coding.of(table[engine_name(coding.name)])
        amounts = floats(table, self.amount)
        if len(self.sets) < _SETS_THAT_REPAY_NUMBA:
            rows = Listed(codes, amounts, self.shape)
            counts = [counts for sets in self.by_shape.values() for counts in rows.margins(sets)]
        else:
            from multiway.solvers.graphs.bit_counting import BitCounter

            bits = BitCounter(codes, amounts, self.shape)
            counts = [
                bits.stack(np.array(sets), (math.prod(shape[:-2]), *(1, *shape)[-2:]))
                for shape, sets in self.by_shape.items()
            ]
        return np.concatenate(counts, axis=None)

    def split(self, flat: Floats) -> list[Floats]:
        """The margins one by one, in the order of the sets."""
        found: dict[Axes, Floats] = {}
        for shape, sets in self.by_shape.items():
            counts, flat = np.split(flat, [len(sets) * math.prod(shape)])
            found.update(zip(sets, counts.reshape(-1, *shape), strict=True))
        return [found[axes] for axes in self.sets]


def _on_workers(frame: Any, counter: _BatchCounter) -> Floats:
    dask, array = import_module("dask"), import_module("dask.array")  # no dependency of ours
    count = dask.delayed(counter, traverse=False)
    parts = (count(part) for part in frame.to_delayed())
    arrays = [array.from_delayed(part, (counter.cells,), float) for part in parts]
    return array.stack(arrays).sum(axis=0).compute()


@dataclass(frozen=True)
class _SharedGroupBys:
    """Neighbouring sets share a group-by of at most `most_cells`, and group-bys share a query."""

    frame: Any
    amount: str
    codings: Sequence[Coding]
    most_cells: int

    def margins(self, sets: Sequence[Axes]) -> list[Floats]:
        groups = list(self._shared_margins(sets).items())
        found = {}
        for start in tracked(range(0, len(groups), MARGINS_PER_QUERY), "Counting margins"):
            batch = groups[start : start + MARGINS_PER_QUERY]
            counted = self._counted([union for union, _ in batch])
            for (union, members), counts in zip(batch, counted, strict=True):
                for axes in members:
                    with_gaps = margin(counts, tuple(map(union.index, axes)))
                    answered = tuple(slice(int(self.codings[axis].gaps), None) for axis in axes)
                    found[axes] = np.array(with_gaps[answered])
        return [found[tuple(axes)] for axes in sets]

    def _extents(self, axes: Iterable[int]) -> list[int]:
        """The lengths of axes that have a first place for gaps, where there are any."""
        return [self.codings[axis].size + self.codings[axis].gaps for axis in axes]

    @cached_property
    def _block_of(self) -> list[int]:
        """Numbers runs of neighbouring axes, any two of which have a margin that can be shared."""
        block_of, block, cells = [], 0, 1
        for extent in self._extents(range(len(self.codings))):
            if (cells * extent) ** 2 > self.most_cells:
                block, cells = block + 1, 1
            cells *= extent
            block_of.append(block)
        return block_of

    def _shared_margins(self, sets: Sequence[Axes]) -> dict[Axes, list[Axes]]:
        """Gather sets of neighbouring axes under their union, which one group-by then serves."""
        most, block_of = self.most_cells, self._block_of
        by_blocks = defaultdict(list)
        for axes in dict.fromkeys(map(tuple, sets)):
            by_blocks[frozenset(block_of[axis] for axis in axes)].append(axes)
        shared: dict[Axes, list[Axes]] = defaultdict(list)
        for members in by_blocks.values():
            union = tuple(sorted({axis for axes in members for axis in axes}))
            small = math.prod(self._extents(union)) <= most and fits_in_array((1,) * len(union))
            for axes in members:
                shared[union if small else tuple(sorted(axes))].append(axes)
        return shared

    def _place(self, parts: Sequence[tuple[Any, Axes]]) -> Any:
        """The flat place in a margin, from the place in each run of its axes."""
        place = parts[0][0]
        for within, run in parts[1:]:
            place = place * math.prod(self._extents(run)) + within
        return place

    def _counted(self, sets: Sequence[Axes]) -> list[Floats]:
        """The counts of each set of axes, gaps included, from one query."""
        shapes = [self._extents(axes) for axes in sets]
        starts = np.cumsum([0, *map(math.prod, shapes)]).tolist()
        # Building expressions can outlast counting, so each run of axes is numbered only once.
        splits = [[tuple(run) for _, run in groupby(a, self._block_of.__getitem__)] for a in sets]
        names = {run: "r" + "_".join(map(str, run)) for runs in splits for run in runs}
        numbers = {
            name: self._place([(nw.col(f"v{axis}").cast(nw.Int64), (axis,)) for axis in run])
            for run, name in names.items()
        }
        used = sorted(set().union(*sets))
        amount, codes = "amount", {f"v{axis}": self.codings[axis].expression() for axis in used}
        coded = self.frame.select(amount=nw.col(self.amount), **codes).select(amount, **numbers)
        cells = {}
        for axes, runs, shape, start in zip(sets, splits, shapes, starts, strict=False):
            gaps = [int(self.codings[axis].gaps) for axis in axes]
            first = start + sum(gap * math.prod(shape[k + 1 :]) for k, gap in enumerate(gaps))
            places = [(nw.col(names[run]), run) for run in runs]
            cell = self._place(places) + first if places else nw.lit(first, nw.Int64)
            cells[f"c{start}"] = cell
        if coded.implementation.is_polars():  # it shares the scan, and would hold a stacked copy
            parts = [coded.select(amount, cell=cell) for cell in cells.values()]
        else:
            parts = [coded.select(amount, **cells).unpivot(index=amount, value_name="cell")]
        result = collected(nw.concat([p.group_by("cell").agg(nw.col(amount).sum()) for p in parts]))
        flat = np.bincount(result["cell"].to_numpy(), floats(result, amount), starts[-1])
        pieces = np.split(flat.astype(float), starts[1:-1])
        return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]
