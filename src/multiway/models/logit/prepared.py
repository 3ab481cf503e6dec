"""What the regressions for matched, clustered and counted responses do before they fit."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from multiway.arrays import Floats, Integers, Mask
from multiway.errors import InputError, UnsupportedError, check_choice, listing
from multiway.formula.model import Model
from multiway.inference.surveys.coefficient_tests import linear_estimates
from multiway.models.logit.coding import Coding
from multiway.models.logit.factors import check_options
from multiway.models.logit.patterns import Patterns
from multiway.models.logit.specification import (
    event_code,
    on_formula,
    read_formula,
    split_formula,
)
from multiway.models.structured.scores import label_value
from multiway.results.estimate import Estimates
from multiway.solvers.loglinear.facial import facial_set
from multiway.solvers.loglinear.poisson import fit_poisson
from multiway.solvers.regression.response_fit import ResponseFit, Stack
from multiway.solvers.regression.response_kinds import Continuation
from multiway.solvers.regression.separation import inverse_on
from multiway.tables.storage import Listed
from multiway.tables.table import Table, check_table

Repeated = Mapping[str, Sequence[str]]


class Independent(NamedTuple):
    """The fit that takes all records as independent.

    Attributes:
        rows: the patterns whose mean is not at an end of its range.
        free: the columns that those patterns determine.
        means: each pattern's chance of the event, or its mean count.
    """

    rows: Mask
    free: Integers
    null_space: Floats
    parameters: Floats
    covariance: Floats
    means: Floats


class Prepared:
    """A formula read against a table, whose patterns may also be split by a cluster variable.

    Attributes:
        values: each level of the response as a number: 1 for the event, or the count it spells.
        counts: the records of each level by pattern, in one copy of the pattern's cluster.
        copies: how many alike each cluster stands for.
    """

    def __init__(
        self,
        table: Table,
        formula: str,
        method: str,
        *,
        family: str | None,
        cluster: str | None = None,
        repeated: Repeated | None = None,
        event: object = None,
        scores: Any = None,
        reference: Mapping[str, object] | None = None,
        also: Model | None = None,
    ) -> None:
        check_table(table)
        if table.weighted:
            raise UnsupportedError(
                f"{method} has no form for sampling weights; logit's design-based errors allow "
                "for the clusters given when reading"
            )
        copies = None
        if repeated is not None:
            if cluster is not None:
                raise InputError("give cluster= or repeated=, not both")
            table, copies = _stacked(table, split_formula(formula)[0], repeated)
            cluster = table.variables[0]
        aside = [] if cluster is None else [cluster]
        self.formula = read_formula(table, formula, aside)
        models = [self.formula.predictors, *([] if also is None else [also])]
        self._options = scores, reference
        check_options(models, *self._options)
        self.table, summed = on_formula(table, self.formula, [*aside, *models[-1].variables])
        self.patterns = patterns = Patterns(self.table, self.formula.response)
        self.counts, self.trials = patterns.counts, patterns.counts.sum(axis=0)
        self.coding = self.coding_of(self.formula.predictors)
        self.design = self.coding.design(patterns.codes, patterns.size)
        codes = np.arange(patterns.size) if cluster is None else patterns.codes[cluster]
        seen, self.clusters = np.unique(codes, return_inverse=True)
        self.copies: Floats = np.ones(len(seen)) if copies is None else copies[seen]
        self.repeats: Floats = self.copies[self.clusters]
        self.n = float(self.trials @ self.repeats)
        two = event is not None or len(patterns.seen_levels) <= 2
        self.family = family or ("binomial" if two else "poisson")
        check_choice("family", self.family, ("binomial", "poisson"))
        self.values, self.left_side = self._response(event)
        notes = [*self.table.notes] if copies is None else _gap_notes(self.table, copies)
        self.notes = [*notes, *summed, *self.coding.notes]

    def coding_of(self, model: Model) -> Coding:
        """The columns of the predictors, or of the second model `also`."""
        return Coding(self.table, model, self.patterns.codes, *self._options)

    def _response(self, event: object) -> tuple[Floats, str]:
        name, seen = self.formula.response, self.patterns.seen_levels
        labels = self.table.levels[name]
        if self.family == "binomial":
            if len(seen) > 2 and event is None:
                raise InputError(f"{name} has {len(seen)} levels, so a binary model needs event=")
            code = event_code(self.table, name, event, seen)
            return np.eye(1, len(labels), code)[0], f"logit P({name} = {labels[code]})"
        if event is not None:
            raise InputError("event= belongs to a binary response, not to a count")
        values = np.zeros(len(labels))
        for code in seen:
            value = label_value(labels[code], ranges=False)
            if value is None or value < 0:
                raise InputError(f"{name} must be a count, or binary, but has {labels[code]!r}")
            values[code] = value
        if not values.any():
            raise InputError(f"{name} is always 0, which leaves nothing to explain")
        return values, f"log mean of {name}"

    @property
    def ratio(self) -> str:
        """What the exponential of a slope is a ratio of."""
        return "odds" if self.family == "binomial" else "rate"

    @cached_property
    def binary(self) -> Floats:
        """Events and non-events by patterns."""
        return np.array([self.values, 1 - self.values]) @ self.counts

    @cached_property
    def independent(self) -> Independent:
        """The ordinary fit. Where it is separated, so is every model here."""
        if self.family == "binomial":
            stack = Stack(self.design, 1, np.ones(self.coding.size, dtype=bool))
            fit = ResponseFit(Continuation(2, "logit"), stack, self.binary * self.repeats)
            span, means = self.design.span(fit.face[0] & fit.face[1]), fit.chances[0]
            predictors, weights = stack.apply(fit.parameters)[0], fit.expected[0] * fit.chances[1]
        else:
            totals, exposures = self.values @ self.counts * self.repeats, self.trials * self.repeats
            span = facial_set(self.design, totals)
            weights = fit_poisson(span, totals, np.log(exposures))
            means = weights / exposures
            predictors = np.log(np.where(span.cells, means, 1))
        covariance = inverse_on(self.design.gram(weights), span.columns)
        solution = span.coordinates(predictors), covariance, means
        return Independent(span.cells, span.columns, span.null_space(), *solution)

    def reduced(self) -> csr_array:
        """The design on the rows and columns that separation leaves."""
        fit = self.independent
        if not len(fit.free):
            raise InputError(
                f"the predictors separate {self.formula.response} completely, so no coefficient "
                "has a finite estimate"
            )
        return self.design.matrix[np.flatnonzero(fit.rows)][:, fit.free]

    def estimates(self, values: Floats, covariance: Floats) -> Estimates:
        """The coefficients, from estimates for the columns of `reduced`."""
        placing = np.eye(self.coding.size)[:, self.independent.free]
        names, _, weights = self.coding.contrasts()
        full = placing @ values, placing @ covariance @ placing.T
        return linear_estimates(names, weights, *full, self.independent.null_space)

    def all_notes(self) -> tuple[str, ...]:
        """With the note on separation."""
        rows, response = self.independent.rows, self.formula.response
        if rows.all():
            return tuple(self.notes)
        return (*self.notes, f"separation: {response} is certain for {self.patterns.slices(~rows)}")


def statsmodels(module: str, purpose: str) -> ModuleType:
    """A module of the optional statsmodels."""
    try:
        return import_module(f"statsmodels.{module}")
    except ImportError:
        raise UnsupportedError(
            f"{purpose} needs statsmodels; install it with: pip install 'multiway[regression]'"
        ) from None


def _stacked(table: Table, response: str, repeated: Repeated) -> tuple[Table, Floats]:
    """A row per occasion of each distinct record, and how many records are alike.

    The first variable tells the records apart. An occasion without an answer is one gap.
    """
    if not isinstance(repeated, Mapping) or len(repeated) != 1:
        raise InputError("repeated= names the occasions, as in {'Visit': ['Pain1', 'Pain2']}")
    ((occasion, names),) = repeated.items()
    axes = table.axes(names)
    if len(axes) < 2:
        raise InputError("repeated= needs two or more variables")
    names = tuple(table.variables[axis] for axis in axes)
    kept = [name for name in table.variables if name not in names]
    if len({response, occasion, *kept}) < len(kept) + 2:
        raise InputError(f"with repeated=, {listing([response, occasion])} must be two new names")
    labels = tuple(dict.fromkeys(label for name in names for label in table.levels[name]))
    codes, copies = table.storage.listed().distinct()
    answers = [
        np.array([*map(labels.index, table.levels[name]), -1])[codes[axis]]
        for name, axis in zip(names, axes, strict=True)
    ]
    records = np.arange(len(copies))
    rows = np.vstack([records, codes[list(table.axes(kept))]])
    times = np.repeat(np.arange(len(names)), len(records))
    stacked = np.vstack([np.tile(rows, len(names)), times, np.concatenate(answers)])
    key = "record" + "'" * max(map(len, (response, occasion, *kept)))  # longer than any other name
    levels = {key: tuple(map(str, records)), **{name: table.levels[name] for name in kept}}
    levels |= {occasion: names, response: labels}
    storage = Listed(stacked, np.ones(len(times)), tuple(map(len, levels.values())))
    unordered = [name for name in kept if not table.is_ordered(name)]
    return Table.from_storage(storage, levels, unordered=unordered), copies


def _gap_notes(stacked: Table, copies: Floats) -> list[str]:
    rows = stacked.storage.listed()
    lost = copies[rows.codes[0, ~rows.is_complete]].sum()
    return [f"{lost:,.0f} of the answers dropped for missing values"] if lost else []
