"""Constraints compiled for one table, and their solution."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from multiway.arrays import Floats, Integers, Mask
from multiway.errors import ConvergenceError, ModelError
from multiway.inference.square import common_scale
from multiway.models.marginal.constraint import Constraint, Part, Scope
from multiway.results.notes import occupied_levels
from multiway.solvers.constraints.branches import Search
from multiway.solvers.constraints.constrained import Solution
from multiway.solvers.constraints.restrictions import Contrasts, Restriction
from multiway.solvers.constraints.tangent import Piece, totals_by
from multiway.solvers.designs.design import Design, Span
from multiway.solvers.margins import ratio, spread_shape
from multiway.tables.table import Table
from multiway.text import in_words

BRANCHING_STARTS = 8
"""Starts, by default, where the constraints may hold on several branches."""

_MOST_STARTS = 48  # where those end apart
_SEARCH_WORK = 4e7
_SOLVED_TOGETHER = 100  # constraints; past this, strata are quicker one at a time


@dataclass(frozen=True)
class Specification:
    """A marginal model apart from any counts. It prints as a description.

    Attributes:
        working: the loglinear model within which the constraints hold, as text; see `design`.
        fixed: the variables whose joint margin the sampling fixed.
    """

    constraints: tuple[Constraint, ...]
    fixed: tuple[str, ...] = ()
    working: str = ""
    design: Design | None = None
    starts: int | None = None
    seed: int = 0

    def __str__(self) -> str:
        text = "; ".join(map(str, self.constraints)) or "no constraint"
        return f"{text}; within {self.working}" if self.working else text

    __repr__ = __str__


@dataclass(frozen=True)
class Optimum:
    """The probabilities of all cells, and what binds on the positive ones.

    Attributes:
        active: the number of inequalities that hold as equalities.
    """

    p: Floats
    pieces: list[Piece]
    active: int = 0


@dataclass(frozen=True)
class Problem:
    """A specification on the cells of one table. It serves for other counts on the same levels.

    Attributes:
        restrictions: on all cells.
        allowed: the cells that may have a positive fitted count.
        separate: the variables at each level of which all restrictions hold on their own.
        near: positive probabilities that meet the restrictions and are worth starting from.
    """

    specification: Specification
    scope: Scope
    parts: Sequence[Part]
    restrictions: Sequence[Restriction]
    allowed: Mask
    separate: tuple[str, ...]
    near: Floats | None = None

    @classmethod
    def of(
        cls, table: Table, specification: Specification, *, all_levels: bool = False
    ) -> "Problem":
        """Compile the constraints. Empty levels are left out, unless `all_levels`."""
        constraints, fixed = specification.constraints, specification.fixed
        scope = Scope(table, _live_levels(table, constraints, all_levels), fixed)
        parts = [constraint.on(scope) for constraint in constraints]
        scope.check_size(sum(part.restriction.size for part in parts))
        strata = scope.numbers(fixed)
        allowed = possible_cells(scope) & (totals_by(strata, table.counts.reshape(-1)) > 0)[strata]
        separate = [n for n in table.variables if all(n in c.separate for c in constraints)]
        if not (set(fixed) <= set(separate)):
            separate = [name for name in separate if name in fixed]
        if specification.design is not None or not constraints:
            separate = []
        restrictions = [part.restriction for part in parts]
        return cls(specification, scope, parts, restrictions, allowed, tuple(separate))

    def suiting(self, table: Table) -> "Problem":
        """This problem if it serves for the table's counts, or else a new one."""
        counts, own = table.counts.reshape(-1), self.scope.table.counts.reshape(-1)
        shares = [totals_by(self.strata, each) / each.sum() for each in (counts, own)]
        if counts[~self.allowed].any() or not np.allclose(shares[0], shares[1], rtol=1e-12, atol=0):
            return Problem.of(table, self.specification)
        return self

    def restricted_by(
        self, restrictions: Sequence[Restriction], *, joint: bool = False
    ) -> "Problem":
        """The same cells under other restrictions; `joint` if these link the strata."""
        return replace(self, restrictions=restrictions, separate=() if joint else self.separate)

    def null(self) -> "Problem":
        """The problem with every inequality made an equality."""
        tight = (each.binding(np.ones(each.size, dtype=bool)) for each in self.restrictions)
        return self.restricted_by(list(tight))

    @cached_property
    def strata(self) -> Integers:
        """Each cell's place in the margin that sampling fixed."""
        return self.scope.numbers(self.specification.fixed)

    @cached_property
    def has_inequalities(self) -> bool:
        return any(each.inequality and each.size for each in self.restrictions)

    @cached_property
    def starts(self) -> int:
        """One, unless several curved constraints or a function may give branches."""
        if self.specification.starts is not None:
            return self.specification.starts
        curved = sum(each.size > 0 and each.curved for each in self.restrictions)
        branching = any(constraint.branching for constraint in self.specification.constraints)
        return BRANCHING_STARTS if branching or curved > 1 else 1

    def span(self, cells: Mask) -> Span | None:
        """The working model on some cells."""
        design = self.specification.design
        return None if design is None else design.span(cells)

    @cached_property
    def whole(self) -> Piece:
        """All restrictions, on the allowed cells."""
        inside = (each.on(self.allowed) for each in self.restrictions)
        return Piece(np.flatnonzero(self.allowed), [each for each in inside if each.size])

    def pieces(self, starts: int) -> list[Piece]:
        """The strata apart, so that each finds its own best branch; or else the whole."""
        few = sum(each.size for each in self.whole.restrictions) <= _SOLVED_TOGETHER
        return [self.whole] if not self.separate or (few and starts == 1) else self._apart

    @cached_property
    def _apart(self) -> list[Piece]:
        whole = self.whole
        strata, pieces = self.scope.numbers(self.separate)[whole.cells], []
        blocks = [each for each in whole.restrictions if isinstance(each, Contrasts)]
        for stratum in np.unique(strata):
            cells = np.flatnonzero(strata == stratum)
            within = (each.within(cells) for each in blocks)
            pieces.append(Piece(whole.cells[cells], [each for each in within if each.size]))
        return pieces

    @property
    def cost(self) -> float:
        """The work of one start, in the hypergeometric draws by which simulations are budgeted."""
        sizes = ((len(p.cells), sum(each.size for each in p.restrictions)) for p in self.pieces(1))
        plain = sum(1e5 + cells * (20 + rows**2 / 50) for cells, rows in sizes)
        design = self.specification.design
        return plain if design is None else 5 * plain + design.n_parameters**3 / 10

    def solve(self, counts: Floats, power: float = 0.0, starts: int | None = None) -> Optimum:
        """The best fit from all starts."""
        p, pieces, active = np.zeros(len(counts)), [], 0
        fixed = starts or self.specification.starts or self.starts == 1
        starts = starts or self.starts
        most = starts if fixed else int(np.clip(_SEARCH_WORK / self.cost, starts, _MOST_STARTS))
        fewest = starts if counts[self.allowed].all() else min(2 * starts, most)  # zeros hide some
        for piece in self.pieces(starts) if power == 0 else [self.whole]:
            total = counts[piece.cells].sum()
            if not total:
                continue
            solution = self._best(piece, counts, power, (fewest, most))
            p[piece.cells] = solution.probabilities * (total / counts.sum())
            positive = solution.probabilities > 0
            pairs = list(zip(piece.restrictions, solution.binding, strict=False))
            active += sum(binding.size for each, binding in pairs if each.inequality)
            left = [binding.on(positive[solution.cells]) for _, binding in pairs if binding.size]
            pieces.append(Piece(piece.cells[positive], [each for each in left if each.size]))
        return Optimum(p, pieces, active)

    def contradiction(self) -> ModelError | None:
        """An error naming constraints that cannot hold together, if there are any."""
        kept = list(range(len(self.restrictions)))
        if self._feasible(kept):
            return None
        for index in reversed(range(len(kept))):
            if not self._feasible(rest := [other for other in kept if other != index]):
                kept = rest
        names = [f"'{self.specification.constraints[index]}'" for index in kept]
        if self.specification.working:
            names.append(f"the working model {self.specification.working}")
        if self.specification.fixed:
            names.append(f"the fixed margin of {in_words(self.specification.fixed)}")
        verb = "contradict one another" if len(names) > 1 else "cannot hold"
        return ModelError(f"{in_words(names)} {verb} where the table has records")

    def _feasible(self, chosen: Sequence[int]) -> bool:
        """Judged on even tables, which are the easiest: of all cells, and of those with records."""
        counts, strata = self.scope.table.counts.reshape(-1), self.strata
        problem = self.restricted_by([self.restrictions[index] for index in chosen])
        for cells in (self.allowed, counts > 0):
            even = cells * ratio(totals_by(strata, counts), totals_by(strata, cells))[strata]
            with suppress(ConvergenceError):
                problem.solve(even, starts=1)
                return True
        return False

    def _best(
        self, piece: Piece, all_counts: Floats, power: float, starts: tuple[int, int]
    ) -> Solution:
        counts = all_counts[piece.cells]
        span = self.span(self.allowed)
        everywhere = np.ones(len(counts), dtype=bool)
        if not piece.restrictions and span is None:
            return Solution(counts / counts.sum(), [], everywhere)
        restrictions = [*piece.restrictions, fixed_totals(counts, self.strata[piece.cells])]
        near = None if self.near is None else self.near[piece.cells] / self.near[piece.cells].sum()
        entangled = any(constraint.entangled for constraint in self.specification.constraints)
        shape, seed = self.scope.table.shape, self.specification.seed
        search = Search(counts, piece.cells, shape, restrictions, power, span, seed)
        best = search.best(*starts, near, bold=bool(counts.all()) or not entangled)
        if best is None:
            raise ConvergenceError(f"the fit of {self.specification} did not converge")
        return best


def fixed_totals(counts: Floats, strata: Integers) -> Contrasts:
    """The restriction that each stratum keeps its share of the counts."""
    present, places = np.unique(strata, return_inverse=True) if strata.any() else ([0], strata)
    shares, size = totals_by(places, counts) / counts.sum(), len(present)
    if size == 1:
        return Contrasts(np.ones((1, 1)), np.ones((1, len(counts))), shares, log=False)
    sums = sparse.csr_array((np.ones(len(counts)), (places, np.arange(len(counts)))))
    return Contrasts(sparse.eye_array(size, format="csr"), sums, shares, log=False)


def possible_cells(scope: Scope) -> Mask:
    """The cells that are neither structural zeros nor in a level that is left out."""
    table = scope.table
    zeros = table.structural_zeros
    possible = np.ones(table.shape, dtype=bool) if zeros is None else ~zeros
    for axis, name in enumerate(table.variables):
        if not scope.live[name].all():
            possible &= scope.live[name].reshape(spread_shape(table.shape, (axis,)))
    return possible.reshape(-1)


def _live_levels(
    table: Table, constraints: Sequence[Constraint], all_levels: bool
) -> dict[str, Mask]:
    """The levels that occur, in a variable or in one that is compared with it."""
    live = dict(zip(table.variables, occupied_levels(table), strict=True))
    if all_levels or any(constraint.variables is None for constraint in constraints):
        return {name: np.ones_like(seen) for name, seen in live.items()}
    scales = [scale for constraint in constraints for scale in constraint.scales if len(scale) > 1]
    for scale in scales * len(scales):  # in several rounds, as scales may share a variable
        labels, places, _, _ = common_scale(table.margin(*scale))
        seen = np.zeros(len(labels), dtype=bool)
        for name, place in zip(scale, places, strict=True):
            seen[place] |= live[name]
        live |= {name: seen[place] for name, place in zip(scale, places, strict=True)}
    return live
