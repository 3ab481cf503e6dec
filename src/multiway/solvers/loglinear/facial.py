"""The facial set: the cells that the extended maximum-likelihood estimate leaves positive.

An empty cell lies outside it exactly when some change of the parameters lowers that cell, raises
no other, and moves no occupied cell.
"""

import numpy as np

from multiway.arrays import Floats, Mask
from multiway.errors import ConvergenceError
from multiway.solvers.cholesky import Cholesky
from multiway.solvers.designs.design import Design, Span

_MAX_STEPS = 100
_CLEAR_CUT = 0.1  # try to prove a split once one of each pair is this much below the other
_TINY_PIVOT = 1e-15


def facial_set(design: Design, counts: Floats, allowed: Mask | None = None) -> Span:
    """The design on the facial set of flat `counts`; `allowed` leaves out structural zeros."""
    allowed = np.ones(design.n_cells, dtype=bool) if allowed is None else allowed
    occupied = design.span(counts > 0)
    if occupied.surely_full_rank:
        return design.span(allowed)
    candidates = design.span(allowed & ~design.in_empty_margin(counts))
    if np.array_equal(candidates.cells, occupied.cells) or occupied.rank == candidates.rank:
        return candidates
    return _split(occupied, candidates)


class _Movable:
    """The matrix Z of how some cells move along the directions that fix the cells of `inner`."""

    def __init__(self, inner: Span, outer: Span) -> None:
        self._design = outer.design
        self._directions = inner.directions_within(outer)
        self.cells = np.flatnonzero(outer.cells & ~inner.cells)
        self.dimension = self._directions.shape[1]

    def apply(self, amounts: Floats) -> Floats:
        return self._design.apply(self._directions @ amounts)[self.cells]

    def collect(self, values: Floats) -> Floats:
        return self._design.collect(self.spread(values)) @ self._directions

    def factor(self, weights: Floats) -> Cholesky:
        gram = self._design.gram_along(self._directions, self.spread(weights))
        return Cholesky(gram, _TINY_PIVOT)

    def project(self, values: Floats, weights: Floats) -> Floats:
        """The weighted least-squares fit of `values` by Z."""
        if not self.dimension:
            return np.zeros(len(values))
        return self.apply(self.factor(weights).solve(self.collect(weights * values)))

    def spread(self, values: Floats) -> Floats:
        spread = np.zeros(self._design.n_cells)
        spread[self.cells] = values
        return spread


def _split(occupied: Span, candidates: Span) -> Span:
    """Find fall = Zc ≥ 0 and mass ≥ 0 with Z'mass = 0, one of the two positive in each cell.

    Such a pair exists (Goldman and Tucker), and the cells with mass are those in the facial set.
    Mehrotra's interior-point steps approach it; a split is accepted only when it is proved.
    """
    movable = _Movable(occupied, candidates)
    fall, mass = np.ones((2, len(movable.cells)))
    amounts = np.zeros(movable.dimension)
    for _ in range(_MAX_STEPS):
        amounts, fall, mass = _interior_step(movable, amounts, fall, mass)
        if (np.minimum(fall, mass) < _CLEAR_CUT * np.maximum(fall, mass)).all():
            face = occupied.design.span(occupied.cells | (movable.spread(mass - fall) > 0))
            if _falls(face, candidates, movable.spread(fall)) and _holds(
                occupied, face, movable.spread(mass)
            ):
                return face
    raise ConvergenceError("could not tell which empty cells have a fitted count of zero")


def _interior_step(
    movable: _Movable, amounts: Floats, fall: Floats, mass: Floats
) -> tuple[Floats, Floats, Floats]:
    weights = mass / fall
    factor = movable.factor(weights)
    mismatch = movable.apply(amounts) - fall

    def direction(target: Floats, share: float) -> tuple[Floats, Floats, Floats, float]:
        step = factor.solve(movable.collect(target / fall + share * (mass - weights * mismatch)))
        fall_step = movable.apply(step) + share * mismatch
        mass_step = target / fall - weights * fall_step
        steepest = -min((fall_step / fall).min(), (mass_step / mass).min())
        return step, fall_step, mass_step, 1 / max(steepest, 1)

    products = fall * mass
    _, fall_step, mass_step, length = direction(-products, 1)
    centring = max((1 - length) ** 3, 1e-3)
    target = centring * products.mean() - products - length * fall_step * mass_step
    step, fall_step, mass_step, length = direction(target, 1 - centring)
    length *= 0.98
    return amounts + length * step, fall + length * fall_step, mass + length * mass_step


def _falls(face: Span, candidates: Span, fall: Floats) -> bool:
    """Whether one direction fixes `face` and lowers every other candidate."""
    movable = _Movable(face, candidates)
    fall = fall[movable.cells]
    return bool((movable.project(fall, fall**-2) > fall / 2).all())


def _holds(occupied: Span, face: Span, mass: Floats) -> bool:
    """Whether a table with the observed sufficient statistics is positive on all of `face`."""
    movable = _Movable(occupied, face)
    mass = mass[movable.cells]
    # mass - mass² × this fit is orthogonal to Z; it must stay positive.
    return bool((mass * movable.project(1 / mass, mass**2) < 0.5).all())
