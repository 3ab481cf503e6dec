"""Constraints from the user's own matrices or function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from multiway.arrays import Floats
from multiway.errors import InputError, ModelError, check_choice, listing
from multiway.limits import check_limit
from multiway.models.marginal.constraint import Constraint, Part, Scope, bounded
from multiway.solvers.constraints.restrictions import (
    Contrasts,
    Matrix,
    Smooth,
    dense,
    scale_columns,
)
from multiway.solvers.constraints.tangent import totals_by
from multiway.solvers.margins import ratio
from multiway.text import number

RELATIONS = {"=": 0.0, ">=": 1.0, "<=": -1.0}

MAX_FUNCTION_CELLS = 2_000
"""Cells of a table with a function that is differentiated numerically, one cell at a time."""


@dataclass(frozen=True, repr=False, eq=False)
class Matrices(Constraint):
    """See `generalized_loglinear` and `linear`."""

    name: str
    contrasts: Matrix
    sums: Matrix
    design: Floats | None
    value: Floats
    relation: str
    log: bool

    @property
    def variables(self) -> None:
        return None

    def __str__(self) -> str:
        return self.name

    def on(self, scope: Scope) -> Part:
        size = self.contrasts.shape[0]
        if self.sums.shape[1] != scope.table.size:
            raise ModelError(
                f"A has {self.sums.shape[1]} columns, and the table has {scope.table.size} cells"
            )
        scope.check_size(size)
        sums = scale_columns(self.sums, conditioning(scope))
        quantities = Contrasts(self.contrasts, sums, log=self.log)
        shifted = Contrasts(self.contrasts, sums, self.value, log=self.log)
        names = _numbered("row", size)
        if self.design is not None:
            terms = _numbered("β", self.design.shape[1])
            return Part.linear_model(shifted, names, self.design, terms)
        sign = RELATIONS[self.relation]
        return Part(bounded(shifted, sign) if sign else shifted, quantities, names)


@dataclass(frozen=True, repr=False, eq=False)
class Function(Constraint):
    """See `function`."""

    name: str
    function: Callable[[Floats], Any]
    relation: str

    @property
    def variables(self) -> None:
        return None

    @property
    def branching(self) -> bool:
        return True

    def __str__(self) -> str:
        return self.name

    def on(self, scope: Scope) -> Part:
        return Part(smooth(scope, self.function, self.relation))


class _OnCells:
    """A function of an array of probabilities, as a function of the flat joint ones."""

    def __init__(self, function: Callable[[Floats], Any], scope: Scope, sign: float) -> None:
        self._function, self._shape, self._sign = function, scope.table.shape, sign
        self._strata = scope.numbers(scope.fixed)
        self._members = np.eye(self._strata.max() + 1)[:, self._strata]

    def __call__(self, p: Floats) -> Any:
        shares = ratio(p, (self._members @ p)[self._strata])
        return self._sign * np.asarray(self._function(shares.reshape(self._shape)))


def smooth(scope: Scope, function: Callable[[Floats], Any], relation: str = "=") -> Smooth:
    """The user's function of the probabilities, checked on a table that has no zeros."""
    check_limit("cells for a function", scope.table.size, MAX_FUNCTION_CELLS, "take a margin")
    if not callable(function):
        raise InputError(f"expected a function of the cell probabilities, not {function!r}")
    sign = RELATIONS[relation]
    inside = np.ones(scope.table.size, dtype=bool)
    try:
        result = Smooth(_OnCells(function, scope, sign or 1.0), inside, inequality=bool(sign))
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            f"the function must give numbers from an array of shape {scope.table.shape}: {error}"
        ) from error
    if not result.size or not np.isfinite(result.values(result.trial)).all():
        raise InputError("the function must give finite numbers when no probability is zero")
    scope.check_size(result.size)
    return result


def conditioning(scope: Scope) -> Floats:
    """What turns joint probabilities into those within the strata that sampling fixed."""
    strata, counts = scope.numbers(scope.fixed), scope.table.counts.reshape(-1)
    return ratio(np.full(len(counts), counts.sum()), totals_by(strata, counts)[strata])


def generalized_loglinear(
    C: Any, A: Any, X: Any = None, *, value: Any = 0.0, relation: str = "=", name: str | None = None
) -> Constraint:
    """The general form C log(Aπ) = value + Xβ.

    π lists the cells with the last variable changing fastest, and sums to one within each stratum
    that sampling fixed. The matrices may be sparse.

    Args:
        X: without it, C log(Aπ) equals `value` or is bounded by it.
        relation: "=", ">=" or "<=".
        name: what results and errors call this constraint.
    """
    contrasts, sums = _matrix("C", C), _matrix("A", A)
    if contrasts.shape[1] != sums.shape[0]:
        raise ModelError(f"C has {contrasts.shape[1]} columns, and A has {sums.shape[0]} rows")
    if sums.min() < 0 or not sums.sum(axis=1).all():
        raise ModelError("each row of A must be a sum of probabilities, as its logarithm is taken")
    return _matrices(name, contrasts, sums, X, value, relation, log=True)


def linear(
    A: Any, X: Any = None, *, value: Any = 0.0, relation: str = "=", name: str | None = None
) -> Constraint:
    """The form Aπ = value + Xβ, as for mean scores. See `generalized_loglinear`."""
    sums = _matrix("A", A)
    identity = sparse.eye_array(sums.shape[0], format="csr")
    return _matrices(name, identity, sums, X, value, relation, log=False)


def function(
    h: Callable[[Floats], Any], *, relation: str = "=", name: str | None = None
) -> Constraint:
    """The general form h(π) = 0, for any smooth function.

    Args:
        h: takes the probabilities in the table's shape, and gives a number or an array. They sum
            to one within each stratum that sampling fixed.
        relation: "=", ">=" or "<=".
        name: what results and errors call this constraint.
    """
    check_choice("relation", relation, RELATIONS)
    called = getattr(h, "__name__", "h").replace("<lambda>", "h")
    return Function(name or f"{called}(π) {relation} 0", h, relation)


def _matrices(
    name: str | None, contrasts: Matrix, sums: Matrix, X: Any, value: Any, relation: str, log: bool
) -> Matrices:
    check_choice("relation", relation, RELATIONS)
    size, values, design = contrasts.shape[0], dense(_matrix("value", value)).reshape(-1), None
    if len(values) not in (1, size):
        raise ModelError(f"value has {len(values)} numbers for {size} rows")
    if X is not None:
        design = dense(_matrix("X", X))
        design = design.T if np.ndim(X) == 1 else design
        if len(design) != size:
            raise ModelError(f"X has {len(design)} rows for {size} quantities")
        if relation != "=":
            raise ModelError("an inequality takes no X; bound the contrasts of interest instead")
    right = "Xβ" if X is not None else listing(map(number, values), 4)
    name = name or f"{'C log(Aπ)' if log else 'Aπ'} {relation} {right}"
    return Matrices(name, contrasts, sums, design, values, relation, log)


def _matrix(name: str, values: Any) -> Matrix:
    try:
        source = values if sparse.issparse(values) else np.atleast_2d(np.array(values, dtype=float))
        matrix = sparse.csr_array(source, dtype=float, copy=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a matrix of numbers: {error}") from error
    if not np.isfinite(matrix.data).all() or 0 in matrix.shape:
        raise InputError(f"{name} must hold finite numbers")
    return matrix


def _numbered(word: str, count: int) -> Sequence[str]:
    return [f"{word} {index + 1}" for index in range(count)]
