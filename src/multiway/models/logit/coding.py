"""The right-hand side of a regression as columns, for any list of patterns."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from multiway.arrays import Floats, Integers, Mask
from multiway.errors import InputError, ModelError, UnsupportedError, listing
from multiway.formula.model import Factor, Model, Term, quoted
from multiway.limits import MAX_PARAMETERS, check_limit
from multiway.models.cell_values import labelled_variables, numbers_by_cell
from multiway.models.structured.terms import MULTIPLICATIVE, TermReader, check_factor
from multiway.solvers.designs.block_design import Block, BlockDesign
from multiway.solvers.designs.sparse_design import SparseDesign
from multiway.solvers.loglinear.hypergraph import subsets
from multiway.tables.table import Table
from multiway.tables.validation import level_code
from multiway.text import number

Codes = Mapping[str, Integers]
"""For each variable, its level in each pattern."""

_FAR = 10  # standard deviations between the scores' mean and zero
_MOST_BLOCK_CELLS = 1024
_RANGE = re.compile(r"(\d+\.?\d*)\s*(?:-|–|to)\s*(\d+\.?\d*)")


@dataclass(frozen=True, eq=False)
class _Part:
    """One factor: for each cell of its variables, a column among `names` and the value there.

    Attributes:
        levels: if it contrasts levels with a reference, the names of all, the reference first.
        centre: what was taken from the scores to keep the columns well apart.
    """

    variables: tuple[str, ...]
    names: Sequence[str]
    columns: Integers
    values: Floats
    levels: Sequence[str] = ()
    centre: float = 0.0


class Coding:
    """Reference coding of a model's terms; the first is the intercept.

    Args:
        seen: the patterns that occur. A level that none has gets no column.
    """

    def __init__(
        self,
        table: Table,
        model: Model,
        seen: Codes,
        scores: Any = None,
        reference: Mapping[str, object] | None = None,
    ) -> None:
        self._sizes = {name: len(labels) for name, labels in table.levels.items()}
        self.terms = _all_terms(model, table.variables)
        self._numbers = {frozenset(term): i for i, term in enumerate(self.terms)}
        self.notes: list[str] = []
        maker = _PartMaker(table, model, seen, scores, reference or {}, self.notes)
        self._parts = [[maker.part(f, self._held(model, t, f)) for f in t] for t in self.terms]
        self.scores = maker.used_scores
        self._centre()
        widths = [math.prod(len(part.names) for part in parts) for parts in self._parts]
        check_limit("parameters", sum(widths), MAX_PARAMETERS, "use a smaller model")
        self._starts = np.cumsum([0, *widths])
        self.size = sum(widths)

    def _held(self, model: Model, term: Term, factor: Factor) -> bool:
        """Whether the model has the term without this factor, so that one level is spare."""
        rest = frozenset(term) - {factor}
        return rest in self._numbers or model.has(v for other in rest for v in other.variables)

    def _centre(self) -> None:
        for factor in {f for term in self.terms for f in term if f.function == "Lin"}:
            users = [(i, t.index(factor)) for i, t in enumerate(self.terms) if factor in t]
            part = self._parts[users[0][0]][users[0][1]]
            middle = float(part.values.mean())
            if abs(middle) > _FAR * part.values.std() and all(self._lower(*use) for use in users):
                for term, place in users:
                    self._parts[term][place] = replace(
                        part, values=part.values - middle, centre=middle
                    )

    def _lower(self, term: int, place: int) -> bool:
        """Whether the term without one factor is there, with its other factors coded alike."""
        lower = self._numbers.get(frozenset(self.terms[term]) - {self.terms[term][place]})
        others = [part.names for i, part in enumerate(self._parts[term]) if i != place]
        return lower is not None and [part.names for part in self._parts[lower]] == others

    def columns(self, term: int) -> Integers:
        """The columns of a term."""
        return np.arange(self._starts[term], self._starts[term + 1])

    def within(self, variables: Collection[str]) -> Mask:
        """The columns of the terms that involve no other variables than these."""
        inside = [all(v in variables for f in term for v in f.variables) for term in self.terms]
        return np.repeat(inside, np.diff(self._starts))

    def contrasts(self, coding: str = "reference") -> tuple[list[str], Integers, Floats]:
        """The coefficients' names, the first column of each one's term, and their weights."""
        summed = coding == "sum"
        names = [
            [
                ":".join(pieces) or "intercept"
                for pieces in product(*(_shown(p, summed) for p in ps))
            ]
            for ps in self._parts
        ]
        starts = np.cumsum([0, *map(len, names)])
        matrix = np.zeros((starts[-1], self.size))
        for term, parts in enumerate(self._parts):
            loose = [i for i, part in enumerate(parts) if part.centre or (summed and part.levels)]
            if not loose:
                matrix[np.arange(starts[term], starts[term + 1]), self.columns(term)] = 1
                continue
            if not all(self._lower(term, place) for place in loose):
                raise UnsupportedError("sum coding needs each term's lower terms in the model")
            for gone in subsets(loose):
                kept = (factor for i, factor in enumerate(self.terms[term]) if i not in gone)
                lower = self._numbers[frozenset(kept)]
                pieces: list[Any] = [
                    _share(part, summed, i in gone) for i, part in enumerate(parts)
                ]
                matrix[starts[lower] : starts[lower + 1], self.columns(term)] = reduce(
                    np.kron, pieces
                )
        owners = np.repeat(self._starts[:-1], np.diff(starts))
        return [name for group in names for name in group], owners, matrix

    def design(self, codes: Codes, size: int) -> SparseDesign:
        """Patterns by columns."""
        groups = self._groups(min(2 * math.isqrt(size) + 32, _MOST_BLOCK_CELLS))
        if any(self._cells(variables) > _MOST_BLOCK_CELLS for variables, _ in groups):
            return SparseDesign(self.matrix(codes, size))
        blocks = []
        for variables, terms in groups:
            shape, cells = [self._sizes[name] for name in variables], self._cells(variables)
            grid = dict(zip(variables, np.indices(shape).reshape(len(shape), cells), strict=True))
            columns = np.concatenate([self.columns(term) for term in terms])
            matrix = np.zeros((cells, self.size))
            for term in terms:
                places, values = self._entries(term, grid, cells)
                matrix[np.arange(cells), places] = values
            rows = self._cell_numbers(variables, codes, size)
            blocks.append(Block(matrix[:, columns], rows, columns))
        return BlockDesign(blocks)

    def matrix(self, codes: Codes, size: int) -> csr_array:
        """The same as a sparse matrix."""
        terms = np.flatnonzero(np.diff(self._starts)).tolist()
        places, values = zip(*(self._entries(term, codes, size) for term in terms), strict=True)
        starts = np.arange(size + 1) * len(terms)
        entries = np.transpose(values).reshape(-1), np.transpose(places).reshape(-1), starts
        matrix = csr_array(entries, (size, self.size))
        matrix.eliminate_zeros()
        return matrix

    def _entries(self, term: int, codes: Codes, size: int) -> tuple[Integers, Floats]:
        places, values = np.zeros(size, dtype=np.intp), np.ones(size)
        for part in self._parts[term]:
            cells = self._cell_numbers(part.variables, codes, size)
            places = places * len(part.names) + part.columns[cells]
            values *= part.values[cells]
        return places + self._starts[term], values

    def _cell_numbers(self, variables: Iterable[str], codes: Codes, size: int) -> Integers:
        numbers = np.zeros(size, dtype=np.intp)
        for name in variables:
            numbers *= self._sizes[name]
            numbers += codes[name]
        return numbers

    def _cells(self, variables: Iterable[str]) -> int:
        return math.prod(self._sizes[name] for name in variables)

    def _groups(self, most_cells: int) -> list[tuple[list[str], list[int]]]:
        """Terms gathered, the longest first, so that each group's variables have few cells."""
        groups: list[tuple[list[str], list[int]]] = []
        for term in np.flatnonzero(np.diff(self._starts))[::-1].tolist():
            own = [*dict.fromkeys(name for factor in self.terms[term] for name in factor.variables)]
            for variables, terms in sorted(groups, key=lambda group: len({*own} - {*group[0]})):
                extra = [name for name in own if name not in variables]
                if not extra or self._cells(variables + extra) <= most_cells:
                    variables += extra
                    terms.append(term)
                    break
            else:
                groups.append((own, [term]))
        return groups


class _PartMaker:
    """Makes each factor's part once, noting the scores that it uses."""

    def __init__(
        self,
        table: Table,
        model: Model,
        seen: Codes,
        scores: Any,
        reference: Mapping[str, object],
        notes: list[str],
    ) -> None:
        self._table, self._model, self._seen, self._notes = table, model, seen, notes
        self._scores, self._reference = {} if scores is None else scores, reference
        self._made: dict[tuple[Factor, bool], _Part] = {}
        self.used_scores: dict[str, Floats] = {}

    def part(self, factor: Factor, contrast: bool) -> _Part:
        key = factor, contrast and factor.is_variable
        if key not in self._made:
            check_factor(factor)
            if factor.is_variable:
                self._made[key] = self._levels(factor.variables[0], contrast)
            else:
                self._made[key] = (self._linear if factor.function == "Lin" else self._other)(
                    factor
                )
        return self._made[key]

    def _levels(self, name: str, contrast: bool) -> _Part:
        labels = self._table.levels[name]
        order = np.flatnonzero(np.bincount(self._seen[name])).tolist()
        if name in self._reference:
            first = level_code(self._table.levels, name, self._reference[name])
            if first not in order:
                raise ModelError(f"the reference level {name}={labels[first]} has no records")
            order.sort(key=lambda code: code != first)
        names, own = [f"{name}[{labels[code]}]" for code in order], order[contrast:]
        columns, values = np.zeros(len(labels), dtype=np.intp), np.zeros(len(labels))
        columns[own], values[own] = np.arange(len(own)), 1
        return _Part((name,), names[contrast:], columns, values, names if contrast else ())

    def _linear(self, factor: Factor) -> _Part:
        (name,), table = factor.variables, self._table
        labels, what = table.levels[name], f"the scores of {name}"
        shared = self._scores.get(name) if isinstance(self._scores, Mapping) else self._scores
        given: Any = dict(factor.options).get("scores", shared)
        advice = ""
        if _means_labels(given):
            given = [label_value(label) for label in labels]
            if None in given:
                odd = labels[given.index(None)]
                raise InputError(f"{what} cannot be its labels, as {odd!r} is no number or range")
        elif not (isinstance(given, Mapping) or labelled_variables(given)):
            table.require_order(name)
        if given is None:
            given, values = range(1, len(labels) + 1), [label_value(label) for label in labels]
            if None not in values and values != list(given):
                advice = f"; for the labels' own values write Lin({quoted(name)}, scores=labels)"
        scores = numbers_by_cell(table, [name], given, what)
        pairs = (f"{label} = {number(x, 6)}" for label, x in zip(labels, scores, strict=True))
        self._notes.append(f"scores of {name}: {listing(pairs, 12)}{advice}")
        title = str(factor) if name in self.used_scores else f"Lin({name})"
        self.used_scores.setdefault(name, scores)
        return _Part((name,), [title], np.zeros(len(labels), dtype=np.intp), scores)

    def _other(self, factor: Factor) -> _Part:
        if factor.function in MULTIPLICATIVE:
            raise ModelError(f"{factor} is not linear, so it cannot be a term of a regression")
        reader = TermReader(self._table.margin(factor.variables), self._model, {}, {})
        columns = reader.columns([factor])
        self._notes += reader.notes
        return _Part(factor.variables, columns.names(), columns.codes, columns.values)


def scored(model: Model) -> set[str]:
    """The variables that the model has in `Lin`."""
    return {f.variables[0] for term in model.terms for f in term if f.function == "Lin"}


def check_options(models: Sequence[Model], scores: Any, reference: Mapping[str, object]) -> None:
    """Refuse scores and reference levels that none of these models would use."""
    if not (scores is None or isinstance(scores, Mapping) or _means_labels(scores)):
        raise InputError("scores= is 'labels' or a mapping such as {'Dose': [0, 5, 20]}")
    for name in scores if isinstance(scores, Mapping) else ():
        if not any(name in scored(model) for model in models):
            raise ModelError(f"scores are given for {name}, but there is no Lin({quoted(name)})")
    for name in reference:
        if not any(name in model.variables for model in models):
            raise ModelError(f"a reference level is given for {name}, which is no predictor")


def label_value(label: str, *, ranges: bool = True) -> float | None:
    """The number that a label spells, or the middle of a range such as 20-24."""
    try:
        value = float(label)
    except ValueError:
        ends = _RANGE.fullmatch(label) if ranges else None
        return None if ends is None else (float(ends[1]) + float(ends[2])) / 2
    return value if math.isfinite(value) else None


def _means_labels(scores: Any) -> bool:
    return isinstance(scores, str | list) and scores in ("labels", ["labels"])


def _all_terms(model: Model, variables: Sequence[str]) -> list[Term]:
    """The generators with their subsets, and the structured terms, shortest first."""
    terms: list[Term] = [()]
    for generator in model.generators:
        check_limit("terms", 2 ** len(generator), MAX_PARAMETERS, "use a smaller model")
        terms += subsets([Factor("", (name,)) for name in generator])
    places = {name: place for place, name in enumerate(variables)}
    ordered = (
        tuple(sorted(term, key=lambda factor: (places[factor.variables[0]], str(factor))))
        for term in (*terms, *model.terms)
    )
    return sorted(dict.fromkeys(ordered), key=len)


def _shown(part: _Part, summed: bool) -> Sequence[str]:
    return (summed and part.levels) or part.names


def _share(part: _Part, summed: bool, gone: bool) -> Floats:
    """What a factor's columns give to its own coefficients, or to those of a term without it."""
    width = len(part.names)
    if not (summed and part.levels):
        return np.array([[-part.centre]]) if gone else np.eye(width)
    means = np.full((1, width), 1 / (width + 1))
    return means if gone else np.eye(width + 1, width, -1) - means
