"""A categorical response given its predictors, as a model of their table."""

import math
from functools import cached_property, partial

import numpy as np
from scipy.sparse import csr_array, eye_array, kron, vstack

from multiway.arrays import Floats, Integers
from multiway.errors import ConvergenceError, ModelError, UnsupportedError
from multiway.formula.model import Factor, Model
from multiway.inference.surveys.coefficient_tests import design_based_p, linear_estimates
from multiway.limits import check_array
from multiway.models.base import ModelFamily
from multiway.models.hierarchical import HierarchicalFamily
from multiway.models.logit.coding import Coding
from multiway.models.logit.patterns import Patterns
from multiway.models.logit.specification import LogitModel
from multiway.results.estimate import Estimates
from multiway.results.family import Family
from multiway.results.p_value import PValue
from multiway.solvers.bayes.hamiltonian import Density
from multiway.solvers.designs.design import Design
from multiway.solvers.divergence import divergence
from multiway.solvers.estimable import undetermined
from multiway.solvers.regression.response_fit import ResponseFit, Stack
from multiway.solvers.regression.separation import grouped_design
from multiway.tables.storage import Dense
from multiway.tables.table import Table

_SMALL_TABLE = 2**12  # cells up to which the equivalent hierarchical model lends its samplers
_RECORDS_PER_PATTERN = 3
_FEW_PATTERNS = 30
_STEADY_PREDICTOR = 0.2  # a variance that amounts to 20 records at even odds


class ResponseFamily(ModelFamily):
    """The predictors' margin is fitted exactly, and only the patterns in it that occur are held.

    Attributes:
        levels: the codes of the response's levels that occur, in the solver's order.
    """

    def __init__(self, patterns: Patterns, model: LogitModel, coding: Coding | None = None) -> None:
        self.patterns, self.model, self.table = patterns, model, patterns.table
        self.coding = coding or Coding(
            self.table, model.formula.predictors, patterns.codes, model.scores, model.reference
        )
        # A simulated table may keep one level only; it is then separated from another.
        seen = patterns.seen_levels
        seen += [code for code in model.order if code not in seen][: max(2 - len(seen), 0)]
        self.levels = [code for code in model.order if code in seen]
        self._adopt(self._solved())
        self.fixed = patterns.others

    def _solved(self) -> ResponseFit:
        patterns, model, size = self.patterns, self.model, len(self.levels)
        free = model.formula.predictors.variables if model.kind == "baseline" else model.nonparallel
        design = self.coding.design(patterns.codes, patterns.size)
        stack = Stack(design, size - 1, self.coding.within(free))
        kind, possible = model.solver_kind(size), patterns.possible()
        possible = None if possible is None else possible[self.levels]
        if possible is not None and not possible.all() and size > 2 and kind.contrasts is None:
            raise UnsupportedError(
                f"a {model.kind} model cannot bar some levels of {patterns.response} by structural "
                "zeros; a baseline or adjacent one can"
            )
        try:
            return ResponseFit(kind, stack, patterns.counts[self.levels], possible)
        except ConvergenceError:
            if model.kind == "cumulative" and model.nonparallel:
                raise CrossingError(
                    "the nonparallel cumulative curves meet at an empty cell; free fewer "
                    "variables, or use a continuation or baseline model"
                ) from None
            raise

    def _adopt(self, solution: ResponseFit) -> None:
        self.solution, self.df, self.n_parameters = solution, solution.df, solution.full_rank
        self.loglinear = solution.kind.contrasts is not None
        self.refit_cost = 4e4 + solution.counts.size * (10 + solution.stack.size / 2)

    def refit(self, table: Table) -> "ResponseFamily":
        return ResponseFamily(Patterns(table, self.patterns.response), self.model, self.coding)

    @cached_property
    def fitted(self) -> Table:  # type: ignore[override]
        return self._as_table(self.solution.expected)

    def _as_table(self, counts: Floats) -> Table:
        every_level = np.zeros(self.patterns.counts.shape)
        every_level[self.levels] = counts
        return self.patterns.as_table(every_level)

    def simulate(self, rng: np.random.Generator) -> Table:
        totals = np.rint(self.solution.totals).astype(np.int64)
        return self._as_table(rng.multinomial(totals, self.solution.chances.T).T.astype(float))

    @cached_property
    def pairs(self) -> tuple[Floats, Floats]:
        return self.solution.counts.reshape(-1), self.solution.expected.reshape(-1)

    @property
    def loglik(self) -> float:
        """Of the response, given the predictors."""
        return self.solution.loglik

    def divergence(self, power: float) -> float:
        return super().divergence(power) + (2 * self.solution.underflow if power == 0 else 0)

    @cached_property
    def design(self) -> Design:
        solution, contrasts = self.solution, self.solution.kind.contrasts
        groups, cells = self._cell_layout()
        if contrasts is None:
            rest = solution.scores()
        else:
            each = kron(contrasts, eye_array(len(solution.totals)), "csr")
            rest = each @ vstack(solution.stack.matrices, "csr")
        shape = len(groups), len(cells)
        placed = csr_array((np.ones(len(cells)), (cells, np.arange(len(cells)))), shape)
        return grouped_design(placed @ rest, groups, int(groups.max()) + 1)

    def _cell_layout(self) -> tuple[Integers, Integers]:
        """Each cell's pattern, with one more for all that cannot count; and the solver's cells."""
        check_array(self.table.shape)
        patterns, size = self.patterns, self.table.size
        cells = np.moveaxis(np.arange(size).reshape(self.table.shape), patterns.axis, 0)
        cells = cells.reshape(len(cells), -1)[self.levels][:, patterns.numbers()]
        groups = np.full(size, patterns.size)
        groups[cells] = np.arange(patterns.size)
        return groups, cells.reshape(-1)

    @cached_property
    def compact(self) -> "ResponseFamily":
        """The same fit on the two-way table of levels by patterns."""
        return _Compact(self.solution)

    def equivalent(self) -> Model | None:
        """The loglinear model with the same fitted counts, if there is one."""
        model, response, variables = self.model, self.patterns.response, self.table.variables
        if not self.loglinear:
            return None
        ranks = np.cumsum(self.patterns.counts.any(axis=1), dtype=float)
        gaps = (("scores", tuple(ranks.tolist())),) * (len(self.levels) < len(ranks))
        whole, linear = Factor("", (response,)), Factor("Lin", (response,), gaps)
        generators, terms = [tuple(self.patterns.codes), (response,)], []
        for term in self.coding.terms[1:]:
            names = {name for factor in term for name in factor.variables}
            free = model.kind == "baseline" or len(self.levels) == 2 or names <= model.nonparallel
            if free and all(factor.is_variable for factor in term):
                generators.append(tuple(v for v in variables if v in {response, *names}))
            else:
                terms.append((*term, whole if free else linear))
        return Model(tuple(generators), tuple(terms))

    def p_value(self, power: float) -> PValue:
        model = self.equivalent() if self.table.size <= _SMALL_TABLE else None
        if self.df and model is not None and not model.terms:
            generators = [self.table.axes(generator) for generator in model.generators]
            return HierarchicalFamily(self.table, generators).p_value(power)
        if self.df and self._is_ungrouped:
            return PValue(
                None, "too few records share a pattern for G² to test the fit; use compare"
            )
        return ModelFamily.p_value(self if self.table.weighted else self.compact, power)

    @property
    def _is_ungrouped(self) -> bool:
        """Whether G² tells more about the estimates than the fit, as it does for single records."""
        totals = self.solution.totals
        shared = totals.sum() >= _RECORDS_PER_PATTERN * len(totals)
        return not shared and not (self.loglinear and len(totals) <= _FEW_PATTERNS)

    def _is_sibling(self, other: Family) -> bool:
        return isinstance(other, ResponseFamily) and other.patterns.axis == self.patterns.axis

    def _on_my_levels(self, other: "ResponseFamily", counts: Floats) -> Floats:
        return counts[[other.levels.index(code) for code in self.levels]]

    def contains(self, smaller: Family) -> bool | None:
        if not (isinstance(smaller, ResponseFamily) and self._is_sibling(smaller)):
            return None
        if smaller.solution.full_rank > self.solution.full_rank:
            return False
        if self._extra_over(smaller) is not None:
            return True
        jitter = np.random.default_rng(0).gamma(3, size=smaller.solution.counts.shape)
        try:
            member = smaller.compact.resolved(jitter * smaller.solution.possible).solution.expected
            refitted = self.compact.resolved(self._on_my_levels(smaller, member))
        except ConvergenceError:
            return False
        return divergence(*refitted.pairs) <= 1e-12 * member.sum()

    def resolved(self, counts: Floats) -> "ResponseFamily":
        """The compact fit of other counts of the same levels and patterns."""
        old = self.solution
        possible = None if old.possible.all() else old.possible
        return _Compact(ResponseFit(old.kind, old.stack, counts, possible))

    def rank_beyond(self, smaller: Family) -> int | None:
        if not (isinstance(smaller, ResponseFamily) and self._is_sibling(smaller)):
            return None
        larger = self
        if self.solution.direction is not None:
            larger = self.resolved(self._on_my_levels(smaller, smaller.solution.expected))
        return max(smaller.df - larger.df, 0)

    def _extra_over(self, smaller: "ResponseFamily") -> Floats | None:
        """If the other model is this one less some coefficients, the weights that give those."""
        mine, other = self.model, smaller.model
        if (mine.kind, mine.link, mine.order) != (other.kind, other.link, other.order):
            return None
        scores = self.coding.scores
        if not all(np.array_equal(scores.get(v, ()), s) for v, s in smaller.coding.scores.items()):
            return None
        (names, weights), theirs = self.contrasts(), set(smaller.contrasts()[0])
        return weights[[name not in theirs for name in names]] if theirs <= set(names) else None

    def nested_p_value(self, larger: Family, df: int) -> PValue:
        if not (isinstance(larger, ResponseFamily) and self._is_sibling(larger)):
            return super().nested_p_value(larger, df)
        fall, solution = max(self.g2 - larger.g2, 0.0), larger.solution
        if self.table.weighted:
            extra = larger._extra_over(self)
            if extra is not None:
                extra = extra[~undetermined(extra, solution.null_space)]
            if extra is None or len(extra) != df:
                return super().nested_p_value(larger, df)
            naive, robust = (extra @ v @ extra.T for v in (solution.covariance, larger.covariance))
            return design_based_p(fall, naive, robust, self.interval_df)
        if larger.is_steady and solution.face.sum() == self.solution.face.sum():
            return PValue.chi_squared(fall, df)
        if larger.levels != self.levels:
            return super().nested_p_value(larger, df)
        return ModelFamily.nested_p_value(self.compact, larger.compact, df)

    @cached_property
    def is_steady(self) -> bool:
        """Whether every linear predictor is well determined, however small the cells are."""
        solution = self.solution
        inner = (np.ix_(places, places) for places in solution.stack.places)
        variances = [solution.stack.design.quadratic(solution.covariance[i]) for i in inner]
        return bool(np.max(variances) <= _STEADY_PREDICTOR)

    @cached_property
    def covariance(self) -> Floats:
        """Of the regression's parameters: a sandwich if the sample is weighted."""
        bread = self.solution.covariance
        if not self.table.weighted:
            return bread
        return bread @ self.patterns.design_covariance(self.solution.scores(), self.levels) @ bread

    def contrasts(self, coding: str = "reference") -> tuple[list[str], Floats]:
        """The coefficients' names, and their weights on the parameters."""
        names, owners, weights = self.coding.contrasts(coding)
        stack, kind = self.solution.stack, self.model.kind
        weights[1:] *= self.model.sign
        names[0] = "intercept" if self.model.sign > 0 else "threshold"
        cuts = range(len(stack.places))
        rows = [
            (c, i) for i, owner in enumerate(owners) for c in cuts if stack.separate[owner] or not c
        ]
        if kind == "baseline":
            rows.sort()
        matrix = np.zeros((len(rows), stack.size))
        for row, (cut, i) in enumerate(rows):
            matrix[row, stack.places[cut]] = weights[i]
        shown = [
            self.name_at(names[i], cut) if stack.separate[owners[i]] else names[i]
            for cut, i in rows
        ]
        return shown, matrix

    def name_at(self, name: str, cut: int) -> str:
        """The name of a coefficient that belongs to one of the linear predictors."""
        if self.model.kind == "baseline":
            return f"{self.table.levels[self.patterns.response][self.levels[cut + 1]]}:{name}"
        return name if self.model.kind == "binary" else f"{name}_{cut + 1}"

    def coefficients(self, coding: str, level: float) -> Estimates:
        solution = self.solution
        fit = solution.parameters, self.covariance, solution.null_space
        return linear_estimates(*self.contrasts(coding), *fit, level, self.interval_df)

    def likelihood(self) -> Density:
        """The likelihood of the coefficients, without those that the others always make up for."""
        solution, (names, weights) = self.solution, self.contrasts()
        # A coefficient's first weight is on its own parameter; any others undo centring.
        own = np.array([np.flatnonzero(row)[0] for row in weights])
        kept = np.flatnonzero(np.isin(own, solution.independent))
        to_parameters = np.linalg.inv(weights)[:, kept].astype(float)
        evaluate = partial(_likelihoods, solution, to_parameters)
        return Density([names[i] for i in kept], weights[kept] @ solution.start, evaluate)

    def margin_parameters(self) -> int:
        """What a loglinear model would be charged for fitting the predictors' margin."""
        patterns, zeros = self.patterns, self.table.structural_zeros
        seen = [np.unique(row) for row in patterns.codes.values()]
        if zeros is None:
            return math.prod(map(len, seen))
        return int(np.count_nonzero(np.asarray(~zeros.all(axis=patterns.axis))[np.ix_(*seen)]))


def _likelihoods(fit: ResponseFit, to_parameters: Floats, points: Floats) -> tuple[Floats, Floats]:
    values, gradients = zip(*map(fit.likelihood, points @ to_parameters.T), strict=True)
    return np.array(values), np.array(gradients) @ to_parameters


class CrossingError(ModelError, ConvergenceError):
    """Nonparallel cumulative curves have no estimate inside the set where they are ordered."""


class _Compact(ResponseFamily):
    """A fit whose table is its own levels by patterns, so that calibration costs no more."""

    def __init__(self, solution: ResponseFit) -> None:
        sizes = dict(zip(("level", "pattern"), solution.counts.shape, strict=True))
        labels = {name: tuple(map(str, range(size))) for name, size in sizes.items()}
        self.table = Table.from_storage(Dense(solution.counts), labels)
        self.fixed = (1,)
        self._adopt(solution)
        # Hardly another table of such sparse patterns has the same sufficient statistics.
        self.loglinear = self.loglinear and not self._is_ungrouped

    def refit(self, table: Table) -> ResponseFamily:
        return self.resolved(table.counts)

    def _as_table(self, counts: Floats) -> Table:
        return self.table.with_counts(counts)

    def _cell_layout(self) -> tuple[Integers, Integers]:
        cells = np.arange(self.table.size)
        return cells % self.table.shape[1], cells
