"""Separation: a direction along which the likelihood of a regression rises without end."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack, vstack

from multiway.arrays import Floats, Integers, Mask
from multiway.errors import ConvergenceError
from multiway.solvers.cholesky import Cholesky
from multiway.solvers.designs.eliminated import EliminatedDesign
from multiway.solvers.loglinear.facial import facial_set
from multiway.solvers.newton import maximise

State = TypeVar("State")

_HASTY_STEPS = 12
_AT_REST = 5e-3  # on the way to infinity, a Newton step moves some predictor by far more


class Contests(NamedTuple):
    """Outcomes by contests: the counts, those allowed, and their flat logs by the predictors."""

    counts: Floats
    allowed: Mask
    logs: csr_array


def grouped_design(rest: csr_array, groups: Integers, n_groups: int) -> EliminatedDesign:
    """An indicator for each group of cells, followed by the columns of `rest`."""
    indicators = csr_array(eye_array(n_groups))[groups]
    return EliminatedDesign(hstack([indicators, rest], "csr"), slice(0, n_groups), groups)


def recession(contests: Contests, predictors: csr_array) -> Floats | None:
    """Parameters that lower each outcome outside the facial set by 1 or more, and move no other.

    None if the facial set is everything, so that the estimate exists.
    """
    held = np.flatnonzero(contests.counts.sum(axis=0) > 0)
    cells = np.arange(contests.counts.size).reshape(contests.counts.shape)[:, held].reshape(-1)
    groups = np.tile(np.arange(len(held)), len(contests.counts))
    design = grouped_design(contests.logs[cells] @ predictors, groups, len(held))
    allowed = contests.allowed.reshape(-1)[cells]
    face = facial_set(design, contests.counts.reshape(-1)[cells], allowed)
    lost = np.flatnonzero(allowed & ~face.cells)
    if not len(lost):
        return None
    directions = face.directions_within(design.span(allowed))
    return directions[design.others] @ _lowering(design.matrix[lost] @ directions)


def one_sided_recession(rows: csr_array) -> Floats | None:
    """Parameters that raise as many of these rows as can be, by 1 or more, and lower none."""
    size = rows.shape[0]
    counts = np.repeat([[1.0], [0.0]], size, axis=1)
    logs = vstack([eye_array(size), csr_array((size, size))], "csr")
    return recession(Contests(counts, counts >= 0, logs), rows)


def _lowering(moves: Floats) -> Floats:
    """Amounts c with `moves @ c ≤ -1`, found by driving Σ exp(moves @ c) towards zero."""

    def evaluate(amounts: Floats) -> tuple[float, Floats]:
        masses = np.exp(moves @ amounts)
        return -float(masses.sum()), masses

    def direction(_: Floats, masses: Floats) -> tuple[Floats, float]:
        gradient = -masses @ moves
        step = Cholesky(moves.T * masses @ moves, 1e-15).solve(gradient)
        return step, float(gradient @ step) if masses.max() > 0.3 else 0.0

    amounts, _ = maximise(evaluate, direction, np.zeros(moves.shape[1]))
    return amounts


def climb(
    evaluate: Callable[[Floats], tuple[float, State]],
    derivatives: Callable[[State], tuple[Floats, Floats]],
    start: Floats,
    free: Integers,
    *,
    tolerance: float,
    moved: Callable[[Floats], Floats],
    trial: bool,
) -> Floats | None:
    """Maximise a concave likelihood over the parameters `free`, given its score and information.

    `moved` gives a step's change in the predictors. A `trial` is a short climb: it gives None
    unless it comes to rest, which proves that the estimate exists.
    """
    last, whole = np.zeros(len(start)), True

    def direction(point: Floats, state: State) -> tuple[Floats, float]:
        nonlocal whole
        score, information = derivatives(state)
        factor = Cholesky(information.take(free, 0).take(free, 1), 1e-10 if trial else 1e-15)
        last[free], whole = factor.solve(score[free]), factor.rank == len(free)
        # A long leap can land where the chances are 0 or 1, and no curvature leads back.
        leap = 1.0 if trial else np.abs(moved(last)).max() / (2 + np.abs(moved(point)).max() / 8)
        return last / max(leap, 1), float(score @ last)

    if not trial:
        return maximise(evaluate, direction, start, tolerance=tolerance)[0]
    with suppress(ConvergenceError):
        point, _ = maximise(evaluate, direction, start, tolerance=tolerance, max_steps=_HASTY_STEPS)
        if whole and np.abs(moved(last)).max(initial=0) < _AT_REST:
            return point
    return None


def inverse_on(information: Floats, free: Integers) -> Floats:
    """The inverse of the information of the parameters `free`, with zeros for the others."""
    inverse, inner = np.zeros(information.shape), np.ix_(free, free)
    inverse[inner] = Cholesky(information[inner], 1e-15).inverse()
    return inverse
