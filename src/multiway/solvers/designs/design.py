"""A design matrix X known by what it does, so that it need not be stored."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from multiway.arrays import Floats, Integers, Mask
from multiway.limits import MAX_PARAMETERS, check_limit
from multiway.solvers.cholesky import Cholesky

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Design(ABC):
    """A linear map from parameters to cells. Values on cells are flat, in C order."""

    n_cells: int
    n_parameters: int

    @abstractmethod
    def apply(self, parameters: Floats) -> Floats:
        """Xβ."""

    @abstractmethod
    def collect(self, values: Floats) -> Floats:
        """X'v."""

    @abstractmethod
    def gram(self, weights: Floats) -> Floats:
        """X' diag(w) X."""

    @abstractmethod
    def quadratic(self, matrix: Floats) -> Floats:
        """The diagonal of X A X'."""

    @abstractmethod
    def rows(self, cells: Integers) -> "csr_array":
        """The rows of X for some cells."""

    @abstractmethod
    def in_empty_margin(self, counts: Floats) -> Mask:
        """Cells that a sufficient total of zero plainly forces to zero."""

    def surely_full_rank(self, cells: Mask) -> bool:
        """True if a quick argument shows that these cells determine every parameter."""
        return False

    def gram_along(self, directions: Floats, weights: Floats) -> Floats:
        """Z' diag(w) Z, for Z = X times the columns of `directions`."""
        return directions.T @ self.gram(weights) @ directions

    def span(self, cells: Mask) -> "Span":
        """The column space of X on some cells."""
        return Span(self, cells)

    def check_size(self) -> None:
        """Refuse a design whose information matrix would be too large."""
        check_limit("parameters", self.n_parameters, MAX_PARAMETERS, "use a smaller model")


class Span:
    """The column space of a design on some cells.

    Rank is judged with unit weights, so that a tiny fitted count is not taken for a zero.
    """

    def __init__(self, design: Design, cells: Mask) -> None:
        self.design = design
        self.cells = cells

    def _gram(self) -> Floats:
        self.design.check_size()
        return self.design.gram(self.cells.astype(float))

    @cached_property
    def _factor(self) -> Cholesky:
        return Cholesky(self._gram())

    @cached_property
    def surely_full_rank(self) -> bool:
        """True if the rank is known to be full without factoring anything."""
        return self.design.surely_full_rank(self.cells)

    @property
    def rank(self) -> int:
        """The number of parameters that these cells determine."""
        return self.design.n_parameters if self.surely_full_rank else self._factor.rank

    @cached_property
    def columns(self) -> Integers:
        """Columns of the design that form a basis."""
        return np.arange(self.rank) if self.surely_full_rank else np.sort(self._factor.independent)

    def null_space(self) -> Floats:
        """Columns spanning the parameter changes that move none of these cells."""
        if self.surely_full_rank:
            return np.zeros((self.design.n_parameters, 0))
        return self._factor.null_space()

    def directions_within(self, outer: "Span") -> Floats:
        """A basis of the parameter changes that move cells of `outer` but none of these."""
        basis = Cholesky(self._gram()[np.ix_(outer.columns, outer.columns)]).null_space()
        directions = np.zeros((self.design.n_parameters, basis.shape[1]))
        directions[outer.columns] = basis
        return directions

    def coordinates(self, values: Floats) -> Floats:
        """Parameters whose Xβ is nearest to `values` on these cells."""
        parameters = np.zeros(self.design.n_parameters)
        for _ in range(2):  # the second round wins back what normal equations lose
            rest = np.where(self.cells, values - self.design.apply(parameters), 0.0)
            parameters += self._factor.solve(self.design.collect(rest))
        return parameters

    def information(self, weights: Floats) -> "Information":
        """X'WX, factored; the weights are zero outside these cells."""
        return Information(self, weights)


class Information:
    """The factored information matrix X'WX of a loglinear model."""

    def __init__(self, span: Span, weights: Floats) -> None:
        self.design = span.design
        self.weights = weights
        self._columns = span.columns
        gram = self.design.gram(weights)
        if len(self._columns) < len(gram):
            gram = gram[np.ix_(self._columns, self._columns)]
        self._factor = Cholesky(gram, tolerance=1e-15)

    def solve(self, score: Floats) -> Floats:
        """(X'WX)⁻ times a vector or columns."""
        step = np.zeros(score.shape)
        step[self._columns] = self._factor.solve(score[self._columns])
        return step

    def inverse(self) -> Floats:
        """A generalised inverse: the Poisson covariance of whatever can be estimated."""
        if len(self._columns) == self.design.n_parameters:
            return self._factor.inverse()
        inverse = np.zeros((self.design.n_parameters,) * 2)
        inverse[np.ix_(self._columns, self._columns)] = self._factor.inverse()
        return inverse

    def leverage(self) -> Floats:
        """The diagonal of the hat matrix."""
        return np.clip(self.weights * self.design.quadratic(self.inverse()), 0, 1)

    def project(self, change: Floats) -> Floats:
        """The first-order change in the fitted counts when the counts change by `change`."""
        return self.weights * self.design.apply(self.solve(self.design.collect(change)))
