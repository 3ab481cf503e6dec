"""Loglinear models with structured terms."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import hstack

from multiway.arrays import Axes, Floats
from multiway.formula.model import Model
from multiway.limits import check_limit
from multiway.models.contrasts import check_contrasts, effects
from multiway.models.loglinear import LoglinearFamily, LoglinearFit
from multiway.models.structured.terms import MULTIPLICATIVE, Columns
from multiway.results.estimate import Estimates
from multiway.results.family import Family
from multiway.solvers.designs.corner import CornerDesign
from multiway.solvers.designs.design import Design, Span
from multiway.solvers.designs.eliminated import EliminatedDesign
from multiway.solvers.designs.joined import JoinedDesign
from multiway.solvers.designs.sparse_design import SparseDesign
from multiway.solvers.estimable import first_independent
from multiway.solvers.loglinear.hypergraph import terms as implied_terms
from multiway.tables.table import Table
from multiway.text import Grid, number

MAX_DESIGN_ENTRIES = 15_000_000
"""Cells times the terms whose columns are stored; eliminating one stores the others twice."""

_WORTH_ELIMINATING = 150
_SMALL_TABLE = 2_000
_MOST_PRINTED = 30
_MOST_PARAMETERS_DETAILED = 1_000
_ALIASED = 1e-8


class StructuredFamily(LoglinearFamily):
    """Hierarchical generators plus the columns of structured terms.

    Args:
        links: for each generator and term, the axes that it involves.
    """

    def __init__(
        self,
        table: Table,
        generators: Sequence[Axes],
        terms: Sequence[Columns],
        links: Sequence[Axes],
        *,
        offset: Floats | None = None,
        fixed: Axes | None = None,
    ) -> None:
        self.corner, self.terms, self._links = CornerDesign(table.shape, generators), terms, links
        ends = np.cumsum([self.corner.n_parameters, *(term.size for term in terms)]).tolist()
        self._blocks = [slice(*bounds) for bounds in pairwise(ends)]
        super().__init__(table, self._cheapest_design(), offset=offset, fixed=fixed)

    def _cheapest_design(self) -> Design:
        corner, terms = self.corner, self.terms
        if not terms:
            return corner
        columns = [term.matrix() for term in terms]
        sizes = [term.size * term.is_partition for term in terms]
        largest = int(np.argmax(sizes))
        eliminate = sizes[largest] >= max(_WORTH_ELIMINATING, corner.n_cells**0.5)
        n_implied = len(implied_terms(corner.generators))
        few = sum(term.size for term in terms) < n_implied**2 / 4
        if few and corner.n_cells > _SMALL_TABLE and not eliminate:
            return JoinedDesign(corner, SparseDesign(hstack(columns, format="csr")))
        check_entries(corner.n_cells, (n_implied + len(terms)) * (1 + eliminate))
        matrix = hstack([corner.rows(np.arange(corner.n_cells)), *columns], format="csr")
        if eliminate:
            return EliminatedDesign(matrix, self._blocks[largest], terms[largest].codes)
        return SparseDesign(matrix)

    def modifiers(self, axes: Axes) -> Axes:
        if self.offset is not None:
            return super().modifiers(axes)
        holding = (link for link in self._links if set(axes) <= set(link))
        return tuple(sorted(set().union(*holding) - set(axes)))

    def contrasts(self, coding: str) -> tuple[Sequence[str], Floats]:
        self.design.check_size()
        check_contrasts(self.design.n_parameters, self.design.n_parameters)
        names, hierarchical = effects(self.table, self.corner, coding, self.occupied)
        term_names, structured, identified = self.term_contrasts(coding)
        return [*names, *term_names], np.vstack([hierarchical @ identified, structured])

    def term_estimates(self) -> Estimates:
        """The coefficients of the structured terms alone."""
        names, contrasts, _ = self.term_contrasts("sum")
        return self.estimate("", names, contrasts, 0.95)

    def term_contrasts(self, coding: str) -> tuple[list[str], Floats, Floats]:
        """The terms' names and contrasts, and the contrasts that give the corner parameters."""
        names = [name for term in self.terms for name in term.names()]
        if coding not in self._mappings:
            self._mappings[coding] = self._identified(coding)
        corner, structured = np.split(self._mappings[coding], [self.corner.n_parameters])
        kept = np.flatnonzero(structured.any(axis=1))
        return [names[i] for i in kept], structured[kept], corner

    @cached_property
    def _mappings(self) -> dict[str, Floats]:
        return {}

    def _identified(self, coding: str) -> Floats:
        """The map from any parameters to those of the same fit that obey the coding.

        From the last term back, each gives up whatever the earlier ones can express: it is made
        orthogonal to that ("sum"), or its first coefficients are set to zero ("reference").
        """
        size = self.design.n_parameters
        if not self.terms:
            return np.eye(size)
        cells = reduce(np.logical_and.outer, self.occupied).reshape(-1) | self.face
        lengths = np.sqrt(self.design.gram(cells.astype(float)).diagonal())
        lengths = np.where(lengths > 0, lengths, 1.0)
        aliases = np.linalg.qr(self.design.span(cells).null_space() * lengths[:, None])[0]
        # The map is the identity less moves @ amounts; each term adds to the two.
        moves, amounts, used = np.zeros(aliases.shape), np.zeros(aliases.shape[::-1]), 0
        for block in reversed(self._blocks):
            if used == len(amounts):
                break
            _, singular, right = np.linalg.svd(aliases[block], full_matrices=False)
            right = right[singular > _ALIASED]
            if not len(right):
                continue
            own, new = aliases @ right.T, slice(used, used + len(right))
            aliases -= own @ right
            rules = own[block].T if coding == "sum" else _earliest(own[block])
            broken = -(rules @ moves[block]) @ amounts
            broken[:, block] += rules
            moves[:, new], amounts[new] = own, np.linalg.solve(rules @ own[block], broken)
            used = new.stop
        mapping = np.eye(size) - moves @ amounts
        mapping[np.abs(mapping) < 1e-11] = 0
        return mapping * lengths / lengths[:, None]


class StructuredFit(LoglinearFit):
    """A fitted model with structured terms. It prints their coefficients if they are few."""

    family: StructuredFamily

    def __init__(
        self, model: Model, family: Family, notes: Iterable[str], term_notes: Iterable[str]
    ) -> None:
        super().__init__(model, family, notes)
        self._term_notes = tuple(dict.fromkeys(term_notes))

    @property
    def term_notes(self) -> list[str]:
        """The notes on the structured terms, such as the order and scores that they use."""
        return list(self._term_notes)

    def zero_notes(self) -> list[str]:
        return [*self.term_notes, *super().zero_notes()]

    def details(self) -> list[str | Grid]:
        lines: list[str | Grid] = []
        functions = [{factor.function for factor in term} for term in self.model.terms]
        # The many parameters of Symm only stand in for the pairs' totals.
        telling = any(used.isdisjoint(("Symm", *MULTIPLICATIVE)) for used in functions)
        if telling and self.n_parameters <= _MOST_PARAMETERS_DETAILED:
            grid = self.family.term_estimates().grid()
            rows = [row for row in grid.rows if "Symm(" not in row[0]]
            lines += [Grid(grid.header, rows)] if 0 < len(rows) <= _MOST_PRINTED else []
        if self._local_odds_ratios is not None:
            lines.append(_odds_ratio_lines(self._local_odds_ratios))
        return lines

    def to_dict(self) -> dict[str, Any]:
        ratios = self._local_odds_ratios
        return super().to_dict() | ({"odds_ratios": ratios.to_dict()} if ratios else {})

    @cached_property
    def _local_odds_ratios(self) -> Estimates | None:
        """Those of a small two-way table, if its model is one of association by fixed scores."""
        sizes = [int(seen.sum()) for seen in self.family.occupied]
        scored = all(len(t) == 2 and "Lin" in {f.function for f in t} for t in self.model.terms)
        if scored and len(sizes) == 2 and min(sizes) > 1 and self.table.size <= 400:
            return self.odds_ratios(*self.table.variables)
        return None


def _odds_ratio_lines(ratios: Estimates) -> str | Grid:
    values = ratios.estimate
    if np.allclose(values, values[0], rtol=1e-9):
        ends = f"{number(ratios.lower[0])} to {number(ratios.upper[0])}"
        return f"Every local odds ratio is {number(values[0])} (95% interval {ends})"
    if len(values) > _MOST_PRINTED:
        return "The local odds ratios vary; ask for them with odds_ratios or --odds-ratios"
    return replace(ratios, title="Local odds ratios").grid()


def spans(span: Span, values: Floats) -> bool:
    """Whether the design can express these values on the cells of `span`."""
    rest = values - span.design.apply(span.coordinates(values))
    return bool(np.abs(rest[span.cells]).max(initial=0) <= 1e-7 * np.abs(values).max())


def check_entries(n_cells: int, n_terms: int) -> None:
    """Refuse a stored design that would be too large."""
    check_limit("cells times terms", n_cells * n_terms, MAX_DESIGN_ENTRIES, "use fewer variables")


def _earliest(rows: Floats) -> Floats:
    """The matrix that picks the earliest rows that form a basis."""
    chosen = first_independent(rows, 1e-6 * np.linalg.svd(rows, compute_uv=False)[-1])
    return np.equal.outer(chosen, np.arange(len(rows))).astype(float)
