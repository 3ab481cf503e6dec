"""Estimates of the constrained quantities and of their models' coefficients."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from multiway.arrays import Floats
from multiway.errors import UnsupportedError
from multiway.models.marginal.constraint import Part
from multiway.results.estimate import Estimates
from multiway.solvers.cholesky import Cholesky
from multiway.solvers.constraints.restrictions import Contrasts, Matrix, dense, identity
from multiway.solvers.estimable import undetermined

if TYPE_CHECKING:
    from multiway.models.marginal.family import MarginalFamily

_BATCH = 2**22  # derivatives at a time, as their covariance takes six copies


def estimates(family: "MarginalFamily", level: float, *, coefficients: bool) -> Estimates:
    """The coefficients, or all quantities. A constraint without coefficients gives quantities."""
    parts = [part for part in family.problem.parts if part.quantities is not None]
    if not parts:
        raise UnsupportedError("these constraints have no coefficients")
    tangent, step = family.linearised()
    names: list[str] = []
    values, errors = [], []
    for part in parts:
        own = coefficients and part.design is not None
        value, gradient = graded(part, tangent.p, coefficients=own)
        batches = np.array_split(gradient, max(min(gradient.size // _BATCH, len(gradient)), 1))
        variance = np.concatenate([family.covariance_of(rows).diagonal() for rows in batches])
        unconstrained = np.einsum("ij,ij,j->i", gradient, gradient, tangent.p) / family.n
        variance = np.where(variance > 1e-20 * unconstrained, variance, 0)  # fixed by the model
        value = value + gradient @ step
        values.append(np.where(np.abs(value) < np.where(variance > 0, 1e-12, 1e-6), 0, value))
        errors.append(np.where(np.isnan(value), np.nan, np.sqrt(variance)))
        names += part.terms if own else part.names
    title = "Coefficients" if coefficients else "Fitted quantities"
    columns = np.concatenate(values), np.concatenate(errors)
    return Estimates.wald(title, distinct(names), *columns, level, family.interval_df)


def graded(part: Part, p: Floats, *, coefficients: bool) -> tuple[Floats, Floats]:
    """Values at `p`, NaN where they are infinite or undetermined, and their gradients."""
    quantities = part.quantities
    assert quantities is not None
    if not isinstance(quantities, Contrasts):
        return quantities.values(p), np.nan_to_num(quantities.jacobian(p), copy=False)
    positive = (
        quantities.sums @ p > 0 if quantities.log else np.ones(quantities.sums.shape[0], bool)
    )
    if part.design is None:
        lost = abs(quantities.contrasts) @ (~positive * 1.0) > 0
        weights = identity(quantities.size)
        wanted: Matrix = sparse.diags_array(~lost * 1.0, format="csr")
    else:
        # The combinations that stay finite determine some functions of the coefficients.
        finite = quantities.finite_combinations(positive)
        design = dense(finite @ part.design)
        factor = Cholesky(design.T @ design)
        wanted = np.eye(design.shape[1]) if coefficients else part.design
        lost = undetermined(wanted, factor.null_space())
        weights = factor.solve(design.T) @ finite
    kept = np.flatnonzero(positive)
    contrasts = (weights @ quantities.contrasts)[:, kept]
    result = Contrasts(contrasts, quantities.sums[kept], log=quantities.log)
    values = result.values(p) - (weights @ quantities.offset if coefficients else 0)
    return np.where(lost, np.nan, wanted @ values), wanted @ result.jacobian(p)


def distinct(names: list[str]) -> list[str]:
    """The names, with a number after each repeat."""
    seen: dict[str, int] = {}
    numbered = []
    for name in names:
        seen[name] = seen.get(name, 0) + 1
        numbered.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return numbered
