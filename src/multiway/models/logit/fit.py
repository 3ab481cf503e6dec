"""A fitted regression of a categorical response."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from multiway.errors import UnsupportedError, listing
from multiway.formula.model import Model, quoted
from multiway.inference.nesting import nested_test
from multiway.models.logit import predictions
from multiway.models.logit.exact import exact_coefficient
from multiway.models.logit.family import ResponseFamily
from multiway.models.logit.parallel import parallel_test
from multiway.models.logit.patterns import Patterns
from multiway.models.logit.regression import coefficient_grid, lost_notes, slope_ratios
from multiway.models.logit.specification import LogitModel, on_formula
from multiway.results.base import plain
from multiway.results.estimate import Estimates
from multiway.results.findings import Findings
from multiway.results.fit import Fit
from multiway.results.notes import summed_out_notes
from multiway.results.test import Test, Tests
from multiway.tables.table import Table
from multiway.text import Grid

if TYPE_CHECKING:
    import pandas as pd


class LogitFit(Fit):
    """A binary, baseline-category or ordinal regression.

    `loglik` is that of the response given the predictors, and `n_parameters` counts the
    regression's own coefficients. `g2` tests the model on the patterns of its predictors.
    """

    family: ResponseFamily
    model: LogitModel

    def __init__(self, family: ResponseFamily, source: Table) -> None:
        super().__init__(family.model, family, family.coding.notes)
        self._source = source

    @property
    def response(self) -> str:
        """The variable that is explained."""
        return self.model.formula.response

    @property
    def outcomes(self) -> tuple[str, ...]:
        """The response's levels that occur; first the event, or the baseline."""
        return tuple(self.table.levels[self.response][code] for code in self.family.levels)

    @property
    def event(self) -> str | None:
        """The level that a binary model explains."""
        return self.outcomes[0] if self.model.kind == "binary" else None

    @property
    def separated(self) -> bool:
        """Whether some level has a fitted chance of exactly zero in a pattern that occurs."""
        return self.family.solution.direction is not None

    @property
    def loglinear_model(self) -> Model | None:
        """The loglinear model with the same fit, or None. Give `fit` the same `scores`."""
        return self.family.equivalent()

    def estimates(self, coding: str = "reference", *, level: float = 0.95) -> Estimates:
        """The coefficients with Wald intervals; NaN for those with no finite estimate.

        Args:
            coding: "reference" for contrasts with each variable's reference level, or "sum".
        """
        return super().estimates(coding, level=level)

    def odds_ratios(self, variable: str | None = None, *, level: float = 0.95) -> Estimates:
        """The exponentials of the slopes; that of an interaction is a ratio of odds ratios.

        Args:
            variable: instead compare this predictor's levels with its reference, at each level
                of the predictors that it interacts with.
        """
        if self.model.link != "logit":
            raise UnsupportedError(f"a {self.model.link} model has no constant odds ratios")
        if variable is not None:
            logs = predictions.log_ratios(self.family, variable, level)
            return logs.exponentiated(f"Odds ratios of {variable}")
        return slope_ratios(self.estimates(level=level), "Odds ratios", self._is_slope)

    @cached_property
    def _is_slope(self) -> list[bool]:
        intercepts = self.family.solution.stack.places[:, 0]
        return [not row.any() for row in self.family.contrasts()[1][:, intercepts]]

    def predict(self, at: Any = None, *, level: float = 0.95) -> "pd.DataFrame":
        """The `probability` of each level with its `se`, `lower` and `upper`; NaN if undetermined.

        Args:
            at: a frame, or a mapping from each predictor to a level or a list of levels. By
                default the patterns that occur, and then with their `observed` shares and `n`.
        """
        return predictions.by_pattern(self.family, at, level)

    def effects(self, *variables: str, level: float = 0.95) -> "pd.DataFrame":
        """The probabilities by some predictors, averaged over the sample's mix of the others."""
        return predictions.averaged(self.family, variables, level)

    def proportional_odds_test(self) -> Test:
        """The score test that each effect is the same at every cut of an ordinal response."""
        return parallel_test(self.family)

    def term_tests(self) -> Tests:
        """The likelihood-ratio test of each term that no other term contains."""
        model, family = self.model.formula.predictors, self.family
        smaller = {
            ":".join(map(quoted, names)): model.removing(names)
            for names in model.generators
            if not any(set(names) <= {v for f in term for v in f.variables} for term in model.terms)
        }
        for term in model.terms:
            if not any(set(term) < set(other) for other in model.terms):
                rest = tuple(other for other in model.terms if other != term)
                smaller[":".join(map(str, term))] = Model(model.generators, rest)
        tests = []
        for name, predictors in smaller.items():
            reduced = ResponseFamily(family.patterns, self.model.with_predictors(predictors))
            tests.append(nested_test(LogitFit(reduced, self._source), self, name))
        return Tests("Each term, given the others", tuple(tests))

    def exact(self, coefficient: str, *, level: float = 0.95) -> Findings[Any]:
        """Exact inference on one coefficient of a binary logit, given the others' statistics."""
        if self.model.kind != "binary" or self.model.link != "logit":
            raise UnsupportedError("exact conditional inference needs a binary logit")
        self.table.require_whole_counts("exact conditional inference")
        solution = self.family.solution
        rows = np.flatnonzero(solution.possible.all(axis=0))
        matrix, counts = solution.stack.design.matrix[rows], solution.counts[:, rows]
        return exact_coefficient(self.family.coding, matrix, counts, coefficient, level)

    def comparable_with(self, others: Sequence[Fit]) -> Fit:
        """Refitted on everyone's predictors; beside a loglinear fit, charged for their margin."""
        wanted = {name for other in others for name in other.table.variables}
        family = self.family
        if wanted != set(self.table.variables):
            sources = [self._source, *(getattr(other, "_source", other.table) for other in others)]
            source = next((table for table in sources if self._draws_on(table, wanted)), None)
            if source is None:
                return self
            table = on_formula(source, self.model.formula, [*wanted])[0]
            family = ResponseFamily(Patterns(table, self.response), self.model)
        if not all(isinstance(o, LogitFit) and o.response == self.response for o in others):
            family = copy(family)
            family.n_parameters = family.solution.full_rank + family.margin_parameters()
        return self if family is self.family else LogitFit(family, self._source)

    def _draws_on(self, table: Table, wanted: set[str]) -> bool:
        return wanted <= set(table.variables) and table.margin(self.table.variables) == self.table

    def table_notes(self) -> tuple[str, ...]:
        return (*self.table.notes, *summed_out_notes(self._source.variables, self.table.variables))

    def zero_notes(self) -> list[str]:
        patterns, solution = self.family.patterns, self.family.solution
        notes = patterns.empty_level_notes()
        for label, lost in zip(self.outcomes, solution.possible & ~solution.face, strict=True):
            if lost.any():
                where = patterns.slices(lost)
                notes.append(f"separation: {self.response}={label} has a chance of 0 for {where}")
        if solution.null_space.size:
            notes += lost_notes(self.estimates())
        if better := self.better_reference():
            notes.append(f"more coefficients may be finite with reference={better}")
        return notes

    def better_reference(self) -> dict[str, str]:
        """If the reference pattern's own odds have no estimate, levels to use in its place."""
        codes, solution = self.family.patterns.codes, self.family.solution
        inside = np.flatnonzero(solution.face.all(axis=0))
        if not (self.separated and len(inside) and np.isnan(self.estimates().estimate[0])):
            return {}
        categorical = [name for name in codes if name not in self.family.coding.scores]
        return {name: self.table.levels[name][codes[name][inside[0]]] for name in categorical}

    def equation(self) -> str:
        """What the coefficients mean."""
        name, kind, link, labels = self.response, self.model.kind, self.model.link, self.outcomes
        if kind == "binary":
            return f"{link} P({name} = {labels[0]}) = intercept + effects"
        if kind == "baseline":
            return f"log P({name} = level) / P({name} = {labels[0]}) = intercept + effects"
        sides = {
            "adjacent": f"log P({name} = j + 1) / P({name} = j) = intercept_j + effects",
            "continuation": f"{link} P({name} = j | {name} ≥ j) = threshold_j − effects",
            "cumulative": f"{link} P({name} ≤ j) = threshold_j − effects",
        }
        return f"{sides[kind]}, in the order {listing(labels, 30, ' < ')}"

    def details(self) -> list[str | Grid]:
        ratios = self.odds_ratios() if self.model.link == "logit" else None
        grid = coefficient_grid(self.estimates(), ratios, self.family.interval_df)
        parts: list[str | Grid] = [self.equation(), grid]
        if self._parallel_test is not None:
            test = self._parallel_test.summary()
            parts.append(f"{test.title}: {test.parts[0]}")
        if self.loglinear_model is not None and len(self.table.variables) <= 8:
            parts.append(f"Equivalent loglinear model: {self.loglinear_model}")
        return parts

    @cached_property
    def _parallel_test(self) -> Test | None:
        stack = self.family.solution.stack
        cuts = len(stack.places)
        testable = cuts > 1 and not stack.separate.all() and stack.places.size <= 1000
        return self.proportional_odds_test() if testable else None

    def to_dict(self) -> dict[str, Any]:
        own = {
            "response": self.response,
            "kind": self.model.kind,
            "link": self.model.link,
            "event": self.event,
            "equation": self.equation(),
            "separated": self.separated,
            "odds_ratios": self.odds_ratios() if self.model.link == "logit" else None,
            "proportional_odds_test": self._parallel_test,
            "loglinear_model": self.loglinear_model,
        }
        return super().to_dict() | plain(own)
