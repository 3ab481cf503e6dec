"""The fit of a marginal model."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from multiway.arrays import Floats
from multiway.errors import LimitError, UnsupportedError, check_choice, check_level
from multiway.models.marginal import hypotheses, intervals
from multiway.models.marginal.estimators import EstimatedFit
from multiway.models.marginal.family import MarginalFamily, SpreadFamily
from multiway.models.marginal.ordered import OrderedFamily
from multiway.models.marginal.problem import Problem
from multiway.models.marginal.quantities import estimates
from multiway.results.base import plain
from multiway.results.estimate import Estimate, Estimates
from multiway.results.test import Test, Tests
from multiway.solvers.divergence import power_of
from multiway.text import Grid, plural

_MOST_ROWS_PRINTED = 40


class MarginalFit(EstimatedFit):
    """A fit under constraints. Its `df` is their rank at the fit."""

    family: MarginalFamily | SpreadFamily

    def quantities(self, *, level: float = 0.95) -> Estimates:
        """The fitted log odds ratios, logits or shares, with delta-method standard errors.

        Those that are infinite, or that the fit leaves open, are NaN.
        """
        return estimates(self.family.core, level, coefficients=False)

    @property
    def active_constraints(self) -> int:
        """The number of inequalities that hold as equalities at the fit."""
        return self.family.core.optimum.active

    @property
    def asymptotic_p(self) -> float | None:
        """The chi-squared tail of G², or under inequalities its chi-bar-squared tail."""
        core = self.family.core
        return core.tail(0).value if isinstance(core, OrderedFamily) else super().asymptotic_p

    def wald_test(self) -> Test:
        """Wald's test of the constraints, within the working model if there is one."""
        return hypotheses.wald_test(self.family.core)

    def score_test(self) -> Test:
        """The score test of the constraints, within the working model if there is one."""
        return hypotheses.score_test(self.family.core)

    def order_tests(self) -> Tests:
        """Two chi-bar-squared tests: is there evidence for the inequalities, and against them?

        The first tests the null, in which every inequality is an equality, against this model.
        The second tests this model against the unrestricted one.
        """
        core = self.family.core
        if not isinstance(core, OrderedFamily):
            raise UnsupportedError("this model has no inequalities")
        fit = Test("inequalities against no restriction", self.g2, None, self.p, self.asymptotic_p)
        return Tests("Tests of the inequalities", (core.against_null(), fit))

    def test(self, statistic: str | float = "lr") -> Test:
        test, core = super().test(statistic), self.family.core
        if not isinstance(core, OrderedFamily):
            return test
        return replace(test, df=None, asymptotic_p=core.tail(power_of(statistic)).value)

    def interval(
        self,
        of: str | Callable[[Floats], Any],
        *,
        method: str = "profile",
        level: float = 0.95,
        name: str | None = None,
    ) -> Estimate:
        """An interval, under this model, for any smooth function of the cell probabilities.

        Args:
            of: the name of a coefficient or a quantity, or a function of the probabilities in
                the table's shape. They sum to one within each stratum that sampling fixed.
            method: "profile" inverts the likelihood-ratio test and "score" the score test;
                "wald" is symmetric.
        """
        check_choice("method", method, intervals.METHODS)
        check_level(level)
        name = str(name or (of if isinstance(of, str) else getattr(of, "__name__", "<lambda>")))
        family = self.family.core if isinstance(of, str) else self._on_all_variables
        return intervals.interval(family, of, name.replace("<lambda>", "function"), method, level)

    @cached_property
    def _on_all_variables(self) -> MarginalFamily:
        """The fit in which a function may move any cell, those of empty levels included."""
        core = self.family.core
        if core is self.family and core.problem.allowed.all():
            return core
        problem = Problem.of(self.table, core.problem.specification, all_levels=True)
        return type(core)(self.table, problem, power=core.power, sandwich=core.sandwich)

    def zero_notes(self) -> list[str]:
        core = self.family.core
        notes = EstimatedFit(self.model, core).zero_notes()
        if filled := int((core.face & (core.observed == 0)).sum()):
            notes.append(f"a positive count is fitted in {plural(filled, 'empty cell')}")
        if self.active_constraints:
            notes.append("standard errors take the inequalities that bind as equalities")
        return notes

    def details(self) -> list[str | Grid]:
        details, core = super().details(), self.family.core
        if isinstance(core, OrderedFamily):
            total = sum(each.size for each in core.problem.restrictions if each.inequality)
            details.append(f"Inequalities that bind: {self.active_constraints:,} of {total:,}")
            if core.null is not None:
                test = core.against_null()
                details.append(f"Against equalities: ΔG² {test.statistic:,.2f}, {test.p}")
        rows = sum(
            len(part.names if part.design is None else part.terms) for part in core.problem.parts
        )
        shown = self._coefficients if rows <= _MOST_ROWS_PRINTED else None
        if shown is not None and shown.se.any():
            details.append(shown.grid())
        return details

    def to_dict(self) -> dict[str, Any]:
        extras: dict[str, Any] = {"active_constraints": self.active_constraints}
        if self._coefficients is not None:
            extras |= {"coefficients": self._coefficients, "quantities": self.quantities()}
        core = self.family.core
        if isinstance(core, OrderedFamily) and core.null is not None:
            extras["against_null"] = core.against_null()
        return super().to_dict() | plain(extras)

    @cached_property
    def _coefficients(self) -> Estimates | None:
        with suppress(UnsupportedError, LimitError):
            return self.estimates()
        return None
