"""Thousands of small loglinear models of binary lists, fitted in compiled code.

Cells and terms are sets of lists, held as bits. A term's column is one in the cells that contain
it, so X'v is a sum over supersets, and X'WX a gather from the same sums.
"""

import numpy as np

from multiway.arrays import Floats, Integers, Mask
from multiway.errors import ConvergenceError
from multiway.limits import check_limit
from multiway.solvers.jit import compiled
from multiway.solvers.parallel import in_threads

MAX_LISTS = 6
MAX_MODELS = 50_000

_BATCH = 512
_VANISHED = 1e-7


def hierarchical_models(lists: int, order: int) -> Mask:
    """Models by terms: all with every main effect, and no term of more than `order` lists."""
    terms = sorted(range(2**lists), key=int.bit_count)
    models = np.array([[term.bit_count() < 2 for term in range(2**lists)]])
    for term in terms:
        if 2 <= term.bit_count() <= order:
            below = [term & ~(1 << bit) for bit in range(lists) if term >> bit & 1]
            larger = models[models[:, below].all(axis=1)]
            larger[:, term] = True
            models = np.vstack([models, larger])
            check_limit("or more models", len(models), MAX_MODELS, "give a lower order")
    return models


def fit_models(models: Mask, counts: Floats, allowed: Mask, charged: Mask) -> Floats:
    """A row per model: G², df, the rank on `charged`, and the count of cell 0 with its variance.

    That count is infinite or zero where the fit forces it so, and NaN where it is not identified.
    """
    batches = np.array_split(models, -(-len(models) // _BATCH))
    fits = np.vstack(in_threads(lambda batch: _fit_all(batch, counts, allowed, charged), batches))
    if not np.isfinite(fits[:, 0]).all():
        raise ConvergenceError("the fit of one of the models did not converge")
    return fits


@compiled
def _fit_all(models: Mask, counts: Floats, allowed: Mask, charged: Mask) -> Floats:
    fits = np.full((len(models), 5), np.nan)
    factor, logs = np.zeros((len(counts), len(counts))), np.zeros(len(counts))
    for model in range(len(models)):
        terms = np.nonzero(models[model])[0]
        face = _facial_set(terms, counts > 0, allowed, factor, logs)
        basis = _basis(terms, face, factor)
        fits[model, 1] = face.sum() - len(basis)
        fits[model, 2] = len(_basis(terms, charged, factor))
        completed = face.copy()
        completed[0] = True
        determined = face[0] or len(_basis(terms, completed, factor)) == len(basis)
        fits[model, 0] = _newton(basis, counts, face, 1e-12, factor, logs)
        if determined:
            constant = np.zeros(len(basis))
            constant[0] = 1.0
            _solve(factor, constant)
            fits[model, 3] = np.exp(logs[0])
            fits[model, 4] = fits[model, 3] + fits[model, 3] ** 2 * constant[0]
        else:
            fits[model, 3] = _limit(terms, face, allowed, factor, logs)
    return fits


@compiled
def _limit(terms: Integers, face: Mask, allowed: Mask, factor: Floats, logs: Floats) -> float:
    """NaN if cell 0 can be filled at no cost to the fit, 0 if it can be empty, else infinity."""
    everywhere, filled = allowed.copy(), face.copy()
    everywhere[0] = filled[0] = True
    if _facial_set(terms, filled, everywhere, factor, logs).sum() == filled.sum():
        return np.nan
    return 0.0 if _facial_set(terms, face, everywhere, factor, logs).sum() == face.sum() else np.inf


@compiled
def _facial_set(
    terms: Integers, occupied: Mask, allowed: Mask, factor: Floats, logs: Floats
) -> Mask:
    """The face depends only on which cells are occupied, and a fit to ones shows it plainly."""
    ones, face = occupied.astype(np.float64), allowed.copy()
    totals = _superset_sums(ones.copy())
    for term in terms:
        if totals[term] == 0:
            for cell in range(len(face)):
                face[cell] &= cell & term != term
    if face.sum() > occupied.sum():
        basis = _basis(terms, face, factor)
        if len(_basis(terms, occupied, factor)) < len(basis):
            _newton(basis, ones, face, _VANISHED / 10, factor, logs)
            for cell in range(len(face)):
                face[cell] &= logs[cell] > np.log(_VANISHED)
    return face


@compiled
def _basis(terms: Integers, cells: Mask, factor: Floats) -> Integers:
    _factorise(terms, _superset_sums(cells.astype(np.float64)), 1e-9, factor)
    basis, rank = terms.copy(), 0
    for i in range(len(terms)):
        if factor[i, i] > 0:
            basis[rank] = terms[i]
            rank += 1
    return basis[:rank]


@compiled
def _newton(
    terms: Integers, counts: Floats, face: Mask, tolerance: float, factor: Floats, logs: Floats
) -> float:
    """Leave the log fitted counts in `logs` and the information in `factor`, and give G²."""
    size, least = len(counts), min(counts.sum(), 1.0)
    weights, excess, change = np.zeros(size), np.zeros(size), np.zeros(size)
    step = np.zeros(len(terms))
    logs.fill(0.0)
    previous = np.inf
    for iteration in range(200):
        for cell in range(size):
            weights[cell] = excess[cell] = change[cell] = 0.0
            if face[cell] and iteration:
                weights[cell] = np.exp(logs[cell])
                excess[cell] = counts[cell] - weights[cell]
            elif face[cell]:  # the start is least squares on logarithms
                weights[cell] = counts[cell] + least / 2
                excess[cell] = weights[cell] * np.log(weights[cell])
        _factorise(terms, _superset_sums(weights), 1e-15, factor)
        _superset_sums(excess)
        for i in range(len(terms)):
            step[i] = excess[terms[i]]
        _solve(factor, step)
        decrement = 0.0
        for i in range(len(terms)):
            decrement += step[i] * excess[terms[i]]
            change[size - 1 - terms[i]] = step[i]
        _superset_sums(change)  # reversed, these are sums over subsets
        rise = 0.0
        for cell in range(size):
            if face[cell] and iteration:
                rise = max(rise, change[size - 1 - cell])
        # No log count rising by more than one is enough for the likelihood to rise.
        for cell in range(size):
            logs[cell] += change[size - 1 - cell] / max(rise, 1.0)
        at_rounding = previous <= decrement < 1e-18 * weights[0]
        if iteration and (decrement < tolerance * least or at_rounding):
            return _deviance(counts, face, logs)
        previous = decrement if iteration else np.inf
    return np.nan


@compiled
def _deviance(counts: Floats, face: Mask, logs: Floats) -> float:
    total = 0.0
    for cell in range(len(counts)):
        if face[cell]:
            expected = np.exp(logs[cell])
            excess = counts[cell] - expected
            total += counts[cell] * np.log1p(max(excess / expected, 1e-16 - 1)) - excess
    return max(2 * total, 0.0)


@compiled
def _superset_sums(values: Floats) -> Floats:
    bit = 1
    while bit < len(values):
        for start in range(0, len(values), 2 * bit):
            for cell in range(start, start + bit):
                values[cell] += values[cell + bit]
        bit *= 2
    return values


@compiled
def _factorise(terms: Integers, sums: Floats, tolerance: float, factor: Floats) -> None:
    """Cholesky's factor of X'WX, with reciprocals on the diagonal and 0 for a dependent column."""
    for i in range(len(terms)):
        row = factor[i]
        for j in range(i + 1):
            rest, other = sums[terms[i] | terms[j]], factor[j]
            for k in range(j):
                rest -= row[k] * other[k]
            if j < i:
                row[j] = rest * other[j]
            else:
                row[i] = 1 / np.sqrt(rest) if rest > tolerance * sums[terms[i]] > 0 else 0.0


@compiled
def _solve(factor: Floats, right: Floats) -> None:
    for i in range(len(right)):
        for k in range(i):
            right[i] -= factor[i, k] * right[k]
        right[i] *= factor[i, i]
    for i in range(len(right) - 1, -1, -1):
        right[i] *= factor[i, i]
        for k in range(i):
            right[k] -= factor[i, k] * right[i]
