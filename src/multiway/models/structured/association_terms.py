"""The terms `RC` and `Unidiff`, and their parameters in a form that can be reported."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from multiway.arrays import Floats, Mask
from multiway.errors import ModelError
from multiway.formula.model import Factor, Term
from multiway.limits import check_limit
from multiway.models.structured.linear_terms import spans
from multiway.models.structured.terms import (
    MULTIPLICATIVE,
    TermReader,
    flag,
    layer_variables,
    title_of,
)
from multiway.solvers.association.low_rank import Scores, centred, first_negative, rescaled, rotated
from multiway.solvers.association.polynomial import Product
from multiway.solvers.designs.design import Span
from multiway.solvers.margins import ratio

MAX_PARAMETERS = 2_500
"""Parameters of a log-multiplicative model, redundant ones included."""

MAX_PRODUCT_ENTRIES = 5_000_000
"""Its cells times its terms, with each dimension of a product as one."""

_NO_ASSOCIATION = 1e-6


@dataclass(frozen=True, eq=False)
class AssociationTerm:
    """One product of scores, with the names of its parts.

    Attributes:
        product: for `Unidiff`, its rows are the pairs of levels and its columns the layers.
        layers: the name of each layer; one empty name if there are none.
        within: the part of the table that it applies to; empty for the whole.
    """

    function: str
    title: str
    product: Product
    variables: Sequence[str]
    labels: Sequence[Sequence[str]]
    layers: Sequence[str]
    within: str
    weights: str

    def standard_form(self, linear: Span, counts: Floats) -> "StandardForm":
        """The normalisation for these counts, under this linear part."""
        return (ScoreForm if self.function == "RC" else PatternForm)(self, linear, counts)


def read_associations(reader: TermReader, term: Term, weights: str) -> list[AssociationTerm]:
    """The products of a term: one for each column of the factors that multiply it."""
    factor, *more = (factor for factor in term if factor.function in MULTIPLICATIVE)
    if more:
        raise ModelError(f"{factor} and {more[0]} cannot be multiplied; add them instead")
    table, by = reader.table, layer_variables(factor)
    table.axes(by)
    if factor.function == "Unidiff" and not by:
        raise ModelError(f"{factor} needs by=, the variable whose levels are the layers")
    layers = reader.columns([Factor("", (name,)) for name in by])
    labels = [table.levels[name] for name in factor.variables]
    places = [reader.codes(name) for name in factor.variables]
    equal = flag(factor, "equal")
    if equal:
        shared, places = reader.matched(factor)
        labels = [shared, shared]
    rows, columns = (np.broadcast_to(codes, table.shape).reshape(-1) for codes in places)
    n_rows, n_columns = map(len, labels)
    dimensions = _dimensions(factor, min(n_rows, n_columns))
    codes, shape = [rows, columns, layers.codes], (n_rows, n_columns, layers.size)
    if factor.function == "Unidiff":
        codes = [rows * n_columns + columns, layers.codes, 0 * rows]
        shape = (n_rows * n_columns, layers.size, 1)
    whole = Product(np.array(codes), layers.values, shape, dimensions, equal)

    parts = reader.columns([other for other in term if other != factor])
    check_parameters(whole.size * parts.size)
    check_products(table.size, parts.size * dimensions)
    described = factor.variables, labels, layers.names()
    return [
        AssociationTerm(
            factor.function,
            ":".join(filter(None, [title_of(factor), within])),
            replace(whole, values=parts.values * (parts.codes == part)),
            *described,
            within,
            weights,
        )
        for part, within in enumerate(parts.names())
    ]


def check_parameters(count: int) -> None:
    """Refuse a log-multiplicative model that is too large."""
    advice = "merge levels or use fewer dimensions"
    check_limit("parameters in a log-multiplicative model", count, MAX_PARAMETERS, advice)


def check_products(n_cells: int, n_terms: int) -> None:
    """Refuse a log-multiplicative model on too many cells."""
    what = "cells times terms in a log-multiplicative model"
    check_limit(what, n_cells * n_terms, MAX_PRODUCT_ENTRIES, "use fewer variables")


def _dimensions(factor: Factor, fewest_levels: int) -> int:
    dimensions = dict(factor.options).get("dim", 1)
    if fewest_levels < 2:
        raise ModelError(f"{factor} needs at least two levels of each variable")
    if not isinstance(dimensions, int | float) or dimensions not in range(1, fewest_levels):
        raise ModelError(f"in {factor}: dim must be a whole number from 1 to {fewest_levels - 1}")
    return int(dimensions)


class StandardForm(ABC):
    """A product's parameters, freed of the shifts and scales that leave the fit the same.

    Parameters may have a leading axis, so that many points are treated at once. `_seen` holds
    the rows, the columns and the layers of the product that have a cell to fit.
    """

    parts: ClassVar[tuple[str, ...]]

    def __init__(self, term: AssociationTerm, linear: Span, counts: Floats) -> None:
        self.term, self._product, self._linear = term, term.product, linear
        self._totals = term.product.totals(counts * (term.product.values != 0))
        reach = term.product.totals(np.where(linear.cells, np.abs(term.product.values), 0.0))
        self._seen: list[Mask] = [reach.sum(others) > 0 for others in ((1, 2), (0, 2), (0, 1))]

    @abstractmethod
    def names(self) -> list[list[str]]:
        """The names of the quantities in each of `parts`."""

    @abstractmethod
    def centre(self, parameters: Floats) -> Floats:
        """Parameters without the means that the linear part can take over: a linear map."""

    @abstractmethod
    def reporter(self, parameters: Floats) -> Callable[[Floats], Floats]:
        """The function that gives all quantities, smooth near `parameters`."""

    @abstractmethod
    def undefined(self, values: Floats) -> Mask:
        """The quantities that have no meaning, such as the scores of an empty level."""

    @abstractmethod
    def limits(self, values: Floats) -> Floats:
        """What to report for a product that runs to infinity."""

    def falling(self) -> Mask:
        """The quantities that go to minus infinity on their own, if they are not determined."""
        return np.zeros(sum(map(len, self.names())), dtype=bool)

    def _masses(self, totals: Floats, seen: Mask) -> Floats:
        masses = totals if self.term.weights == "marginal" else seen.astype(float)
        return masses / (masses.sum() or 1)

    def _absorbs(self, *keys: Floats) -> bool:
        """Whether the linear part holds an arbitrary function of these codes, summed."""
        arbitrary = np.random.default_rng(0).normal(size=int(np.max(keys)) + 1)
        return spans(self._linear, self._product.values * arbitrary[np.array(keys)].sum(axis=0))

    def _named(self, name: str, *more: str) -> str:
        return ", ".join(filter(None, [name, *more, self.term.within]))


class ScoreForm(StandardForm):
    """Scores with weighted mean 0 and variance 1, the first row score negative."""

    parts = ("phi", "row_scores", "column_scores")

    @cached_property
    def _occurring(self) -> list[Mask]:
        rows, columns = self._seen[0], self._seen[1]
        return [rows | columns] * 2 if self._product.equal else [rows, columns]

    @cached_property
    def _weights(self) -> list[Floats]:
        rows, columns = self._totals.sum((1, 2)), self._totals.sum((0, 2))
        totals = [rows + columns] * 2 if self._product.equal else [rows, columns]
        return list(map(self._masses, totals, self._occurring))

    @cached_property
    def _centring(self) -> list[Floats]:
        """Each side's weights, or zeros if a shift of its scores would change the model."""
        rows, columns, layers = self._product.codes
        keys = [codes * len(self.term.layers) + layers for codes in (columns, rows)]
        free = [self._absorbs(*keys)] * 2 if self._product.equal else map(self._absorbs, keys)
        return [weights * allowed for weights, allowed in zip(self._weights, free, strict=True)]

    def names(self) -> list[list[str]]:
        term, count = self.term, self._product.dimensions
        dimensions = [f"dimension {d + 1}" if count > 1 else "" for d in range(count)]
        strengths = [self._named("phi", d, layer) for d in dimensions for layer in term.layers]
        scores = (
            [self._named(f"{variable}[{label}]", d) for d in dimensions for label in labels]
            for variable, labels in zip(term.variables, term.labels, strict=True)
        )
        return [strengths, *scores]

    def centre(self, parameters: Floats) -> Floats:
        parameters = parameters.copy()
        for side, weights in zip(self._product.unpack(parameters), self._centring, strict=False):
            side[...] = centred(side, weights)
        return parameters

    def reporter(self, parameters: Floats) -> Callable[[Floats], Floats]:
        rows = self._standardised(parameters).rows
        oriented = (
            self._weights[0][:, None] * rows * first_negative(rows * self._occurring[0][:, None])
        )
        layer_weights = self._totals.sum((0, 1))

        def report(parameters: Floats) -> Floats:
            rows, columns, strengths = self._standardised(parameters)
            row_signs = np.copysign(1, (rows * oriented).sum(axis=-2, keepdims=True))
            signs = np.copysign(1, layer_weights @ strengths)[..., None, :]
            signs = np.ones_like(signs) if self._product.equal else signs
            parts = strengths * signs, rows * row_signs, columns * row_signs * signs
            return np.concatenate([p.mT.reshape(*p.shape[:-2], -1) for p in parts], axis=-1)

        return report

    def undefined(self, values: Floats) -> Mask:
        layers = self._seen[2]
        strengths = values[: self._product.dimensions * len(layers)].reshape(-1, len(layers))
        present = np.abs(strengths * layers).max(axis=1) > _NO_ASSOCIATION
        scores = (np.outer(present, seen) for seen in self._occurring)
        return ~np.concatenate([np.tile(layers, len(present)), *scores], axis=None)

    def limits(self, values: Floats) -> Floats:
        limits = np.full(len(values), np.nan)
        first = values[: len(self.term.layers)] * self._seen[2]
        strongest = np.abs(first).argmax()
        limits[strongest] = np.copysign(np.inf, first[strongest])
        return limits

    def _standardised(self, parameters: Floats) -> Scores:
        scores = self._product.unpack(self.centre(parameters))
        if len(self.term.layers) == 1:
            return rotated(scores, self._weights, self._product.equal)
        layers = self._seen[2][:, None]
        return rescaled(scores._replace(strengths=scores.strengths * layers), self._weights)


class PatternForm(StandardForm):
    """Layer factors relative to the first layer, and that layer's doubly centred pattern."""

    parts = ("layer_factors", "pattern")

    @cached_property
    def _shape(self) -> tuple[int, int]:
        return len(self.term.labels[0]), len(self.term.labels[1])

    @cached_property
    def _reference(self) -> int:
        return int(self._seen[1].argmax())

    @cached_property
    def _centring(self) -> list[Floats]:
        pairs, layers, _ = self._product.codes
        totals = self._totals.sum((1, 2)).reshape(self._shape)
        seen = self._seen[0].reshape(self._shape)
        return [
            self._masses(totals.sum(axis), seen.sum(axis) > 0)
            * self._absorbs(other * len(self.term.layers) + layers)
            for axis, other in ((1, pairs % self._shape[1]), (0, pairs // self._shape[1]))
        ]

    def names(self) -> list[list[str]]:
        (row, column), (rows, columns) = self.term.variables, self.term.labels
        pattern = [self._named(f"{row}[{a}]:{column}[{b}]") for a in rows for b in columns]
        return [list(map(self._named, self.term.layers)), pattern]

    def centre(self, parameters: Floats) -> Floats:
        pattern, factors = np.split(parameters, [self._product.shape[0]], axis=-1)
        square = centred(pattern.reshape(*pattern.shape[:-1], *self._shape), self._centring[0])
        square = centred(square.mT, self._centring[1]).mT
        return np.concatenate([square.reshape(pattern.shape), factors], axis=-1)

    def reporter(self, parameters: Floats) -> Callable[[Floats], Floats]:
        def report(parameters: Floats) -> Floats:
            pattern, factors = np.split(self.centre(parameters), [self._product.shape[0]], axis=-1)
            reference = factors[..., self._reference, None]
            return np.concatenate([ratio(factors, reference), pattern * reference], axis=-1)

        return report

    def undefined(self, values: Floats) -> Mask:
        layers, pairs = self._seen[1], self._seen[0]
        if np.abs(values[len(layers) :] * pairs).max() < _NO_ASSOCIATION:
            layers = np.arange(len(layers)) == self._reference  # nothing to be a multiple of
        return ~np.append(layers, pairs)

    def falling(self) -> Mask:
        empty = self._seen[0] & ~self._totals.any((1, 2))
        return np.append(np.zeros(len(self.term.layers), dtype=bool), empty)

    def limits(self, values: Floats) -> Floats:
        limits = np.full(len(values), np.nan)
        factors = values[: len(self.term.layers)] * self._seen[1]
        limits[: len(factors)] = np.where(
            np.abs(factors) > 1e3, np.copysign(np.inf, factors), np.nan
        )
        limits[self._reference] = 1
        return limits
