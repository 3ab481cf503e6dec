"""A hierarchical model on a junction tree: its design, its facial set and proportional fitting."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from multiway.arrays import Axes, Floats, Integers, Mask
from multiway.errors import ConvergenceError
from multiway.limits import MAX_PARAMETERS, check_limit
from multiway.solvers.anderson import Anderson
from multiway.solvers.cholesky import Cholesky
from multiway.solvers.graphs.junction import JunctionTree, Product
from multiway.solvers.loglinear.hypergraph import count_parameters
from multiway.solvers.margins import ratio

MAX_DESIGN_ENTRIES = 2**27
"""Cells of the largest clique times the parameters of its prime component."""

MAX_PROGRAM_CELLS = 500_000
"""Clique cells in the linear program that finds a facial set."""

_TOLERANCE = 1e-11
_MAX_SWEEPS = 10_000


class TreeDesign:
    """The model with these generators in corner coding, each column a function of one clique.

    Attributes:
        axes: the variables of the tree.
        generators: numbered by their place in `axes`.
    """

    def __init__(self, tree: JunctionTree, generators: Sequence[Axes]) -> None:
        self.tree = tree
        self._generators = generators
        self.axes = tuple(sorted({axis for clique in tree.cliques for axis in clique}))
        place = {axis: i for i, axis in enumerate(self.axes)}
        self.generators = tuple(tuple(place[axis] for axis in axes) for axes in generators)

    @cached_property
    def n_parameters(self) -> int:
        """The columns, the constant included."""
        return count_parameters(self.tree.shape, self._generators)

    def check_size(self) -> None:
        """Refuse a design whose information matrix would be too costly."""
        advice = "use a smaller or a decomposable model"
        check_limit("parameters in one prime component", self.n_parameters, MAX_PARAMETERS, advice)
        check_limit("entries in a clique's design", self._entries, MAX_DESIGN_ENTRIES, advice)

    @property
    def _entries(self) -> int:
        return self.n_parameters * max(math.prod(self.tree.sizes(c)) for c in self.tree.cliques)

    @cached_property
    def _corners(self) -> list[Integers]:
        """For each clique, the cells that name the parameters that it is the first to hold."""
        touching = defaultdict(list)
        for axes in self._generators:
            for axis in axes:
                touching[axis].append(axes)
        corners: list[Integers] = []
        for clique, separator in zip(self.tree.cliques, self.tree.separators, strict=True):
            named = np.zeros(self.tree.sizes(clique), dtype=bool)
            for axes in {axes for axis in clique for axes in touching[axis]}:
                named[tuple(slice(None) if axis in axes else 0 for axis in clique)] = True
            if corners:
                named[tuple(slice(None) if axis in separator else 0 for axis in clique)] = False
            corners.append(np.argwhere(named))
        return corners

    @cached_property
    def codes(self) -> Integers:
        """Parameters by axes: the level that each parameter stands for, 0 outside its term."""
        blocks = [np.zeros((len(corners), len(self.axes)), int) for corners in self._corners]
        for block, clique, corners in zip(blocks, self.tree.cliques, self._corners, strict=True):
            block[:, np.searchsorted(self.axes, clique)] = corners
        return np.vstack(blocks)

    def columns(self) -> list[Floats]:
        """For each clique, its cells by its parameters."""
        self.check_size()
        blocks = []
        for clique, corners in zip(self.tree.cliques, self._corners, strict=True):
            block = np.ones((1, len(corners)))
            for size, levels in zip(self.tree.sizes(clique), corners.T, strict=True):
                agrees = (levels == 0) | (levels == np.arange(size)[:, None])
                block = (block[:, None] * agrees).reshape(len(block) * size, len(corners))
            blocks.append(block)
        return blocks

    def information(self, product: Product) -> Cholesky:
        """The information in one record, factored."""
        return Cholesky(product.second_moments(self.columns()), tolerance=1e-13)

    def parameters(self, product: Product) -> tuple[Floats, Floats]:
        """One β for a distribution in the model, and the changes to it that move no cell."""
        blocks = [
            np.column_stack([block, np.log(np.where(table > 0, table, 1)).reshape(-1)])
            for block, table in zip(self.columns(), product.conditionals, strict=True)
        ]
        moments = self._evenly(product.support).second_moments(blocks)
        is_log = np.zeros(len(moments), dtype=bool)
        is_log[np.cumsum([block.shape[1] for block in blocks]) - 1] = True
        factor = Cholesky(moments[np.ix_(~is_log, ~is_log)])
        return factor.solve(moments[np.ix_(~is_log, is_log)].sum(axis=1)), factor.null_space()

    def rank(self, allowed: Sequence[Mask]) -> int:
        """The rank of the design on the cells that every clique allows."""
        tree = self.tree
        shape, tables = list(tree.shape), [mask.astype(float) for mask in allowed]
        for axis in self.axes:
            shape[axis] = int(np.count_nonzero(tree.margin_of(tables, (axis,))))
        if tree.count_cells(allowed) == math.prod(shape[axis] for axis in self.axes):
            return count_parameters(tuple(shape), self._generators)
        return Cholesky(self._evenly(allowed).second_moments(self.columns())).rank

    def _evenly(self, allowed: Sequence[Mask]) -> Product:
        return Product.of_margins(self.tree, [mask.astype(float) for mask in allowed])

    def facial_set(self, counts: Sequence[Floats]) -> tuple[list[Mask], int]:
        """The cells of each clique that stay positive, and the rank of the design on them."""
        tree = self.tree
        margins = ((axes, np.sign(tree.margin_of(counts, axes))) for axes in self._generators)
        candidates = Product.of_factors(tree, margins).support
        occupied = [table > 0 for table in counts]
        rank = self.rank(candidates)
        if all(map(np.array_equal, candidates, occupied)):
            return candidates, rank
        affordable = self.n_parameters <= MAX_PARAMETERS and self._entries <= MAX_DESIGN_ENTRIES
        if affordable and self.rank(occupied) == rank:
            return candidates, rank
        face = self._fillable(occupied, candidates)
        return face, rank if all(map(np.array_equal, candidates, face)) else self.rank(face)

    def _fillable(self, occupied: list[Mask], candidates: list[Mask]) -> list[Mask]:
        """Move mass into as many empty cells as can be, keeping every margin and separator."""
        from scipy import sparse
        from scipy.optimize import linprog

        tree = self.tree
        ends = np.cumsum([mask.size for mask in occupied])
        check_limit("clique cells with zeros to resolve", int(ends[-1]), MAX_PROGRAM_CELLS)

        def summing(axes: Axes, number: int) -> sparse.csr_array:
            rows = tree.places(axes, tree.cliques[number])
            cells = np.arange(ends[number] - len(rows), ends[number])
            return sparse.csr_array((np.ones(len(rows)), (rows, cells)), (rows[-1] + 1, ends[-1]))

        kept = [summing(axes, tree.home(axes)) for axes in self._generators]
        kept += [
            summing(tree.separators[child], child) - summing(tree.separators[child], parent)
            for child, parent in enumerate(tree.parents)
            if parent >= 0
        ]
        matrix = sparse.vstack(kept).tocsc()
        face = np.concatenate(occupied, axis=None)
        empty = np.flatnonzero(np.concatenate(candidates, axis=None) & ~face)
        # An empty cell's mass is a rewarded part of at most 1, plus any more.
        sizes = len(empty), len(empty), int(face.sum())
        solution = linprog(
            np.repeat([-1.0, 0.0, 0.0], sizes),
            A_eq=matrix[:, np.concatenate([empty, empty, np.flatnonzero(face)])],
            b_eq=np.zeros(matrix.shape[0]),
            bounds=np.repeat([(0, 1), (0, np.inf), (-np.inf, np.inf)], sizes, axis=0),
            method="highs-ipm",
        )
        if not solution.success:
            raise ConvergenceError(f"the facial set could not be found: {solution.message}")
        face[empty] = solution.x[: len(empty)] > 0.5
        return list(map(np.reshape, np.split(face, ends[:-1]), (m.shape for m in occupied)))

    def fit(self, counts: Sequence[Floats], face: Sequence[Mask]) -> Product:
        """Proportional fitting on the facial set, with Anderson's extrapolation of the sweeps."""
        tree = self.tree
        targets = [tree.margin_of(counts, axes) / counts[0].sum() for axes in self._generators]
        support = list(zip(tree.cliques, (mask.astype(float) for mask in face), strict=True))
        ends = np.cumsum([target.size for target in targets])
        flat_targets = np.concatenate(targets, axis=None)

        def product_at(logs: Floats) -> tuple[Product, float]:
            factors = (np.exp(part - part.max()) for part in np.split(logs, ends[:-1]))
            product = Product.of_factors(
                tree, [*support, *zip(self._generators, factors, strict=True)]
            )
            with np.errstate(divide="ignore"):
                logliks = (
                    table[table > 0] @ np.log(conditional[table > 0])
                    for table, conditional in zip(counts, product.conditionals, strict=True)
                )
                return product, sum(logliks) / counts[0].sum()

        logs = np.zeros(ends[-1])
        product, loglik = product_at(logs)
        anderson = Anderson()
        for _ in range(_MAX_SWEEPS):
            _, step = self.sweep(product, targets)
            if np.abs(flat_targets * np.expm1(-step)).max() <= _TOLERANCE:
                return product
            logs, before = anderson.beyond(logs + step, step * np.sqrt(flat_targets)), loglik
            product, loglik = product_at(logs)
            if not loglik >= before - 1e-13 * abs(before):
                logs = anderson.retreat()
                product, loglik = product_at(logs)
        raise ConvergenceError(f"proportional fitting did not converge in {_MAX_SWEEPS:,} sweeps")

    def sweep(self, product: Product, targets: Sequence[Floats]) -> tuple[Product, Floats]:
        """Scale to each target in turn, walking the tree; also gives the log factors."""
        tree = self.tree
        tables = list(product.margins)
        logs: list[Floats] = list(targets)

        def match(number: int, axes: Axes, target: Floats) -> Floats:
            current = tree.summed(tables[number], tree.cliques[number], axes)
            factor = ratio(target.reshape(current.shape), current)
            tables[number] = tables[number] * factor
            return factor

        for source, number, separator, generators in self._walk:
            if separator:
                match(
                    number, separator, tree.summed(tables[source], tree.cliques[source], separator)
                )
            for i in generators:
                factor = match(number, self._generators[i], targets[i])
                logs[i] = np.log(np.where(factor > 0, factor, 1))
        return Product.of_margins(tree, tables), np.concatenate(logs, axis=None)

    @cached_property
    def _walk(self) -> list[tuple[int, int, Axes, list[int]]]:
        """Each move of a depth-first tour: from, to, their separator, the generators met there."""
        tree = self.tree
        homed = defaultdict(list)
        for i, axes in enumerate(self._generators):
            homed[tree.home(axes)].append(i)
        moves = []
        waiting = [(number, True) for number, parent in enumerate(tree.parents) if parent < 0]
        while waiting:
            number, downwards = waiting.pop()
            parent, separator = tree.parents[number], tree.separators[number]
            if downwards:
                moves.append((parent, number, separator, homed[number]))
                waiting += [(number, False), *((child, True) for child in tree.children[number])]
            else:
                moves.append((number, parent, separator, []))
        return moves
