"""The predictor of a log-multiplicative model: a linear part plus products of scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from multiway.arrays import Floats, Integers, Mask
from multiway.solvers.association.low_rank import Scores


@dataclass(frozen=True, eq=False)
class Product:
    """The term value × Σ row score × column score × layer strength, summed over dimensions.

    Attributes:
        codes: each cell's row, column and layer, as three rows.
        values: each cell's known multiplier; zero where the term does not apply.
        shape: the numbers of rows, columns and layers.
        equal: whether rows and columns share their scores.
    """

    codes: Integers
    values: Floats
    shape: tuple[int, int, int]
    dimensions: int = 1
    equal: bool = False

    @property
    def has_strengths(self) -> bool:
        """Whether strengths are parameters; otherwise the scores absorb them."""
        return self.equal or self.shape[2] > 1

    @property
    def size(self) -> int:
        """The number of parameters, redundant ones included."""
        rows, columns, layers = self.shape
        return self.dimensions * (rows + columns * (not self.equal) + layers * self.has_strengths)

    def unpack(self, parameters: Floats, one: float = 1.0) -> Scores:
        """Split parameters, which may have leading axes, into scores."""
        stack = parameters.reshape(*parameters.shape[:-1], -1, self.dimensions)
        n_rows, n_columns, n_layers = self.shape
        rows = stack[..., :n_rows, :]
        columns = rows if self.equal else stack[..., n_rows : n_rows + n_columns, :]
        if self.has_strengths:
            return Scores(rows, columns, stack[..., -n_layers:, :])
        return Scores(rows, columns, np.full_like(stack[..., :1, :], one))

    def pack(self, scores: Scores) -> Floats:
        """The inverse of `unpack`, with strengths shared out where they are no parameters."""
        rows, columns, strengths = scores
        if self.equal:
            return np.concatenate([rows, strengths], axis=None)
        if self.has_strengths:
            return np.concatenate(scores, axis=None)
        root = np.sqrt(np.abs(strengths))
        return np.concatenate([rows * root, columns * root * np.sign(strengths)], axis=None)

    def scales(self, parameters: Floats) -> Floats:
        """For each parameter, the size of the largest of its kind in its dimension."""
        scales = np.abs(parameters)
        for part in self.unpack(scales):
            part[...] = part.max(axis=0)
        return np.where(scales > 0, scales, 1.0)

    def on(self, cells: Mask) -> "Product":
        """The term on some of the cells."""
        return replace(self, codes=self.codes[:, cells], values=self.values[cells])

    def totals(self, values: Floats) -> Floats:
        """Sum values on cells by row, column and layer."""
        numbers = np.ravel_multi_index(tuple(self.codes), self.shape)
        return np.bincount(numbers, values, np.prod(self.shape)).astype(float).reshape(self.shape)


class Polynomial:
    """Log expected counts as a function of the linear parameters followed by each product's."""

    def __init__(self, linear: csr_array, products: Sequence[Product], offset: Floats) -> None:
        self.linear, self.products, self.offset = linear, tuple(products), offset
        ends = np.cumsum([linear.shape[1], *(product.size for product in products)]).tolist()
        self.blocks = [slice(*bounds) for bounds in pairwise(ends)]
        self.size: int = ends[-1]
        self.ranks: dict[bytes, int] = {}

        padded = np.full((linear.nnz, 3), self.size)
        padded[:, 0] = linear.indices
        parts = [(np.repeat(np.arange(len(offset)), np.diff(linear.indptr)), linear.data, padded)]
        for product, block in zip(products, self.blocks, strict=True):
            within = np.flatnonzero(product.values)
            places = product.unpack(np.arange(block.start, block.stop), self.size)
            factors = np.stack(
                [p[c[within]] for p, c in zip(places, product.codes, strict=True)], -1
            )
            repeated = within.repeat(product.dimensions)
            parts.append((repeated, product.values[repeated], factors.reshape(-1, 3)))
        cells, coefficients, factors = map(np.concatenate, zip(*parts, strict=True))
        by_cell = np.argsort(cells, kind="stable")
        self._cells, self._factors = cells[by_cell], factors[by_cell]
        self._coefficients = coefficients[by_cell].astype(float)
        self._starts = np.searchsorted(self._cells, np.arange(len(offset) + 1))

        # Taking first the parameters that touch few cells keeps the factorisation sparse.
        last_cell = np.zeros(self.size + 1, dtype=int)
        last_cell[self._factors] = self._cells[:, None]
        reach = np.bincount(self._factors.reshape(-1), minlength=self.size + 1)
        self._order = np.append(np.lexsort((last_cell[:-1], reach[:-1])), self.size)
        self._place = np.argsort(self._order)
        starts, placed = (a.astype(np.uint32) for a in (self._starts, self._place[self._factors]))
        self._monomials = starts, self._coefficients, placed, offset

    def on(self, cells: Mask) -> "Polynomial":
        """The predictor on some of the cells."""
        if cells.all():
            return self
        products = [product.on(cells) for product in self.products]
        return Polynomial(self.linear[np.flatnonzero(cells)], products, self.offset[cells])

    @property
    def step_cost(self) -> float:
        """Roughly the multiplications in one step of `descend`."""
        return 100.0 * len(self._cells) + self.size**3 / 20 + 10_000

    def logs(self, point: Floats) -> Floats:
        """The log expected counts."""
        terms = self._coefficients * np.append(point, 1.0)[self._factors].prod(axis=1)
        return self.offset + np.bincount(self._cells, terms, len(self.offset))

    def jacobian(self, point: Floats) -> csr_array:
        """The derivative of the log expected counts by the parameters."""
        values = np.append(point, 1.0)[self._factors]
        slopes = values[:, [1, 2, 0]] * values[:, [2, 0, 1]] * self._coefficients[:, None]
        free = self._factors < self.size
        places = self._cells[np.nonzero(free)[0]], self._factors[free]
        return csr_array((slopes[free], places), shape=(len(self.offset), self.size))

    def descend(self, counts: Floats, start: Floats, max_steps: int, *, rough: bool) -> "Descent":
        """Lower the deviance from a `rough` start to near an optimum, or from there to the end."""
        from multiway.solvers.association.damped_newton import descend

        damping, tolerance, resting_damping = (1e-2, 1e-6, 1e-4) if rough else (1e-9, 1e-11, 1e-9)
        padded = np.append(start, 1.0)[self._order]
        point, deviance, at_rest = descend(
            *self._monomials, counts, padded, damping, max_steps, tolerance, resting_damping
        )
        return Descent(deviance, point[self._place[:-1]], at_rest and not rough)


class Descent(NamedTuple):
    """Where a descent ended. One that is not at rest was still creeping towards infinity."""

    deviance: float
    point: Floats
    at_rest: bool
