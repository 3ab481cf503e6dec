"""Structured terms as columns of a design. A term gives each cell at most one column."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from multiway.arrays import Floats, Integers, Shape
from multiway.errors import ModelError, listing, unknown_name
from multiway.formula.model import Factor, Model, Option, Term
from multiway.limits import MAX_CELLS, check_limit
from multiway.models.cell_values import by_cell, labelled_variables, numbers_by_cell, spread
from multiway.models.structured.scores import far_mean, level_scores, scores_note
from multiway.tables.table import Table
from multiway.tables.validation import level_code
from multiway.text import number

MULTIPLICATIVE = ("RC", "Unidiff")

# For each function: the fewest and the most variables, and the options.
_SIGNATURES: dict[str, tuple[int, float, tuple[str, ...]]] = {
    "Lin": (1, 1, ("scores",)),
    "Diag": (2, math.inf, ("common",)),
    "Symm": (2, math.inf, ()),
    "Upper": (2, 2, ()),
    "Topo": (1, math.inf, ("spec",)),
    "RC": (2, 2, ("dim", "equal", "by")),
    "Unidiff": (2, 2, ("by",)),
}


@dataclass(frozen=True, eq=False)
class Effect:
    """One factor of a term. Its arrays broadcast against the table.

    Attributes:
        codes: the column that each cell belongs to.
        values: the cell's entry in that column.
        members: for each column, the places in `labels` that name it; None for a lone column.
    """

    title: str
    codes: Integers = field(default_factory=lambda: np.zeros((), dtype=int))
    values: Floats = field(default_factory=lambda: np.ones(()))
    labels: Sequence[str] = ()
    members: Integers | None = None

    @classmethod
    def by_label(cls, title: str, labels: Sequence[str], codes: Integers, **more: Any) -> "Effect":
        """An effect with one column for each label."""
        return cls(title, codes, labels=labels, members=np.arange(len(labels))[:, None], **more)

    @property
    def size(self) -> int:
        return 1 if self.members is None else len(self.members)

    def names(self) -> list[str]:
        if self.members is None:
            return [self.title]
        labels = np.array(self.labels, dtype=object)[self.members]
        return [f"{self.title}[{','.join(row)}]" for row in labels]


class Columns:
    """The product of some effects: each cell's column among `size`, and its value there."""

    def __init__(self, effects: Sequence[Effect], shape: Shape) -> None:
        self._effects = tuple(effects)
        self.size = math.prod(effect.size for effect in effects)
        check_limit("parameters in one term", self.size, MAX_CELLS, "use a smaller term")
        codes, values = np.zeros(shape, dtype=int), np.ones(shape)
        for effect in effects:
            codes, values = codes * effect.size + effect.codes, values * effect.values
        self.codes: Integers = codes.reshape(-1)
        self.values: Floats = values.reshape(-1)

    @property
    def is_partition(self) -> bool:
        """Whether the columns are indicators that take in every cell once."""
        return bool((self.values == 1).all())

    def names(self) -> list[str]:
        return [":".join(parts) for parts in product(*(e.names() for e in self._effects))]

    def matrix(self) -> csr_array:
        used = self.values != 0
        starts = np.append(0, np.cumsum(used))
        return csr_array((self.values[used], self.codes[used], starts), (len(used), self.size))


class TermReader:
    """Turns factors into effects on one table, noting the orders and scores that it uses."""

    def __init__(
        self, table: Table, model: Model, covariates: Mapping[str, Any], scores: Mapping[str, Any]
    ) -> None:
        self.table, self._model = table, model
        self._covariates, self._scores = covariates, scores
        self.notes: list[str] = []
        self.scored: set[str] = set()

    def columns(self, factors: Sequence[Factor]) -> Columns:
        """The product of linear factors."""
        return Columns([self._effect(factor) for factor in factors], self.table.shape)

    def term(self, factors: Term) -> Columns:
        """A linear term of the model.

        Values far from zero, such as years, would make it all but collinear with its lower terms,
        so they are centred where the model holds those terms and the fit stays the same.
        """
        effects = {factor: self._effect(factor) for factor in factors}
        lower = [frozenset(factors)]
        for factor, effect in effects.items():
            if middle := far_mean(effect.values):
                shorter = [term - {factor} for term in lower]
                if all(map(self._holds, shorter)):
                    lower += shorter
                    effects[factor] = replace(effect, values=effect.values - middle)
                    self.notes.append(f"{effect.title} is measured from {number(middle, 10)}")
        return Columns(list(effects.values()), self.table.shape)

    def _holds(self, term: frozenset[Factor]) -> bool:
        if not term or term in map(frozenset, self._model.terms):
            return True
        variables = (name for factor in term for name in factor.variables)
        return all(factor.variables for factor in term) and self._model.has(variables)

    def codes(self, variable: str) -> Integers:
        """Each cell's level of a variable."""
        return spread(self.table, [variable], np.arange(len(self.table.levels[variable])))

    def matched(self, factor: Factor) -> tuple[tuple[str, ...], list[Integers]]:
        """The labels that the variables share, and each cell's places among them."""
        first, levels = factor.variables[0], self.table.levels
        places = {label: place for place, label in enumerate(levels[first])}
        for other in factor.variables[1:]:
            extra = [
                f"only {name} has {listing(map(repr, odd), 5)}"
                for name, rival in ((first, set(levels[other])), (other, places))
                if (odd := [label for label in levels[name] if label not in rival])
            ]
            if extra:
                raise ModelError(
                    f"{factor} needs variables with the same labels, but {' and '.join(extra)}; "
                    "rename levels with merge, or declare unused ones with levels="
                )
        return levels[first], [
            spread(self.table, [name], np.array([places[label] for label in levels[name]]))
            for name in factor.variables
        ]

    def _effect(self, factor: Factor) -> Effect:
        builders: dict[str, Callable[[Factor], Effect]] = {
            "": self._plain,
            "Lin": self._linear,
            "Diag": self._diagonal,
            "Symm": self._symmetric,
            "Upper": self._upper,
            "Topo": self._topological,
        }
        return (builders[factor.function] if factor.variables else self._cell_values)(factor)

    def _cell_values(self, factor: Factor) -> Effect:
        name = factor.function
        values = self._covariate(name)
        variables = labelled_variables(values) or self.table.variables
        self.table.axes(variables)
        numbers = numbers_by_cell(self.table, variables, values, f"the values of {name}")
        return Effect(name, values=spread(self.table, variables, numbers))

    def _plain(self, factor: Factor) -> Effect:
        (name,) = factor.variables
        if factor.level is None:
            return Effect.by_label(name, self.table.levels[name], self.codes(name))
        chosen = self.codes(name) == level_code(self.table.levels, name, factor.level)
        return Effect(f"{name}[{factor.level}]", values=chosen.astype(float))

    def _linear(self, factor: Factor) -> Effect:
        (name,) = factor.variables
        given = dict(factor.options).get("scores")
        if given is None and name in self._scores:
            given = self._scores[name]
            self.scored.add(name)
        scores = level_scores(self.table, name, given)
        if given is None:
            self.notes += self.table.require_order(name)
        else:
            self.notes.append(scores_note(self.table, name, scores))
        return Effect(f"Lin({name})", values=spread(self.table, [name], scores))

    def _diagonal(self, factor: Factor) -> Effect:
        labels, (first, *others) = self.matched(factor)
        agree = math.prod((other == first for other in others), start=np.ones(()))
        if flag(factor, "common"):
            return Effect(title_of(factor), values=agree)
        return Effect.by_label(title_of(factor), labels, first, values=agree)

    def _symmetric(self, factor: Factor) -> Effect:
        labels, places = self.matched(factor)
        ascending = np.sort(np.broadcast_arrays(*places), axis=0)
        shape = (len(labels),) * len(places)
        numbers = np.ravel_multi_index(tuple(ascending), shape)
        occurs = np.bincount(numbers.reshape(-1)) > 0
        members = np.transpose(np.unravel_index(np.flatnonzero(occurs), shape))
        codes = (np.cumsum(occurs) - 1)[numbers]
        return Effect(title_of(factor), codes, labels=labels, members=members)

    def _upper(self, factor: Factor) -> Effect:
        _, (row, column) = self.matched(factor)
        self.notes += self.table.require_order(factor.variables[0])
        return Effect(title_of(factor), values=(row < column).astype(float))

    def _topological(self, factor: Factor) -> Effect:
        spec = dict(factor.options).get("spec")
        if spec is None:
            raise ModelError(f"{factor} needs spec=, a covariate that gives each cell its class")
        values = self._covariate(spec) if isinstance(spec, str) else spec
        classes = by_cell(
            self.table, factor.variables, values, f"the classes of {title_of(factor)}"
        )
        labels, codes = _classes(classes, factor)
        return Effect.by_label(
            title_of(factor), labels, spread(self.table, factor.variables, codes)
        )

    def _covariate(self, name: str) -> Any:
        if name not in self._covariates:
            raise ModelError(
                f"no covariate is named {name!r}; give it with covariates= or --covariates"
            )
        return self._covariates[name]


def check_factor(factor: Factor) -> None:
    """Refuse an unknown function, a wrong number of variables and an unknown option."""
    if not factor.function or not (factor.variables or factor.options):
        return
    if factor.function not in _SIGNATURES:
        raise ModelError(unknown_name("term", factor.function, _SIGNATURES))
    fewest, most, options = _SIGNATURES[factor.function]
    if not fewest <= len(factor.variables) <= most:
        wanted = f"{fewest}{'' if most == fewest else ' or more'}"
        raise ModelError(f"{factor} must have {wanted} variable{'s' * (most > 1)}")
    if len(set(factor.involved)) < len(factor.involved):
        raise ModelError(f"{factor} names a variable twice")
    for key, _ in factor.options:
        if key not in options:
            hint = unknown_name("option", key, options) if options else "it takes no options"
            raise ModelError(f"in {factor}: {hint}")


def flag(factor: Factor, key: str) -> bool:
    """An option that is true or false."""
    value: Option = dict(factor.options).get(key, 0)
    meanings: dict[Option, bool] = {"true": True, "false": False, 1: True, 0: False}
    spelled = value.lower() if isinstance(value, str) else value
    if spelled not in meanings:
        raise ModelError(f"in {factor}: {key} must be true or false")
    return meanings[spelled]


def layer_variables(factor: Factor) -> tuple[str, ...]:
    """The variables of the `by` option."""
    return factor.involved[len(factor.variables) :]


def title_of(factor: Factor) -> str:
    """The factor without its options."""
    return f"{factor.function}({', '.join(factor.variables)})"


def _classes(classes: NDArray[Any], factor: Factor) -> tuple[list[str], Integers]:
    """The distinct classes, in numerical order if they are numbers, and each cell's."""
    if any(value is None or value != value for value in classes.flat):
        raise ModelError(f"{title_of(factor)} needs a class for every cell")
    try:
        numbers, codes = np.unique(classes.astype(float), return_inverse=True)
    except ValueError:
        labels, codes = np.unique(classes.astype(str), return_inverse=True)
        return labels.tolist(), codes
    return [repr(value).removesuffix(".0") for value in numbers.tolist()], codes
