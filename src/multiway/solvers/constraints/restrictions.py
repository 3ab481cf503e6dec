"""Restrictions h(p) = 0 or h(p) ≥ 0 on flat cell probabilities, with their derivatives."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from multiway.arrays import Floats, Integers, Mask
from multiway.solvers.blas import one_blas_thread
from multiway.solvers.cholesky import Cholesky
from multiway.solvers.constraints.halved import Halved

Matrix: TypeAlias = Any
"""An array, or a sparse one where that is quicker. The sums of linear contrasts may be `Halved`."""

Curvature: TypeAlias = tuple[Callable[[Floats], Floats], Floats]
"""A Hessian, as its product with a vector and its diagonal."""

_ALWAYS_DENSE = 40_000
_WORTH_THREADS = 1_000  # constraints
_NEGLIGIBLE = 1e-10


class Restriction(ABC):
    """Some functions of the cell probabilities that must be zero, or else not negative."""

    size: int
    inequality: bool = False

    @abstractmethod
    def values(self, p: Floats) -> Floats:
        """h(p)."""

    @abstractmethod
    def jacobian(self, p: Floats) -> Floats:
        """The derivative of h: functions by cells."""

    @abstractmethod
    def curvature(self, p: Floats, multipliers: Floats) -> Curvature | None:
        """The Hessian of multipliers'h; None if h is linear."""

    @abstractmethod
    def on(self, cells: Mask) -> "Restriction":
        """What is left when all other cells are zero, as a function of these cells."""

    @abstractmethod
    def binding(self, rows: Mask) -> "Restriction":
        """Some of the functions, as equalities."""

    @abstractmethod
    def minus(self, value: float) -> "Restriction":
        """The functions less a constant."""

    @property
    def nonlinear(self) -> bool:
        """Whether h may be other than linear in the probabilities."""
        return True

    @property
    def curved(self) -> bool:
        """Whether h may be linear neither in the probabilities nor in their logarithms."""
        return True

    @property
    def halved(self) -> Halved | None:
        """The Jacobian, if it is a constant one of this form."""
        return None

    def sensitivity(self, p: Floats) -> Floats:
        """For each cell, the size of the terms in its column of the Jacobian."""
        return np.zeros(len(p))

    def logged_cells(self, n_cells: int) -> Mask:
        """The cells whose own logarithm enters h."""
        return np.zeros(n_cells, dtype=bool)


class Contrasts(Restriction):
    """C log(Ap) - offset, or C Ap - offset.

    `factors` are two arrays whose Kronecker product is A, which makes products with it cheap.
    """

    def __init__(
        self,
        contrasts: Matrix,
        sums: Matrix,
        offset: Floats | float = 0.0,
        *,
        log: bool,
        inequality: bool = False,
        factors: tuple[Floats, Floats] | None = None,
    ) -> None:
        self.factors = factors
        self.contrasts, self.sums = _quickest(contrasts), _quickest(sums)
        self.size = contrasts.shape[0]
        self.offset = np.broadcast_to(offset, self.size)
        self.log, self.inequality = log, inequality

    def values(self, p: Floats) -> Floats:
        totals = self._totals(p)
        return self.contrasts @ (np.log(totals) if self.log else totals) - self.offset

    def jacobian(self, p: Floats) -> Floats:
        if not self.log:
            return self._linear_jacobian
        return dense(scale_columns(self.contrasts, 1 / self._totals(p)) @ self.sums)

    def curvature(self, p: Floats, multipliers: Floats) -> Curvature | None:
        if not self.log:
            return None
        weights = -(self.contrasts.T @ multipliers) / self._totals(p) ** 2
        diagonal = self._shares(weights) if self._adds else self._spread**2 @ weights
        return lambda v: self._shares(weights * self._totals(v)), diagonal

    def on(self, cells: Mask) -> "Contrasts":
        if cells.all():
            return self
        chosen = np.flatnonzero(cells)
        sums = self.sums[:, chosen] if self.halved is None else self.sums.columns(chosen)
        if not self.log:
            return self._like(self.contrasts, sums, self.offset)
        positive = sums.sum(axis=1) > 0
        kept = self.finite_combinations(positive)
        contrasts = combined(kept, self.contrasts)[:, np.flatnonzero(positive)]
        return self._like(contrasts, sums[np.flatnonzero(positive)], kept @ self.offset)

    def finite_combinations(self, positive: Mask) -> Matrix:
        """Rows that combine the functions so that only the `positive` sums are left."""
        infinite = self.contrasts[:, np.flatnonzero(~positive)]
        if self.inequality:  # a combination with a negative weight would not keep its sign
            finite = np.flatnonzero(abs(infinite).sum(axis=1) == 0)
            return sparse.eye_array(self.size, format="csr")[finite]
        return annihilator(infinite)

    def binding(self, rows: Mask) -> "Contrasts":
        chosen = np.flatnonzero(rows)
        return Contrasts(self.contrasts[chosen], self.sums, self.offset[chosen], log=self.log)

    def minus(self, value: float) -> "Contrasts":
        return self._like(self.contrasts, self.sums, self.offset + value)

    @property
    def nonlinear(self) -> bool:
        return self.log

    @property
    def curved(self) -> bool:
        # Sums that do not overlap are the cells of a margin, on which the model is loglinear.
        return self.log and bool((self.sums != 0).sum(axis=0).max() > 1)

    @cached_property
    def halved(self) -> Halved | None:
        return self.sums.combined(self.contrasts) if isinstance(self.sums, Halved) else None

    def within(self, cells: Integers) -> "Contrasts":
        """The functions that concern these cells and no others."""
        sums = self.sums[:, cells] if self.halved is None else dense(self.sums.columns(cells))
        used = abs(sums).sum(axis=1) > 0
        contrasts = self.contrasts[:, np.flatnonzero(used)]
        rows = np.flatnonzero(abs(contrasts).sum(axis=1))
        return self._like(contrasts[rows], sums[np.flatnonzero(used)], self.offset[rows])

    def sensitivity(self, p: Floats) -> Floats:
        return self._spread @ (1 / (self.sums @ p)) if self.log else super().sensitivity(p)

    def logged_cells(self, n_cells: int) -> Mask:
        if not self.log:
            return super().logged_cells(n_cells)
        alone = (self.sums != 0).sum(axis=1) == 1
        return self._spread @ alone.astype(float) > 0

    def _totals(self, p: Floats) -> Floats:
        """Ap."""
        return self.sums @ p if self.factors is None else _crossed(*self.factors, p)

    def _shares(self, values: Floats) -> Floats:
        """A' values."""
        if self.factors is None:
            return self._spread @ values
        return _crossed(self.factors[0].T, self.factors[1].T, values)

    def _like(self, contrasts: Matrix, sums: Matrix, offset: Floats) -> "Contrasts":
        return Contrasts(contrasts, sums, offset, log=self.log, inequality=self.inequality)

    @cached_property
    def _linear_jacobian(self) -> Floats:
        return dense(self.halved or self.contrasts @ self.sums)

    @cached_property
    def _spread(self) -> Matrix:
        return self.sums.T

    @cached_property
    def _adds(self) -> bool:
        """Whether A holds only zeros and ones."""
        entries = _entries(self.sums)
        return bool(((entries == 0) | (entries == 1)).all())


class Smooth(Restriction):
    """Any smooth function, differentiated numerically.

    `function` takes the probabilities of all cells; `inside` marks those that are free to be
    positive. Complex steps are exact even for a cell near zero, and are used if it allows them.
    """

    def __init__(
        self, function: Callable[[Any], Any], inside: Mask, *, inequality: bool = False
    ) -> None:
        self.function, self.inside, self.inequality = function, inside, inequality
        self.trial = np.random.default_rng(0).dirichlet(np.full(inside.sum(), 20.0))
        self.size = len(self.values(self.trial))

    def values(self, p: Any) -> Any:
        whole = np.zeros(len(self.inside), dtype=p.dtype)
        whole[self.inside] = p
        with np.errstate(all="ignore"):
            return np.asarray(self.function(whole), dtype=p.dtype).reshape(-1)

    def jacobian(self, p: Floats) -> Floats:
        return self._complex_steps(p) if self._analytic else self._differences(p)

    def curvature(self, p: Floats, multipliers: Floats) -> Curvature | None:
        gradient = multipliers @ self.jacobian(p)

        def product(v: Floats) -> Floats:
            step = (1e-6 if self._analytic else 1e-3) / max(np.abs(v / p).max(), 1e-100)
            return (multipliers @ self.jacobian(p + step * v) - gradient) / step

        return product, np.zeros(len(p))

    def on(self, cells: Mask) -> "Smooth":
        inside = self.inside.copy()
        inside[self.inside] = cells
        return Smooth(self.function, inside, inequality=self.inequality)

    def binding(self, rows: Mask) -> "Smooth":
        return Smooth(partial(_rows, self.function, rows), self.inside)

    def minus(self, value: float) -> "Smooth":
        return Smooth(partial(_less, self.function, value), self.inside, inequality=self.inequality)

    def _complex_steps(self, p: Floats) -> Floats:
        columns = []
        for cell, step in enumerate(p * 1e-12):
            moved = p.astype(complex)
            moved[cell] += 1j * step
            columns.append(self.values(moved).imag / step)
        return np.transpose(columns)

    def _differences(self, p: Floats) -> Floats:
        columns = []
        for cell, step in enumerate(np.maximum(p * 1e-5, 1e-10)):
            up, down = p.copy(), p.copy()
            up[cell] += step
            down[cell] -= min(step, p[cell] / 2)
            columns.append((self.values(up) - self.values(down)) / (up[cell] - down[cell]))
        return np.transpose(columns)

    @cached_property
    def _analytic(self) -> bool:
        try:
            with warnings.catch_warnings(action="ignore"):
                exact = self._complex_steps(self.trial)
        except (TypeError, ValueError):
            return False
        rough = self._differences(self.trial)
        return bool(np.allclose(exact, rough, rtol=1e-5, atol=1e-6 * np.abs(rough).max()))


def _rows(function: Callable[[Any], Any], rows: Mask, p: Any) -> Any:
    return np.ravel(function(p))[rows]


def _less(function: Callable[[Any], Any], value: float, p: Any) -> Any:
    return function(p) - value


def halved_jacobian(restrictions: Sequence[Restriction], p: Floats) -> Halved | None:
    """The Jacobian of equalities, if each has that form or else, like a total, is flat."""
    pattern = next(filter(None, (each.halved for each in restrictions)), None)
    if pattern is None or any(each.nonlinear or each.inequality for each in restrictions):
        return None
    blocks = []
    for each in restrictions:
        block = each.halved
        if block is None:
            rows = each.jacobian(p)
            if np.ptp(rows, axis=1).any():
                return None
            block = pattern.combined(np.zeros((each.size, len(pattern.left)))).less(-rows[:, 0])
        blocks.append(block)
    return blocks[0].above(blocks[1:])


def threads_for(restrictions: Sequence[Restriction], n_cells: int) -> AbstractContextManager[None]:
    """One thread for the linear algebra, unless it is too little to matter or enough to share."""
    modest = n_cells > 100 and sum(each.size for each in restrictions) < _WORTH_THREADS
    return one_blas_thread() if modest else nullcontext()


def annihilator(matrix: Matrix) -> Matrix:
    """Sparse rows U that span all with U @ matrix = 0."""
    rows = sparse.csr_array(matrix)
    touched = abs(rows).sum(axis=1) > 0
    units = sparse.eye_array(rows.shape[0], format="csr")
    if not touched.any():
        return units
    rows = rows[np.flatnonzero(touched)]
    rows = scale_columns(rows, 1 / np.maximum(dense(abs(rows).max(axis=0)).ravel(), 1e-300))
    basis = Cholesky(dense(rows @ rows.T)).null_space().T
    basis[np.abs(basis) < _NEGLIGIBLE] = 0
    within = sparse.csr_array(basis) @ units[np.flatnonzero(touched)]
    return sparse.vstack([units[np.flatnonzero(~touched)], within], format="csr")


def combined(weights: Matrix, rows: Matrix) -> Matrix:
    """Combinations of rows, exactly zero where terms cancel: else an empty sum would seem used."""
    product = weights @ rows
    return product * (abs(product) > _NEGLIGIBLE * (abs(weights) @ abs(rows)))


def scale_columns(matrix: Matrix, factors: Floats) -> Matrix:
    """The matrix, dense or by compressed rows, with each column times its factor."""
    if isinstance(matrix, np.ndarray):
        return matrix * factors
    data = matrix.data * factors[matrix.indices]
    return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


def identity(size: int) -> Matrix:
    """The identity matrix: an array if it is small, as sparse ones are slow to make."""
    return np.eye(size) if size**2 <= _ALWAYS_DENSE // 10 else sparse.eye_array(size, format="csr")


def dense(matrix: Matrix) -> Floats:
    """The matrix as an array."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _crossed(left: Floats, right: Floats, vector: Floats) -> Floats:
    """The Kronecker product of two arrays, times a vector."""
    return (left @ vector.reshape(-1, right.shape[1]) @ right.T).reshape(-1)


def _entries(matrix: Matrix) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.data


def _quickest(matrix: Matrix) -> Matrix:
    if isinstance(matrix, Halved):
        return matrix
    entries = matrix.shape[0] * matrix.shape[1]
    if entries <= _ALWAYS_DENSE or entries <= 6 * np.count_nonzero(_entries(matrix) != 0):
        return np.ascontiguousarray(dense(matrix))
    return sparse.csr_array(matrix)
