"""The design of a hierarchical model in corner coding, without a matrix.

Each parameter is named by a cell: its column is the indicator of the cells that agree with that
cell wherever it is past the first level. Replacing the first level of every axis by the axis's
total therefore gives X'v for all parameters at once. The product of two columns is another such
indicator or zero, so X'WX is a gather from the same array.
"""

import math
from collections.abc import Iterable
from functools import cache, cached_property, lru_cache, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from multiway.arrays import Axes, Floats, Integers, Mask, Shape
from multiway.solvers.designs.design import Design
from multiway.solvers.margins import spread_margin

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_GROUP_CELLS = 32  # neighbouring axes with at most this many cells are summed by one product
_CHEAP_RANK = 100  # with fewer parameters, factoring X'X is quicker than looking for cubes
_CUBE_LOOKUPS = 2**21


class CornerDesign(Design):
    """The hierarchical model with these generators, on a table of this shape."""

    def __init__(self, shape: Shape, generators: Iterable[Axes]) -> None:
        self.shape = shape
        self.generators = tuple(generators)
        self.n_cells = math.prod(shape)
        is_parameter = np.zeros(shape, dtype=bool)
        for axes in (*self.generators, ()):
            corner: list[slice | int] = [0] * len(shape)
            for axis in axes:
                corner[axis] = slice(None)
            is_parameter[tuple(corner)] = True
        self._cells = np.flatnonzero(is_parameter)
        self.n_parameters = len(self._cells)
        self._strides = np.array([math.prod(shape[a + 1 :]) for a in range(len(shape))], float)

    def __reduce__(self) -> tuple[Any, ...]:
        return CornerDesign, (self.shape, self.generators)

    @cached_property
    def codes(self) -> Integers:
        """Parameters by axes: the level that each parameter stands for, 0 outside its term."""
        return self._codes_of(self._cells)

    def apply(self, parameters: Floats) -> Floats:
        spread = np.zeros(self.n_cells)
        spread[self._cells] = parameters
        return self._totals(spread, transposed=True)

    def parameters_of(self, predictor: Floats) -> Floats:
        """The β that gives this predictor, which must obey the model in every cell."""
        differences = predictor[self._cells]
        for steps in (self.codes * self._strides).T:
            moved = np.flatnonzero(steps)
            lower = np.searchsorted(self._cells, self._cells[moved] - steps[moved])
            differences[moved] -= differences[lower]
        return differences

    def collect(self, values: Floats) -> Floats:
        return self._totals(values)[self._cells]

    def gram(self, weights: Floats) -> Floats:
        products, overlap = self._products
        gram = self._totals(weights).take(products)
        gram *= overlap
        return gram

    def quadratic(self, matrix: Floats) -> Floats:
        products, overlap = self._products
        spread = np.bincount(products[overlap], matrix[overlap], self.n_cells)
        return self._totals(spread.astype(float, copy=False), transposed=True)

    def rows(self, cells: Integers) -> "csr_array":
        from scipy.sparse import csr_array

        codes, terms = self._codes_of(cells), np.unique(self.codes > 0, axis=0).astype(float)
        row, term = np.nonzero((codes == 0) @ terms.T == 0)
        column = np.searchsorted(self._cells, ((codes * self._strides) @ terms.T)[row, term])
        return csr_array((np.ones(len(row)), (row, column)), (len(cells), self.n_parameters))

    def in_empty_margin(self, counts: Floats) -> Mask:
        empty = np.zeros(self.shape, dtype=bool)
        for axes in self.generators:
            totals = spread_margin(counts.reshape(self.shape), axes)
            if not totals.all():
                empty |= totals == 0
        return empty.reshape(-1)

    def surely_full_rank(self, cells: Mask) -> bool:
        """Look for a cube of these cells for each parameter: a contrast of its corners gives it."""
        count = np.count_nonzero(cells)
        if count == self.n_cells:
            return True
        if self.n_parameters < _CHEAP_RANK or count < self.n_parameters:
            return False
        probes = _random_numbers() % self.n_cells
        bases = probes[cells[probes]]
        steps = self.codes * self._strides
        orders = np.count_nonzero(steps, axis=1)
        return all(
            self._has_cubes(cells, bases, steps[orders == order], order)
            for order in range(orders.max(), 0, -1)
        )

    def _has_cubes(self, cells: Mask, bases: Integers, steps: Floats, order: int) -> bool:
        if len(steps) << order > _CUBE_LOOKUPS:
            return False
        corners = np.indices((2,) * order).reshape(order, -1)
        offsets = (steps[steps > 0].reshape(-1, order) @ corners).astype(np.intp)
        in_term = (steps > 0).astype(float)
        batch = 32
        while len(offsets) and len(bases):
            batch = min(batch, _CUBE_LOOKUPS // offsets.size)
            tried, bases = bases[:batch], bases[batch:]
            origins = (tried - in_term @ (self._codes_of(tried) * self._strides).T).astype(np.intp)
            unfound = ~cells[offsets.T[:, :, None] + origins].all(axis=0).any(axis=1)
            if batch > 128 and unfound.all():
                break
            offsets, in_term, batch = offsets[unfound], in_term[unfound], batch * 3
        return not len(offsets)

    def _codes_of(self, cells: Integers) -> Integers:
        return np.transpose(np.unravel_index(cells, self.shape))

    @cached_property
    def _products(self) -> tuple[Integers, Mask]:
        """For each pair of columns: the cell that names their product, and whether it is not 0."""
        self.check_size()
        codes = self.codes.astype(float)
        used = (codes > 0).astype(float)
        # The sum of squared differences of the two parameters' levels, over the axes of both.
        overlap = (
            np.hstack([codes**2, used, codes]) @ np.hstack([used, codes**2, -2 * codes]).T == 0
        )
        products = ((codes * self._strides) @ (1 - used).T).astype(np.intp)
        products += self._cells
        return products, overlap

    def _totals(self, values: Floats, transposed: bool = False) -> Floats:
        """Put each axis's total in its first level; transposed, add the first level to the rest."""
        # Each group of axes is moved from the front to the back, so all end up in their places.
        for size, matrix in _summing_matrices(self.shape):
            block = values.reshape(size, -1).T
            if matrix is not None:
                values = block @ (matrix if transposed else matrix.T)
            elif transposed:
                values = block.copy()
                values[:, 1:] += block[:, :1]
            else:
                values = block.copy()
                values[:, 0] = block.sum(axis=1)
        return values.reshape(-1)


@cache
def _random_numbers() -> Integers:
    return np.random.default_rng(0).integers(2**31, size=2**13, dtype=np.uint32).astype(np.intp)


@lru_cache(maxsize=256)
def _summing_matrices(shape: Shape) -> list[tuple[int, Floats | None]]:
    groups: list[list[int]] = []
    for size in shape:
        if groups and math.prod(groups[-1]) * size <= _GROUP_CELLS:
            groups[-1].append(size)
        else:
            groups.append([size])
    return [(math.prod(group), _summing_matrix(group)) for group in groups]


def _summing_matrix(sizes: list[int]) -> Floats | None:
    if sizes[0] > _GROUP_CELLS:
        return None
    return reduce(np.kron, (np.vstack([np.ones(size), np.eye(size)[1:]]) for size in sizes))
