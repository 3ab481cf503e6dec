"""Solving with a positive semi-definite matrix, whose rank may be short."""

from contextlib import nullcontext, suppress

import numpy as np
from scipy.linalg import blas, lapack

from multiway.arrays import Floats, Integers
from multiway.solvers.blas import one_blas_thread

# A column is dependent when this share of its squared length is all that others leave of it.
_RANK_TOLERANCE = 1e-10
_CLEARLY_POSITIVE = 1e4  # times the tolerance: without pivoting, a nearer pivot proves nothing
# SciPy factors a smaller matrix on one thread, and a larger one without NumPy's two copies.
_FACTORED_BY_NUMPY = range(48, 1500)
_UNTHREADED_PIVOTING = range(200, 1500)  # SciPy's threads would spin against NumPy's
_BLOCK = 64
_UPPER_PART = np.triu(np.ones((_BLOCK, _BLOCK)))


class Cholesky:
    """The Cholesky factor of the matrix scaled to a unit diagonal, pivoted if it has to be.

    NumPy does the heavy work where it can: SciPy has a pool of threads of its own, and the two
    pools slow each other down when they take turns.
    """

    def __init__(self, matrix: Floats, tolerance: float = _RANK_TOLERANCE) -> None:
        diagonal = matrix.diagonal()
        self._scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
        scaled = matrix * self._scale
        scaled *= self._scale[:, None]
        factor, order, self.rank = _factored(scaled, tolerance)
        self.independent: Integers = order[: self.rank]
        self._dependent: Integers = order[self.rank :]
        self._upper: Floats = np.asfortranarray(factor[: self.rank, : self.rank])
        self._beside: Floats = factor[: self.rank, self.rank :].copy()

    def solve(self, right: Floats) -> Floats:
        """A solution with zeros for the dependent unknowns; `right` is a vector or columns."""
        solution = np.zeros(right.shape)
        if not self.rank:
            return solution
        scale = self._scale if right.ndim == 1 else self._scale[:, None]
        scaled = (right * scale)[self.independent]
        if right.ndim == 1:  # several times quicker than LAPACK on one vector
            scaled = blas.dtrsv(self._upper, blas.dtrsv(self._upper, scaled, trans=1))
        elif scaled.size > self.rank**2 // 8:
            root = _triangular_inverse(self._upper)
            scaled = root @ (root.T @ scaled)
        else:
            scaled = lapack.dpotrs(self._upper, scaled)[0]
        solution[self.independent] = scaled
        solution *= scale
        return solution

    def inverse(self) -> Floats:
        """The generalised inverse that `solve` applies."""
        root = self.inverse_root()
        return root @ root.T

    def inverse_root(self) -> Floats:
        """A factor R of that inverse, R R', with a column for each independent unknown."""
        root = np.zeros((len(self._scale), self.rank))
        root[self.independent] = _triangular_inverse(self._upper)
        root *= self._scale[:, None]
        return root

    def null_space(self) -> Floats:
        """Columns spanning the null space, one for each dependent unknown."""
        basis = np.zeros((len(self._scale), len(self._dependent)))
        basis[self._dependent, np.arange(len(self._dependent))] = 1
        if self.rank and len(self._dependent):
            basis[self.independent] = -lapack.dtrtrs(self._upper, self._beside)[0]
        return basis * self._scale[:, None] / self._scale[self._dependent]


def _factored(matrix: Floats, tolerance: float) -> tuple[Floats, Integers, int]:
    """The upper factor, the order of its columns, and the rank. It may overwrite `matrix`."""
    if len(matrix) in _FACTORED_BY_NUMPY or not len(matrix):
        with suppress(np.linalg.LinAlgError):
            upper = np.linalg.cholesky(matrix).T.astype(float, copy=False)
            if upper.diagonal().min(initial=1) ** 2 > _CLEARLY_POSITIVE * tolerance:
                return upper, np.arange(len(matrix)), len(matrix)
    with one_blas_thread() if len(matrix) in _UNTHREADED_PIVOTING else nullcontext():
        upper, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=tolerance, overwrite_a=True)
    return upper, pivots - 1, int(rank)


def _triangular_inverse(upper: Floats) -> Floats:
    """NumPy has none, so its products join the inverses of blocks that SciPy does on one thread."""
    inverse = np.zeros(upper.shape, order="F")
    for start in range(0, len(upper), _BLOCK):
        done, block = slice(start), slice(start, start + _BLOCK)
        diagonal = lapack.dtrtri(upper[block, block])[0]
        diagonal *= _UPPER_PART[: len(diagonal), : len(diagonal)]
        inverse[block, block] = diagonal
        inverse[done, block] = inverse[done, done] @ (upper[done, block] @ -diagonal)
    return inverse
