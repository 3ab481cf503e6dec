"""A matrix of sums over margins that costs one pass through the cells, whatever its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from multiway.arrays import Floats, Integers

_CANCELLED = 1e-14  # of the halves' own squares: the row is zero but for rounding


@dataclass(frozen=True)
class Halved:
    """With the cells set out in two ways, the column of cell (i, j) is left[:, i] + right[:, j].

    Attributes:
        cells: the flat cells that have a column; by default all.
        scale: a factor for each column.
    """

    left: Floats
    right: Floats
    cells: Integers | None = None
    scale: Floats | float = 1.0

    __array_ufunc__ = None  # so that `array @ self` comes to `__rmatmul__`

    def __matmul__(self, values: Floats) -> Floats:
        table = self._table(values * self.scale)
        return self.left @ table.sum(axis=1) + self.right @ table.sum(axis=0)

    def __rmatmul__(self, weights: Floats) -> Floats:
        table = (weights @ self.left)[..., None] + (weights @ self.right)[..., None, :]
        flat = table.reshape(*weights.shape[:-1], table.shape[-2] * table.shape[-1])
        flat = flat if self.cells is None else flat.take(self.cells, axis=-1)
        flat *= self.scale
        return flat

    def toarray(self) -> Floats:
        """Every entry."""
        return np.eye(len(self.left)) @ self

    def gram(self, weights: Floats) -> Floats:
        """M diag(weights) M'."""
        table, left, right = self._table(weights * self.scale**2), self.left, self.right
        cross = left @ table @ right.T
        own = left * table.sum(axis=1) @ left.T + right * table.sum(axis=0) @ right.T
        gram = own + cross + cross.T
        real = gram.diagonal() > _CANCELLED * own.diagonal()
        return gram * np.outer(real, real)

    def combined(self, weights: Floats) -> "Halved":
        """The product `weights @ self`, kept in this form."""
        return replace(self, left=weights @ self.left, right=weights @ self.right)

    def less(self, constants: Floats) -> "Halved":
        """Each row less its constant."""
        return replace(self, left=self.left - constants[:, None])

    def columns(self, chosen: Integers) -> "Halved":
        """Some of the columns, unscaled."""
        return Halved(self.left, self.right, chosen if self.cells is None else self.cells[chosen])

    def above(self, others: Sequence["Halved"]) -> "Halved":
        """With the rows of others on the same cells."""
        lefts, rights = zip(*((each.left, each.right) for each in (self, *others)), strict=True)
        return replace(self, left=np.vstack(lefts), right=np.vstack(rights))

    def _table(self, values: Floats) -> Floats:
        shape = self.left.shape[1], self.right.shape[1]
        if self.cells is None:
            return values.reshape(shape)
        table = np.zeros(shape)
        table.reshape(-1)[self.cells] = values
        return table
