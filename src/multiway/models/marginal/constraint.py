"""What a constraint is, before and after it meets a table."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from typing import Protocol, TypeAlias

import numpy as np
from scipy import sparse
from scipy.linalg import orth

from multiway.arrays import Floats, Integers, Mask
from multiway.limits import check_limit
from multiway.solvers.constraints.halved import Halved
from multiway.solvers.constraints.restrictions import (
    Contrasts,
    Matrix,
    Restriction,
    annihilator,
    combined,
    dense,
    identity,
)
from multiway.solvers.constraints.splits import splits
from multiway.tables.table import Table

Names: TypeAlias = str | Iterable[str]
Scores: TypeAlias = Mapping[str, Sequence[float] | str] | str

MAX_QUANTITIES = 4_000
"""Odds ratios, logits or other functions under constraint."""

MAX_JACOBIAN = 25_000_000
"""Constrained quantities times cells."""

_SMALL = 2**20
_WORTH_FACTORS = 20_000
_WORTH_HALVING = 2_000  # cells


class Quantities(Protocol):
    """Functions of the probabilities of all cells."""

    def values(self, p: Floats) -> Floats: ...

    def jacobian(self, p: Floats) -> Floats: ...


@dataclass(frozen=True)
class Part:
    """A constraint on one table.

    Attributes:
        quantities: what is constrained, one for each of `names`.
        design: X where the quantities are Xβ, a column for each of `terms`; None if they are
            fixed or only bounded.
    """

    restriction: Restriction
    quantities: Quantities | None = None
    names: Sequence[str] = ()
    design: Floats | None = None
    terms: Sequence[str] = ()
    notes: Sequence[str] = ()

    @classmethod
    def linear_model(
        cls,
        quantities: Contrasts,
        names: Sequence[str],
        design: Floats,
        terms: Sequence[str],
        notes: Sequence[str] = (),
    ) -> "Part":
        """The quantities lie in the column space of `design`."""
        # Covariates far from zero, such as years, would pass for multiples of the constant.
        free = annihilator(design if np.isin(design, (0, 1)).all() else orth(design))
        contrasts, offset = combined(free, quantities.contrasts), free @ quantities.offset
        restriction = Contrasts(
            contrasts, quantities.sums, offset, log=quantities.log, factors=quantities.factors
        )
        return cls(restriction, quantities, names, design, terms, notes)


@dataclass(frozen=True)
class Side:
    """Contrasts among sums over the joint levels of some variables: one factor of a quantity."""

    variables: tuple[str, ...]
    contrasts: Matrix
    sums: Matrix
    names: Sequence[str] = field(default=())


class Scope:
    """A table, with the levels of each variable that can hold fitted counts."""

    def __init__(self, table: Table, live: Mapping[str, Mask], fixed: Sequence[str]) -> None:
        self.table, self.live, self.fixed = table, live, fixed

    def numbers(self, variables: Sequence[str]) -> Integers:
        """Each cell's place in the flat margin of some variables."""
        shape, grid = self.table.shape, np.indices(self.table.shape, sparse=True)
        numbers = np.zeros((), dtype=np.int32)
        for axis in self.table.axes(variables):
            numbers = numbers * shape[axis] + grid[axis].astype(np.int32)
        return np.broadcast_to(numbers, shape).reshape(-1)

    def check_size(self, quantities: int) -> None:
        """Refuse more constraints than can be solved together."""
        advice = "merge levels or use fewer variables"
        check_limit("constrained quantities", quantities, MAX_QUANTITIES, advice)
        check_limit("quantities times cells", quantities * self.table.size, MAX_JACOBIAN, advice)

    def strata(self, variables: Sequence[str]) -> Side:
        """Each joint level on its own."""
        size = math.prod(len(self.table.levels[name]) for name in variables)
        self.check_size(size)
        labels = ([f"{name}[{level}]" for level in self.table.levels[name]] for name in variables)
        each = identity(size)
        return Side(tuple(variables), each, each, list(map(":".join, product(*labels))))

    def logits(self, variable: str, kind: str, codes: Sequence[int] | None = None) -> Side:
        """The logits of a variable over some `codes` in order: by default its live levels."""
        chosen = np.flatnonzero(self.live[variable]) if codes is None else np.asarray(codes)
        levels = self.table.levels[variable]
        labels, cuts = [levels[code] for code in chosen], len(chosen) - 1
        self.check_size(cuts)
        if kind == "baseline":
            below, above = np.eye(cuts + 1)[[0] * cuts], np.eye(cuts + 1)[1:]
        else:
            below, above = splits(kind, cuts + 1)
        distinct, which = np.unique(np.vstack([below, above]), axis=0, return_inverse=True)
        picks = np.eye(len(distinct))[which.reshape(-1)]
        sums = np.zeros((len(distinct), len(levels)))
        sums[:, chosen] = distinct
        lower = labels[:1] * cuts if kind == "baseline" else labels[:-1]
        names = [f"{low}/{high}" for low, high in zip(lower, labels[1:], strict=True)]
        return Side((variable,), picks[cuts:] - picks[:cuts], sums, names)

    def first_level(self, variable: str) -> Side:
        """The first live level alone."""
        first = np.arange(len(self.live[variable])) == self.live[variable].argmax()
        return Side((variable,), np.ones((1, 1)), first[None] * 1.0)

    def nothing(self) -> Contrasts:
        """No constraint at all."""
        return Contrasts(np.zeros((0, 1)), np.ones((1, self.table.size)), log=False)

    def crossed(self, *sides: Side, log: bool = True) -> Contrasts:
        """Every product of one contrast from each side; the last side changes fastest."""
        self.check_size(math.prod(side.contrasts.shape[0] for side in sides))
        sums = kron(side.sums for side in sides)
        numbers = self.numbers([name for side in sides for name in side.variables])
        factors = None
        if sums.size > _WORTH_FACTORS and np.array_equal(numbers, np.arange(sums.shape[1])):
            halves = [kron(side.sums for side in half) for half in (sides[:-1], sides[-1:]) if half]
            if len(halves) == 2 and all(isinstance(half, np.ndarray) for half in halves):
                factors = halves[0], halves[1]
        elif isinstance(sums, np.ndarray) and len(sums) * len(numbers) <= _SMALL:
            sums = sums.take(numbers, axis=1)
        else:
            sums = sparse.csc_array(sums)[:, numbers]
        return Contrasts(kron(side.contrasts for side in sides), sums, log=log, factors=factors)

    def margins(self, groups: Sequence[Sequence[Side]]) -> Contrasts:
        """The linear contrasts of each group of crossed sides, one group after another."""
        shape, size = self.table.shape, self.table.size
        names = [[name for side in sides for name in side.variables] for sides in groups]
        spans = [(min(axes), max(axes)) for axes in map(self.table.axes, names)]
        cuts = [k for k in range(len(shape)) if not any(low < k <= high for low, high in spans)]
        height = min((math.prod(shape[:k]) for k in cuts), key=lambda h: h + size // h)
        if size < _WORTH_HALVING or height + size // height > size / 4:
            return stacked([self.crossed(*sides, log=False) for sides in groups])
        blocks = []
        for sides, variables in zip(groups, names, strict=True):
            sums = dense(kron(side.sums for side in sides))
            numbers = self.numbers(variables).reshape(height, -1)
            left, right = sums[:, numbers[:, 0]], sums[:, numbers[0]]
            blocks.append(Halved(0 * left, right) if numbers[0].any() else Halved(left, 0 * right))
        contrasts = sparse.block_diag([kron(side.contrasts for side in sides) for sides in groups])
        return Contrasts(contrasts.tocsr(), blocks[0].above(blocks[1:]), log=False)


class Constraint(ABC):
    """A constraint for `fit_marginal`, in terms of variables. It prints as a description."""

    @property
    @abstractmethod
    def variables(self) -> tuple[str, ...] | None:
        """The variables that it concerns; None if it may concern any cell."""

    @abstractmethod
    def on(self, scope: Scope) -> Part:
        """The constraint as functions of this table's cells."""

    @property
    def separate(self) -> tuple[str, ...]:
        """The variables at each level of which it holds on its own, whatever their margin."""
        return ()

    @property
    def scales(self) -> Sequence[Sequence[str]]:
        """Groups of variables whose levels are compared."""
        return ()

    @property
    def branching(self) -> bool:
        """Whether it may have several branches even when alone."""
        return False

    @property
    def entangled(self) -> bool:
        """Whether it ties together so many margins that a sparse table needs careful steps."""
        return False

    def __repr__(self) -> str:
        return f"<constraint: {self}>"


def kron(factors: Iterable[Matrix]) -> Matrix:
    """The Kronecker product: an array if small and well filled, or else by compressed rows."""
    factors = list(factors)
    entries = math.prod(size for factor in factors for size in factor.shape)
    if entries <= _SMALL:
        arrays: list[Matrix] = [dense(factor) for factor in factors]
        if entries <= _SMALL // 8 or entries <= 20 * math.prod(map(np.count_nonzero, arrays)):
            return reduce(lambda a, b: np.kron(a, b), arrays)
    return reduce(lambda a, b: sparse.kron(a, b, format="csr"), map(sparse.csr_array, factors))


def stacked(blocks: Sequence[Contrasts]) -> Contrasts:
    """The functions of several blocks as one."""
    if len(blocks) == 1:
        return blocks[0]
    contrasts = sparse.block_diag([sparse.csr_array(b.contrasts) for b in blocks], format="csr")
    if all(isinstance(block.sums, np.ndarray) for block in blocks):
        sums = np.vstack([block.sums for block in blocks])
    else:
        sums = sparse.vstack([sparse.csr_array(block.sums) for block in blocks], format="csr")
    return Contrasts(contrasts, sums, log=blocks[0].log)


def bounded(quantities: Contrasts, sign: float = 1.0) -> Contrasts:
    """The restriction that the quantities, times `sign`, are not negative."""
    contrasts, offset = sign * quantities.contrasts, sign * quantities.offset
    return Contrasts(contrasts, quantities.sums, offset, log=quantities.log, inequality=True)


def in_strata(names: Sequence[str], strata: Side) -> list[str]:
    """Each name in each stratum."""
    return [
        f"{name} | {stratum}" if stratum else name for stratum in strata.names for name in names
    ]


def at_each_level(by: Sequence[str]) -> str:
    """The end of a description."""
    return f", at each level of {' × '.join(by)}" if by else ""
