"""Log-multiplicative models: Goodman's RC(M) and UNIDIFF, beside any loglinear terms."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from multiway.arrays import Axes, Floats, Mask
from multiway.errors import ConvergenceError, UnsupportedError, listing
from multiway.models.loglinear import LoglinearFamily
from multiway.models.structured.association_terms import (
    AssociationTerm,
    StandardForm,
    check_parameters,
    check_products,
)
from multiway.models.structured.linear_terms import StructuredFamily, StructuredFit
from multiway.results.association import TITLES, Association, stacked
from multiway.results.base import plain
from multiway.results.estimate import Estimates
from multiway.results.family import Family
from multiway.solvers.association.multiplicative import best_optimum, nearby_optimum
from multiway.solvers.association.polynomial import Polynomial
from multiway.solvers.association.runaway import Ending, ending, generic_rank
from multiway.solvers.designs.sparse_design import SparseDesign
from multiway.solvers.loglinear.facial import facial_set
from multiway.solvers.loglinear.hypergraph import terms as implied_terms
from multiway.tables.table import Table
from multiway.text import Grid

_MOST_PRINTED = 60
_CLEAR_PATTERN = 50  # G² for each of its parameters: their noise then adds about 2% to a test


class MultiplicativeFamily(LoglinearFamily):
    """A linear family plus products of scores. Its design is the derivative at the fit."""

    loglinear = False

    def __init__(self, linear: StructuredFamily, terms: Sequence[AssociationTerm]) -> None:
        table, products = linear.table, [term.product for term in terms]
        check_parameters(linear.design.n_parameters + sum(product.size for product in products))
        n_linear = len(implied_terms(linear.corner.generators)) + len(linear.terms)
        check_products(table.size, n_linear + sum(product.dimensions for product in products))
        self.terms, self.offset, self.fixed = terms, linear.offset, linear.fixed
        offset = np.zeros(table.size) if self.offset is None else self.offset
        self._predictor = Polynomial(linear.design.rows(np.arange(table.size)), products, offset)
        self.linear = self._original = linear
        self._fit(table, linear.face, linear.parameters, None)
        if not (self._end.at_rest or any(self._ending.runaway)):
            raise ConvergenceError("the log-multiplicative fit did not converge")

    def _fit(self, table: Table, cells: Mask, start: Floats, known: Floats | None) -> None:
        """Fit on the `cells` that the linear part leaves positive, from its parameters `start`."""
        self.table, self._cells, self._model = table, cells, self._predictor.on(cells)
        # The solver's tolerances suit counts, so shares and the like are scaled up to them.
        counts, start = self.observed[cells], start.copy()
        self._unit = min(1.0, counts[counts > 0].mean())
        start[0] -= np.log(self._unit)
        problem = self._model, counts / self._unit, start
        self._end = best_optimum(*problem) if known is None else nearby_optimum(*problem, known)
        self._ending: Ending = ending(*problem[:2], self._end)
        expected = np.zeros(table.size)
        expected[cells] = self._ending.expected * self._unit
        self.fitted = table.with_counts(expected)

    def refit(self, table: Table) -> "MultiplicativeFamily":
        """The optimum that a short search finds, starting from this one among others."""
        family, linear = type(self).__new__(type(self)), self._original
        family.terms, family.offset, family.fixed = self.terms, self.offset, self.fixed
        family._predictor, family._original = self._predictor, linear
        counts = table.sample_counts.reshape(-1)
        cells = (
            counts > 0 if counts.all() else facial_set(linear.design, counts, linear.allowed).cells
        )
        family._fit(table, cells, linear.parameters, self._end.point)
        return family

    @cached_property
    def linear(self) -> StructuredFamily:
        """The fit without the products, which a refit seldom needs."""
        return cast(StructuredFamily, self._original.refit(self.table))

    @cached_property
    def df(self) -> int:  # type: ignore[override]
        rank = self._rank(self.face)
        if (self.face != self._cells).any():
            # A limit lies on the edge of the model, which has a dimension less than its inside.
            rank = min(rank, self._rank(self._cells) - 1)
        return int(self.face.sum()) - rank

    @cached_property
    def n_parameters(self) -> int:  # type: ignore[override]
        return self._rank(self.possible)

    def _rank(self, cells: Mask) -> int:
        return generic_rank(self._predictor, cells)

    @property
    def refit_cost(self) -> float:
        """In the units of a simulation's budget."""
        return 6e4 + self._model.step_cost * (1 if self.observed.all() else 3)

    @property
    def regular(self) -> bool:
        return False

    def is_regular_within(self, larger: Family) -> bool:
        return larger.regular

    def is_regular_at(self, smaller: Family) -> bool:
        """Layer factors, or one set of scores, are well defined if the association is strong."""
        if len(self.terms) > 1 or not smaller.loglinear or self.runaway_terms:
            return False
        term = self.terms[0]
        free = [len(labels) - 1 for labels in term.labels]
        strength = (self.linear.g2 - smaller.g2) / smaller.design_effect()
        if term.function == "Unidiff":
            return strength > _CLEAR_PATTERN * math.prod(free)
        is_simple = term.product.dimensions == len(term.layers) == 1
        return is_simple and strength > _CLEAR_PATTERN * max(free)

    def modifiers(self, axes: Axes) -> Axes:
        return self.linear.modifiers(axes)

    @cached_property
    def design(self) -> SparseDesign:
        return SparseDesign(self._predictor.jacobian(self._point))

    @cached_property
    def _forms(self) -> list[StandardForm]:
        return [term.standard_form(self.linear.span, self.observed) for term in self.terms]

    @cached_property
    def _point(self) -> Floats:
        """The optimum, with the means of the scores moved into the linear part."""
        point, model = self._end.point.copy(), self._predictor
        for form, block in zip(self._forms, model.blocks, strict=True):
            point[block] = form.centre(point[block])
        moved = model.logs(self._end.point) - model.logs(point)
        point[: self.linear.design.n_parameters] += self.linear.span.coordinates(moved)
        point[0] += np.log(self._unit)
        return point

    def associations(self, level: float) -> list[Association]:
        """Each product in its standard form, with delta-method standard errors."""
        return [self._association(number, level) for number in range(len(self.terms))]

    def _association(self, number: int, level: float) -> Association:
        form, block = self._forms[number], self._predictor.blocks[number]
        term, parameters, runaway = form.term, self._point[block], self._ending.runaway[number]
        report = form.reporter(parameters)
        values, names = report(parameters), form.names()
        if runaway:
            values, errors = form.limits(values), np.full(len(values), np.nan)
        else:
            gradient = np.zeros((len(values), self._predictor.size))
            gradient[:, block] = _gradient(report, parameters, term.product.scales(parameters))
            found = self._delta([], values, gradient, level)
            values, errors = np.where(form.undefined(values), np.nan, [found.estimate, found.se])
            values[form.falling() & np.isnan(values)] = -np.inf
        cuts = np.cumsum([len(part) for part in names])[:-1]
        parts = zip(form.parts, names, np.split(values, cuts), np.split(errors, cuts), strict=True)
        estimates = {
            part: Estimates.wald(TITLES[part], labels, estimate, se, level, self.interval_df)
            for part, labels, estimate, se in parts
        }
        levels = dict(zip(term.variables, term.labels, strict=True))
        described = term.title, term.within, levels, term.layers, term.product.equal
        return Association(*described, estimates, finite=not runaway)

    def _delta(
        self, names: Sequence[str], values: Floats, gradient: Floats, level: float
    ) -> Estimates:
        return self.estimate("", names, gradient, level, values - gradient @ self.parameters)

    def term_estimates(self) -> Estimates:
        """The coefficients of the linear structured terms."""
        names, contrasts, _ = self.linear.term_contrasts("sum")
        return self._of_linear_part(names, contrasts, 0.95)

    def _of_linear_part(self, names: Sequence[str], contrasts: Floats, level: float) -> Estimates:
        """Functions of the linear parameters, given that the scores stay centred."""
        linear, model = self.linear, self._predictor
        if self.runaway_terms or not names:
            unknown = np.full(len(names), np.nan)
            return Estimates.wald("", names, unknown, unknown, level)
        means = np.zeros((model.size, model.size))
        for form, block in zip(self._forms, model.blocks, strict=True):
            unit = np.eye(block.stop - block.start)
            means[block, block] = (unit - form.centre(unit)).T
        size, cells = linear.design.n_parameters, linear.face.astype(float)
        taken_over = linear.span.information(cells).solve(self.design.gram(cells)[:size] @ means)
        gradient = contrasts @ (np.eye(size, model.size) + taken_over)
        return self._delta(names, contrasts @ self._point[:size], gradient, level)

    def coefficients(self, coding: str, level: float) -> Estimates:
        parts = [self._of_linear_part(*self.linear.contrasts(coding), level)]
        for term, association in zip(self.terms, self.associations(level), strict=True):
            title = term.title.removesuffix(f":{term.within}")
            for part, estimates in association.estimates.items():
                kind = "" if part == "phi" else part.removesuffix("s").rpartition("_")[2] + " "
                names = [f"{title} {kind}{name}" for name in estimates.names]
                parts.append(replace(estimates, names=names))
        return stacked("Coefficients", parts)

    @property
    def runaway_terms(self) -> list[str]:
        """The terms that have no finite estimate."""
        ends = zip(self.terms, self._ending.runaway, strict=True)
        return [term.title for term, runaway in ends if runaway]


class MultiplicativeFit(StructuredFit):
    """A fitted model with `RC` or `Unidiff` terms.

    The properties gather the estimates of all such terms; `associations` keeps them apart.
    """

    family: MultiplicativeFamily  # type: ignore[assignment]

    def associations(self, *, level: float = 0.95) -> list[Association]:
        """Each term's normalised parameters, with intervals at this level."""
        return self.family.associations(level)

    @property
    def phi(self) -> Estimates:
        """The intrinsic association of `RC`, for each dimension and layer."""
        return self._gathered("phi")

    @property
    def row_scores(self) -> Estimates:
        """The scores of the first variable of `RC`, one dimension after another."""
        return self._gathered("row_scores")

    @property
    def column_scores(self) -> Estimates:
        """The scores of its second variable."""
        return self._gathered("column_scores")

    @property
    def layer_factors(self) -> Estimates:
        """What `Unidiff` multiplies the log odds ratios by in each layer; 1 in the first."""
        return self._gathered("layer_factors")

    @property
    def pattern(self) -> Estimates:
        """The interaction that `Unidiff` multiplies, row by row."""
        return self._gathered("pattern")

    @cached_property
    def _associations(self) -> list[Association]:
        return self.associations()

    def _gathered(self, part: str) -> Estimates:
        found = [one.estimates[part] for one in self._associations if part in one.estimates]
        if not found:
            raise UnsupportedError(f"{self.model} has no {part.replace('_', ' ')}")
        return stacked(TITLES[part], found)

    @property
    def term_notes(self) -> list[str]:
        notes = super().term_notes
        if runaway := self.family.runaway_terms:
            notes.append(
                f"in {self.model} the estimate of {listing(runaway, 4)} runs to infinity; G² and "
                "the fitted counts are the limit. Merge sparse levels, or fit a simpler term"
            )
        return notes

    def zero_notes(self) -> list[str]:
        notes = super().zero_notes()
        for one in self._associations:
            first = next(iter(one.estimates.values())).estimate
            if one.finite and not any(np.any(part.se > 0) for part in one.estimates.values()):
                notes.append(f"the data and the other terms leave {one.title} undetermined")
            elif "layer_factors" in one.estimates and (first < 0).any():
                notes.append("a negative layer factor reverses the first layer's pattern")
        return notes

    def details(self) -> list[str | Grid]:
        lines = super().details()
        for one in self._associations:
            left_out = ("pattern", "column_scores") if one.equal else ("pattern",)
            for name, part in one.estimates.items():
                known = not np.isnan(part.estimate).all()
                if known and name not in left_out and len(part.names) <= _MOST_PRINTED:
                    lines.append(replace(part, title=f"{part.title} of {one.title}").grid())
        return lines

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"associations": plain(self._associations)}


def _gradient(function: Callable[[Floats], Floats], point: Floats, scales: Floats) -> Floats:
    """Central differences of a function that takes a stack of points; values by parameters."""
    steps = 1e-5 * scales
    above, below = function(point + np.diag(steps)), function(point - np.diag(steps))
    changes = (above - below).T
    constant = np.abs(changes).max(axis=1) < 1e-12 * np.abs(above[0])  # but for rounding
    changes[constant] = 0
    return changes / (2 * steps)
