"""Fits under inequalities, whose statistics follow a mixture of chi-squared distributions."""

from contextlib import suppress
from functools import cached_property, partial

import numpy as np

from multiway.arrays import Floats
from multiway.errors import ConvergenceError, ModelError
from multiway.inference.p_values.chi_bar import ChiBar
from multiway.models.marginal.family import MarginalFamily
from multiway.models.marginal.simulation import simulated
from multiway.results.p_value import PValue
from multiway.results.test import Test
from multiway.solvers.constraints.tangent import Piece, Tangent

_WEIGHTED = PValue(None, "inequalities have no design-based test")


class OrderedFamily(MarginalFamily):
    """A marginal model with inequalities. Its `df` counts the constraints that bind at the fit."""

    @property
    def regular(self) -> bool:
        return False

    @cached_property
    def null(self) -> MarginalFamily | None:
        """The fit with every inequality as an equality, if they can all hold so."""
        with suppress(ConvergenceError):
            return MarginalFamily(self.table, self.problem.null(), power=self.power)
        return None

    def p_value(self, power: float) -> PValue:
        """At the least favourable point of the model, where every inequality binds."""
        return self._calibrated(self.tail(power), power, against_null=False)

    def tail(self, power: float) -> PValue:
        """The large-sample p-value of a power divergence."""
        equalities, mixture = self._mixture
        return mixture.tail(self.divergence(power), equalities + mixture.binding)

    def against_null(self) -> Test:
        """The test of equalities against inequalities."""
        if self.null is None:
            raise ModelError("the inequalities cannot all hold as equalities, so there is no null")
        statistic, (_, mixture) = max(self.null.g2 - self.g2, 0.0), self._mixture
        tail = mixture.tail(statistic, mixture.rank - mixture.binding)
        p = self._calibrated(tail, 0, against_null=True)
        return Test("equalities against inequalities", statistic, None, p, tail.value)

    def _calibrated(self, tail: PValue, power: float, *, against_null: bool) -> PValue:
        null = self.null or self
        if tail.value == 1:
            return tail
        if self.table.weighted:
            return _WEIGHTED
        if null.trusts_chi_squared(power):
            return tail
        baseline = null if against_null else None
        statistic = partial(_statistic, self, baseline, power)
        observed = self.divergence(power) if baseline is None else baseline.g2 - self.g2
        return simulated(null, statistic, observed, self.refit_cost * (1 + against_null))

    @cached_property
    def _mixture(self) -> tuple[int, ChiBar]:
        """The df of the equalities, and the distribution that the inequalities add to it."""
        point, problem = self.null or self, self.problem
        face, p = point.face, point.optimum.p
        cells = np.flatnonzero(face)
        inside = [each for each in (r.on(face) for r in problem.restrictions) if each.size]
        equalities = Piece(cells, [each for each in inside if not each.inequality])
        tangent = Tangent(p, [equalities], problem.strata, problem.span(face))
        rows = Piece(cells, [each for each in inside if each.inequality]).jacobian(p)
        gradient = np.zeros((len(rows), len(p)))
        gradient[:, cells] = rows
        root = tangent.influence(gradient) * np.sqrt(p)
        root[np.square(root).sum(axis=1) <= 1e-16 * (gradient**2 @ p)] = 0  # fixed by equalities
        left_out = 0 if tangent.span is None else len(cells) - tangent.span.rank
        return left_out + tangent.rank, ChiBar.of(root @ root.T, problem.specification.seed)


def _statistic(
    family: OrderedFamily, null: MarginalFamily | None, power: float, counts: Floats
) -> float:
    table = family.table.with_counts(counts)
    value = family.refit(table).divergence(power)
    return value if null is None else null.refit(table).g2 - value
