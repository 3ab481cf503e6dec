"""Wald's statistic, and the two estimators that weight by the observed counts."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from multiway.arrays import Floats
from multiway.errors import UnsupportedError
from multiway.inference.delta import whitener
from multiway.inference.p_values.trust import trusts_chi_squared
from multiway.models.marginal.family import MarginalFamily
from multiway.models.marginal.problem import Optimum, Problem
from multiway.models.marginal.quantities import graded
from multiway.results.family import Family
from multiway.results.p_value import PValue
from multiway.solvers.constraints.restrictions import Contrasts, Restriction
from multiway.solvers.constraints.tangent import Piece, Tangent

NEYMAN = -2.0


@dataclass(frozen=True)
class Departure:
    """How far probabilities `p` are from meeting the constraints, and the gradient of that."""

    values: Floats
    gradient: Floats

    @classmethod
    def at(cls, p: Floats, tangent: Tangent, method: str) -> "Departure":
        """For the constraints that are independent at a fit; `method` is for the refusal."""
        values, gradient = np.zeros(tangent.rank), np.zeros((tangent.rank, len(p)))
        first = 0
        for piece, chosen in zip(tangent.pieces, tangent.independent, strict=True):
            rows, first = slice(first, first + len(chosen)), first + len(chosen)
            with np.errstate(all="ignore"):
                values[rows] = piece.values(p)[chosen]
                gradient[rows, piece.cells] = piece.jacobian(p)[chosen]
        if not np.isfinite(values).all():
            raise needs_counts(method)
        return cls(values, np.where(p > 0, np.nan_to_num(gradient), 0.0))

    def statistic(self, covariance: Floats) -> tuple[float, int]:
        """Wald's statistic and its df."""
        standard = self.values @ whitener(covariance)
        return float(standard @ standard), len(standard)


def needs_counts(method: str) -> UnsupportedError:
    """The refusal of a method that takes logarithms of observed counts, or divides by them."""
    return UnsupportedError(
        f"{method} is undefined here, as a count that it needs is zero; use the likelihood"
    )


def large_sample_p(family: Family, statistic: float, df: int) -> PValue:
    """The chi-squared tail where it can be trusted: these estimators fail on sparser tables."""
    if trusts_chi_squared(family.expected, df, NEYMAN, (1 - family.leverage()) ** 2):
        return PValue.chi_squared(statistic, df)
    return PValue(None, "counts too small for this estimator's test; use the likelihood")


class NeymanFamily(MarginalFamily):
    """The minimum of Σ (count - fitted)²/count, which holds an empty cell at zero."""

    def _solve(self, starts: int | None) -> Optimum:
        return self._on_records("Neyman's estimator").solve(self.observed, NEYMAN, starts)

    def _on_records(self, method: str) -> Problem:
        problem = self.problem
        if self.observed[problem.allowed].all():
            return problem
        narrow = replace(problem, allowed=problem.allowed & (self.observed > 0))
        sizes = [sum(each.size for each in p.whole.restrictions) for p in (narrow, problem)]
        if sizes[0] < sizes[1] or problem.specification.design is not None:
            raise needs_counts(method)
        return narrow

    def p_value(self, power: float) -> PValue:
        if self.table.weighted:
            return super().p_value(power)
        return large_sample_p(self, self.divergence(power), self.df)


class LeastSquaresFamily(NeymanFamily):
    """Grizzle, Starmer and Koch: weighted least squares on the observed quantities.

    For linear constraints this is Neyman's estimator. For others, the fitted table is the most
    likely one that has the estimated quantities.
    """

    def _solve(self, starts: int | None) -> Optimum:
        self._narrow = self._on_records("weighted least squares")
        if not any(each.nonlinear for each in self.problem.restrictions):
            return super()._solve(starts)
        tangent, step = self.linearised()
        pinned: list[Restriction] = []
        for part in self.problem.parts:
            quantities = part.quantities
            if part.design is None or not isinstance(quantities, Contrasts):
                pinned.append(part.restriction)
                continue
            values, gradient = graded(part, tangent.p, coefficients=False)
            target = np.nan_to_num(values + gradient @ step)
            pinned.append(
                Contrasts(quantities.contrasts, quantities.sums, target, log=quantities.log)
            )
        p = self._narrow.restricted_by(pinned).solve(self.observed, starts=1).p
        whole = self._narrow.whole
        return Optimum(p, [Piece(whole.cells, whole.restrictions)])

    def linearised(self) -> tuple[Tangent, Floats]:
        return self._at_data[:2]

    @property
    def residual_statistic(self) -> float:
        """The weighted sum of squares that is left, which is Wald's statistic."""
        return self._at_data[2]

    @cached_property
    def _at_data(self) -> tuple[Tangent, Floats, float]:
        p = self.observed / self.n
        tangent = Tangent(p, [self._narrow.whole], self.problem.strata)
        departure = Departure.at(p, tangent, "weighted least squares")
        rows = tangent.centred(departure.gradient, p)
        white = whitener((rows * p) @ rows.T)
        standard = departure.values @ white
        return tangent, -p * (white @ standard @ rows), self.n * float(standard @ standard)
