"""Iterative proportional fitting, nested so that a sweep passes over a large table only thrice.

The axes are cut into a few groups. The generators that miss a group are fitted on the margin
without that group, by the same method, and the large table is then scaled once.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from multiway.arrays import Axes, Floats, Integers, Shape
from multiway.solvers.margins import ratio, spread_margin, spread_shape

TOLERANCE = 1e-9
"""The relative error that is left in any cell of any margin."""

_SMALL = 1024  # tables up to this size are summed by `bincount`
_TINY = 1e-200  # guards a division, and leaves room for any count above it


class Margins:
    """A plan for taking, and for fitting, these margins of tables of one shape.

    Margins are flat, with their axes in increasing order.
    """

    def __init__(self, shape: Shape, generators: Sequence[Axes]) -> None:
        self.shape = shape
        self.generators = tuple(generators)
        self._root = _Node(shape, dict(enumerate(self.generators)))

    def of(self, table: Floats) -> list[Floats]:
        """The margins of a table."""
        found = dict(self._root.margins(table))
        return [found[number] for number in range(len(found))]

    def fit(
        self, targets: Sequence[Floats], start: Floats | None = None, max_sweeps: int = 1000
    ) -> tuple[Floats, bool]:
        """Scale `start` (in place; by default a table of ones) towards the target margins.

        Also says whether every margin was met. It stops early once the rate of progress shows
        that `max_sweeps` will not do.
        """
        seen = list(targets)
        if start is None and self._root.has_three_parts:
            factors = _ThreeFactors(self._root)
            met = _iterate(lambda: factors.sweep(targets, seen), targets, seen, max_sweeps)
            return factors.table(), met
        table = np.ones(self.shape) if start is None else start
        met = _iterate(lambda: self._root.sweep(table, targets, seen), targets, seen, max_sweeps)
        return table, met


def _iterate(
    sweep: Callable[[], None], targets: Sequence[Floats], seen: list[Floats], max_sweeps: int
) -> bool:
    """Each sweep leaves in `seen` the margins that it found before it scaled them."""
    wanted = np.concatenate(targets)
    gaps: list[float] = []
    for left in reversed(range(max_sweeps)):
        sweep()
        found = np.concatenate(seen)
        gaps.append(float((np.abs(found - wanted) / (np.maximum(found, wanted) + _TINY)).max()))
        if gaps[-1] <= TOLERANCE:
            return True
        if len(gaps) > max(4, max_sweeps // 10):
            rate = min(gaps[-1] / gaps[-3], 1) ** 0.5
            if gaps[-1] * rate ** (2 * left) > TOLERANCE:
                break
    return False


class _Node:
    """Generators, by their numbers, on a table in which summed axes have length one."""

    def __init__(self, shape: Shape, generators: dict[int, Axes]) -> None:
        self.shape = shape
        self.groups = _groups(shape, list(generators.values()))
        self.parts: list[tuple[Axes, _Node]] = []
        for group in self.groups:
            inside = {i: axes for i, axes in generators.items() if group.isdisjoint(axes)}
            generators = {i: axes for i, axes in generators.items() if i not in inside}
            kept = tuple(axis for axis in range(len(shape)) if axis not in group)
            if inside:
                self.parts.append((kept, _Node(spread_shape(shape, kept), inside)))
        small = math.prod(shape) <= _SMALL
        self._indexed = {i: _margin_index(shape, axes) for i, axes in generators.items() if small}
        self._direct = {} if small else generators

    @property
    def has_three_parts(self) -> bool:
        return len(self.groups) == len(self.parts) == 3 and not self._direct

    def margins(self, table: Floats) -> Iterator[tuple[int, Floats]]:
        for kept, part in self.parts:
            yield from part.margins(spread_margin(table, kept))
        for number, axes in self._direct.items():
            yield number, spread_margin(table, axes).reshape(-1)
        for number, index in self._indexed.items():
            yield number, np.bincount(index, table.reshape(-1)).astype(float, copy=False)

    def sweep(self, table: Floats, targets: Sequence[Floats], seen: list[Floats]) -> None:
        for kept, part in self.parts:
            before = spread_margin(table, kept)
            after = before.copy()
            part.sweep(after, targets, seen)
            table *= ratio(after, before)
        for number, axes in self._direct.items():
            before = spread_margin(table, axes)
            seen[number] = before.flatten()
            table *= ratio(targets[number].reshape(before.shape), before)
        flat = table.reshape(-1)
        for number, index in self._indexed.items():
            seen[number] = found = np.bincount(index, flat).astype(float, copy=False)
            flat *= (targets[number] / (found + _TINY)).take(index)


class _ThreeFactors:
    """A table that is a product of factors on pairs of three groups, and so need not be formed.

    Its margin over one group is one factor times the matrix product of the other two.
    """

    def __init__(self, root: _Node) -> None:
        self._root = root
        a, b, c = (math.prod(root.shape[axis] for axis in group) for group in root.groups)
        self._bc, self._ac, self._ab = np.ones((b, c)), np.ones((a, c)), np.ones((a, b))

    def sweep(self, targets: Sequence[Floats], seen: list[Floats]) -> None:
        def refit(number: int, factor: Floats, others: Floats) -> Floats:
            part = self._root.parts[number][1]
            margin = factor * others
            part.sweep(margin.reshape(part.shape), targets, seen)
            return ratio(margin, others)

        self._bc = refit(0, self._bc, self._ab.T @ self._ac)
        self._ac = refit(1, self._ac, self._ab @ self._bc)
        self._ab = refit(2, self._ab, self._ac @ self._bc.T)

    def table(self) -> Floats:
        table = np.empty((len(self._ab), *self._bc.shape))
        for block, ab, ac in zip(table, self._ab, self._ac, strict=True):
            np.multiply(self._bc, ac, out=block)
            block *= ab[:, None]
        return table.reshape(self._root.shape)


def _groups(shape: Shape, generators: list[Axes]) -> list[set[int]]:
    """Runs of axes with about equal numbers of cells, enough for most generators to miss one."""
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    if math.prod(shape) <= _SMALL or len(generators) < 2:
        return []
    bits = np.cumsum(np.log([shape[axis] for axis in axes]))
    for count in range(min(3, len(axes)), len(axes) + 1):
        cuts = [0]
        for i in range(1, count):
            nearest = int(np.abs(bits - bits[-1] * i / count).argmin()) + 1
            cuts.append(min(max(nearest, cuts[-1] + 1), len(axes) - count + i))
        groups = [set(axes[start:end]) for start, end in pairwise([*cuts, len(axes)])]
        spanning = sum(not any(group.isdisjoint(g) for group in groups) for g in generators)
        if spanning <= len(generators) // 8:
            return groups
    return groups


def _margin_index(shape: Shape, axes: Axes) -> Integers:
    """For each cell, its place in the margin."""
    spread = spread_shape(shape, axes)
    index = np.empty(shape, dtype=np.intp)
    index[...] = np.arange(math.prod(spread)).reshape(spread)
    return index.reshape(-1)
