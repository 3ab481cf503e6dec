"""The evidence for an edge a – b given a separator, from the margin of just those variables."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from multiway.arrays import Axes, Floats, Integers, Shape
from multiway.progress import tracked
from multiway.solvers.parallel import cores, in_threads

MAX_EDGE_CELLS = 2**22
"""Cells in a clique that a search may form."""

_CELLS_PER_BATCH = 2**16
_SETS_WORTH_A_THREAD = 24

# The bits of this many variables stay in the cache while those of the others stream past.
_TILE_ROWS, _TILE_COLUMNS = 16, 256


class Counter(Protocol):
    """A source of margins. With `threads`, several may be asked for at the same time."""

    threads: bool

    def margins(self, sets: Sequence[Axes], /) -> list[Floats]: ...
    def stack(self, sets: Integers, sizes: Shape) -> Floats: ...


class MarginCounter:
    """Stacks the margins that a table's storage gives."""

    threads = False

    def __init__(self, margins: Callable[[Sequence[Axes]], list[Floats]]) -> None:
        self.margins = margins

    def stack(self, sets: Integers, sizes: Shape) -> Floats:
        """As `BitCounter.stack`."""
        counts = np.zeros((len(sets), *sizes))
        tables = self.margins([tuple(axis for axis in row if axis >= 0) for row in sets.tolist()])
        for place, table in zip(counts, tables, strict=True):
            table = table.reshape(-1, *table.shape[-2:])
            place[tuple(map(slice, table.shape))] = table
        return counts


class EdgeTables(NamedTuple):
    """A batch of edges, for a score to judge.

    Attributes:
        counts: edge, cell of the separator, a, b; padded with zeros to one shape.
        sizes: for each edge, the last three lengths, counting only the levels that occur.
        g2: for a independent of b given the separator.
        df: the parameters that the edge adds.
    """

    counts: Floats
    sizes: Floats
    g2: Floats
    df: Floats


EdgeScore: TypeAlias = Callable[[EdgeTables], Floats]
"""How much better a model is with each edge than without it."""


@dataclass(frozen=True)
class PenalisedLikelihood:
    """The fall in AIC or BIC, with `penalty` for each parameter."""

    penalty: float
    design_effect: float = 1.0

    def __call__(self, tables: EdgeTables) -> Floats:
        return tables.g2 / self.design_effect - self.penalty * tables.df


def conditional_g2(counts: Floats) -> Floats:
    """For each table of strata by rows by columns, G² for independence within the strata."""
    rows, columns = np.einsum("ksij->ksi", counts), np.einsum("ksij->ksj", counts)
    totals = np.einsum("ksi->ks", rows)[..., None, None]
    seen = counts > 0
    ratios = np.divide(
        counts * totals, rows[..., None] * columns[..., None, :], np.ones(counts.shape), where=seen
    )
    return np.maximum(2 * np.einsum("ksij,ksij->k", counts, np.log(ratios)), 0)


class EdgeScorer:
    """Scores sets of variables whose last two are an edge and the rest its separator.

    Args:
        levels: how many levels of each variable occur.
        scale: what turns the counter's amounts into counts of records.
    """

    def __init__(
        self, counter: Counter, shape: Shape, levels: Shape, score: EdgeScore, scale: float = 1.0
    ) -> None:
        self.shape, self.levels = shape, levels
        self._counter, self._score, self._scale = counter, score, scale
        self._levels = np.array([*levels, 1], dtype=float)  # the last entry serves the padding
        self._known: dict[Axes, tuple[float, float]] = {}

    def df(self, axes: Axes) -> int:
        """The parameters that an edge adds."""
        *given, a, b = (self.levels[axis] for axis in axes)
        return math.prod(given) * (a - 1) * (b - 1)

    def __call__(self, sets: Sequence[Axes]) -> list[tuple[float, float]]:
        """The gain and the G² of each set; none is counted twice."""
        new = [axes for axes in sets if axes not in self._known]
        batches = self._batches(new)
        threads = self._counter.threads and len(new) >= 2 * _SETS_WORTH_A_THREAD
        scored = in_threads(self._padded, batches) if threads else map(self._padded, batches)
        for (members, _), scores in zip(batches, scored, strict=True):
            self._known.update(zip(members, zip(*scores.tolist(), strict=True), strict=True))
        return [self._known[axes] for axes in sets]

    def _batches(self, sets: list[Axes]) -> list[tuple[list[Axes], Shape]]:
        """Tables of like size share a batch, so that padding costs little."""
        shape, groups = self.shape, defaultdict(list)
        for axes in sets:
            sizes = math.prod(shape[axis] for axis in axes[:-2]), shape[axes[-2]], shape[axes[-1]]
            small = sizes[0] <= 64 and sizes[1] <= 8 and sizes[2] <= 8
            groups[None if small else sizes].append((axes, sizes))
        batches = []
        for group in groups.values():
            members, each = zip(*group, strict=True)
            bound = tuple(map(max, zip(*each, strict=True)))
            length = max(MAX_EDGE_CELLS // math.prod(bound), 1)
            if self._counter.threads:
                length = min(length, max(-(-len(group) // cores()), _SETS_WORTH_A_THREAD))
            batches += [
                (list(members[i : i + length]), bound) for i in range(0, len(group), length)
            ]
        return batches

    def _padded(self, batch: tuple[list[Axes], Shape]) -> Floats:
        members, sizes = batch
        width = max(map(len, members))
        return self._scored(np.array([(-1,) * (width - len(m)) + m for m in members]), sizes)

    def _scored(self, sets: Integers, bound: Shape) -> Floats:
        counts = self._counter.stack(sets, bound)
        if self._scale != 1:
            counts *= self._scale
        levels = self._levels[sets]
        sizes = np.column_stack([levels[:, :-2].prod(axis=1), levels[:, -2:]])
        g2, df = conditional_g2(counts), sizes[:, 0] * (sizes[:, 1] - 1) * (sizes[:, 2] - 1)
        return np.array([self._score(EdgeTables(counts, sizes, g2, df)), g2])

    def pairs(self) -> tuple[Integers, Floats]:
        """The pairs that gain by an edge with no separator, best first, and their gains and G²."""
        threads = self._counter.threads
        classes = defaultdict(list)
        for axis, size in enumerate(self.shape):
            if self.levels[axis] > 1:
                classes[size if threads or size > 8 else 8].append(axis)
        tiles = []
        for height, rows in classes.items():
            for width, columns in classes.items():
                if height <= width and height * width <= MAX_EDGE_CELLS:
                    most = max(
                        (_CELLS_PER_BATCH if threads else MAX_EDGE_CELLS) // (height * width), 1
                    )
                    down = min(_TILE_ROWS if threads else _TILE_COLUMNS, most)
                    across = min(_TILE_COLUMNS, most // down)
                    tiles += [
                        (rows[i : i + down], columns[j : j + across], (1, height, width))
                        for i in range(0, len(rows), down)
                        for j in range(i if height == width else 0, len(columns), across)
                    ]
        found = [(np.zeros((0, 2), dtype=int), np.zeros((2, 0)))]
        wave = 8 * cores()
        for start in tracked(range(0, len(tiles), wave), "Counting pairs"):
            some = tiles[start : start + wave]
            found += in_threads(self._tile, some) if threads else map(self._tile, some)
        pairs = np.sort(np.vstack([pairs for pairs, _ in found]), axis=1)
        scores = np.hstack([scores for _, scores in found])
        order = np.lexsort((pairs[:, 1], pairs[:, 0], -scores[0].round(8)))
        return pairs[order], scores[:, order]

    def _tile(self, tile: tuple[list[int], list[int], Shape]) -> tuple[Integers, Floats]:
        rows, columns, bound = tile
        pairs = np.column_stack([np.tile(rows, len(columns)), np.repeat(columns, len(rows))])
        if bound[1] == bound[2]:
            pairs = pairs[pairs[:, 0] < pairs[:, 1]]
        scores = self._scored(pairs, bound) if len(pairs) else np.zeros((2, 0))
        return pairs[scores[0] > 0], scores[:, scores[0] > 0]
