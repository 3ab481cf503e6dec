"""The right-hand side of a regression as columns, for any list of patterns."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import combinations, product
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from multiway.arrays import Floats, Integers, Mask
from multiway.errors import UnsupportedError
from multiway.formula.model import Factor, Model, Term
from multiway.limits import MAX_PARAMETERS, check_limit
from multiway.models.logit.factors import Part, PartMaker
from multiway.models.logit.patterns import Codes
from multiway.models.structured.scores import far_mean
from multiway.solvers.designs.block_design import Block, BlockDesign
from multiway.solvers.designs.sparse_design import SparseDesign
from multiway.solvers.loglinear.hypergraph import subsets
from multiway.tables.table import Table

Groups = list[tuple[list[str], list[int]]]
"""Sets of variables, each with the numbers of the terms that it holds."""

_MOST_BLOCK_CELLS = 1024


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
        maker = PartMaker(table, model, seen, scores, reference or {})
        self._parts = [[maker.part(f, self._held(model, t, f)) for f in t] for t in self.terms]
        self.scores, self.notes = maker.used_scores, maker.notes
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
            if (middle := far_mean(part.values)) and all(self._lower(*use) for use in users):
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
        most = min(2 * math.isqrt(size) + 32, _MOST_BLOCK_CELLS)
        choices = (self._groups(most // share) for share in (1, 2, 3)[: 1 + size // 5_000])
        groups = min(choices, key=lambda groups: self._work(groups, size))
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

    def _work(self, groups: Groups, size: int) -> int:
        """That of X'WX: each pair of groups takes a pass over the patterns, and fills a table."""
        cells = [self._cells(variables) for variables, _ in groups]
        return sum(size + 5_000 + first * second for first, second in combinations(cells, 2))

    def _groups(self, most_cells: int) -> Groups:
        """Terms gathered, the longest first, so that each group's variables have few cells."""
        groups: Groups = []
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


def _shown(part: Part, summed: bool) -> Sequence[str]:
    return (summed and part.levels) or part.names


def _share(part: Part, summed: bool, gone: bool) -> Floats:
    """What a factor's columns give to its own coefficients, or to those of a term without it."""
    width = len(part.names)
    if not (summed and part.levels):
        return np.array([[-part.centre]]) if gone else np.eye(width)
    means = np.full((1, width), 1 / (width + 1))
    return means if gone else np.eye(width + 1, width, -1) - means
