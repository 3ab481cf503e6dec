"""Minimum power divergence, and so maximum likelihood, under smooth constraints.

An interior-point method. A barrier keeps empty cells and the slacks of inequalities positive, and
the constraints start soft; both fade as the fit settles. So an empty cell can take mass,
constraints can be redundant, and the path from the data leads to the nearest branch of the model.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from multiway.arrays import Floats, Mask
from multiway.errors import ConvergenceError
from multiway.solvers.constraints.constrained_step import Projection, newton_step
from multiway.solvers.constraints.restrictions import (
    Matrix,
    Restriction,
    halved_jacobian,
    threads_for,
)
from multiway.solvers.designs.design import Span

_MOST_STEPS = 400
_HALVINGS = 30
_LEAST_SOFTNESS = 1e-13
_SINGULAR_SOFTNESS = 1e-24
_DAMPING = 1e-5  # holds the fit still along a ridge, where only the barrier would move it
_LEAST_DAMPING = 1e-13
_UNDERFLOW = 1e-140
_MOST_STUCK = 12
_USUAL_STRAIN = 30
_MOST_STRAIN = 1e6
_RESTORATIONS = 8
_NEARLY_FEASIBLE = 1e-6
_FEASIBLE = 1e-13  # violation, in standard deviations for one record
_SMOOTHING = 0.1  # share of the start that is spread over all cells
_LONGEST_LOG_STEP = 3.0
_LEAST_SHRINKAGE = 0.01
_LINEAR_PACE = 50  # by which the barrier and the softness fall in a step
_CURVED_PACE = 10
_CAREFUL_PACE = 3
_CAREFUL_FALL = 0.7
_OFF_COURSE = 0.01
_CLEAR_OF_BARRIER = 1e3


@dataclass(frozen=True)
class Solution:
    """A constrained minimum.

    Attributes:
        probabilities: exactly zero where a cell fades with the barrier.
        binding: for each restriction, its equalities or its active inequalities, on `cells`.
        cells: a superset of the positive cells.
    """

    probabilities: Floats
    binding: list[Restriction]
    cells: Mask


class _Underflow(Exception):
    """Some cells fade too fast for floating point."""


def minimise(
    counts: Floats,
    restrictions: Sequence[Restriction],
    *,
    power: float = 0.0,
    span: Span | None = None,
    start: Floats | None = None,
    softness: float = 1.0,
    careful: bool = False,
) -> Solution:
    """The probabilities nearest to `counts` that meet the restrictions, which must fix the total.

    Args:
        power: of the divergence: 0 for likelihood, 1 for Pearson's X², -2 for Neyman's.
        span: a loglinear model on these cells, within which log(p / start) stays.
        start: positive probabilities; by default the smoothed data, or uniform with a `span`.
        softness: how far the constraints give at first. A small value keeps to the start's branch.
        careful: whether to stay near the constraints all the way. It takes more steps, but holds
            up where many curved constraints meet many empty cells.
    """
    n = float(counts.sum())
    if start is None:
        start = _smoothed(counts / n) if span is None else np.full(len(counts), 1 / len(counts))
    cells, barrier = np.ones(len(counts), dtype=bool), (1 if careful else _SMOOTHING) / len(counts)
    while True:
        with (
            np.errstate(all="ignore"),
            threads_for(restrictions, len(counts)),
            suppress(_Underflow),
        ):
            path = _Path(counts[cells] / n, restrictions, power, span, start, softness, barrier)
            fitted, binding = path.follow(n, careful)
            probabilities = np.zeros(len(counts))
            probabilities[cells] = fitted
            return Solution(probabilities, binding, cells)
        start, softness, barrier = path.x[: path.cells], path.softness, path.barrier
        kept = (start > _UNDERFLOW) | (path.observed > 0)
        if kept.all():
            raise ConvergenceError("the constraints leave no room for a cell that has records")
        cells[cells] = kept
        start, restrictions = start[kept], [each.on(kept) for each in restrictions]
        if span is not None:
            inside = span.cells.copy()
            inside[span.cells] = kept
            span = span.design.span(inside)


def _smoothed(observed: Floats) -> Floats:
    return (1 - _SMOOTHING) * observed + _SMOOTHING / len(observed)


class _Path:
    """The unknowns `x` are the cells and then the slacks; steps are relative to them."""

    def __init__(
        self,
        observed: Floats,
        restrictions: Sequence[Restriction],
        power: float,
        span: Span | None,
        start: Floats,
        softness: float,
        barrier: float,
    ) -> None:
        self.observed, self.restrictions, self.power = observed, restrictions, power
        self.span, self.softness, self.cells = span, softness, len(observed)
        ends = np.cumsum([restriction.size for restriction in restrictions])
        self.rows = [slice(end - r.size, end) for r, end in zip(restrictions, ends, strict=True)]
        kinds = [np.full(r.size, r.inequality) for r in restrictions]
        self.slack_rows = np.flatnonzero(np.concatenate(kinds))
        self.multipliers = np.zeros(ends[-1])

        smoothed = _smoothed(observed)
        self.halved = halved_jacobian(restrictions, smoothed) if span is None else None
        if self.halved is None:
            jacobians = (restriction.jacobian(smoothed) for restriction in restrictions)
            variances = np.concatenate([np.einsum("ij,ij,j->i", j, j, smoothed) for j in jacobians])
        else:
            variances = self.halved.gram(smoothed).diagonal()
        self.variances = np.where(variances > 1e-24, variances, 1.0)  # some say only 0 = 0
        slacks = np.maximum(self._values(start), 0.03 * np.sqrt(self.variances))[self.slack_rows]
        self.x: Floats = np.concatenate([start, slacks])
        self.jacobian: Matrix = self.halved or np.zeros((ends[-1], len(self.x)))

        # A cell whose logarithm is constrained moves on the log scale, where that is linear.
        self.logged = np.zeros(len(self.x), dtype=bool)
        self.logged[: self.cells] = span is not None
        for restriction in restrictions:
            self.logged[: self.cells] |= restriction.logged_cells(self.cells)
        self.barred = np.ones(len(self.x), dtype=bool)
        self.barred[: self.cells] = (observed == 0) | (power < -1)
        self.linear = span is None and not any(each.nonlinear for each in restrictions)
        self.pace = _LINEAR_PACE if self.linear else _CURVED_PACE
        self.price: Floats = np.zeros(self.cells)
        self.damping = _DAMPING
        self.barrier = barrier if self.barred.any() else 0.0
        self.multipliers[self.slack_rows] = -self.barrier / slacks
        self.violation = self._violation(self.x)

    def follow(self, n: float, careful: bool) -> tuple[Floats, list[Restriction]]:
        """The probabilities at the end of the path, and the restrictions that bind there."""
        tolerance = float(np.clip(1e-8 / n, 1e-22, 1e-13))
        self.careful = careful
        self.pace = _CAREFUL_PACE if careful else self.pace
        self.noise = min(1e-9, 1e-5 / n)  # a fit that keeps trembling is let off at this level
        vanishing = np.zeros(len(self.x), dtype=bool)
        if not self.barred.any():
            self._settle(0.0, tolerance)
        else:
            last = min(1e-11, 1e-5 / n) / self.barred.sum()
            if not self.linear:
                last = max(last, 1e-14)  # the logarithm of less would swamp the other constraints
            self.barrier = max(self.barrier, 100 * last)
            self._settle(100 * last, last)
            before, self.barrier = self.x, last
            self._settle(last, min(last / 1000, tolerance))
            vanishing = self.barred & (self.x < 0.3 * before)
            self._drain(vanishing[: self.cells], last, tolerance)
        self._restore()
        active = np.ones(len(self.multipliers), dtype=bool)
        active[self.slack_rows] = vanishing[self.cells :]
        fitted = self.x[: self.cells] * ~vanishing[: self.cells]
        pairs = zip(self.restrictions, self.rows, strict=True)
        binding = [each.binding(active[rows]) if each.inequality else each for each, rows in pairs]
        return fitted / fitted.sum(), binding

    def _drain(self, vanishing: Mask, barrier: float, tolerance: float) -> None:
        """A cell that only just stays empty fades slowly; a price on it speeds that up."""
        if self.x[: self.cells][vanishing].max(initial=0) > 1e4 * barrier:
            self.price = np.where(vanishing, 0.1, 0.0)
            self._settle(barrier, min(barrier, tolerance))

    def _settle(self, barrier: float, tolerance: float) -> None:
        """Take Newton steps until the barrier is down to `barrier` and nothing moves."""
        stuck, worst, error = 0, self._worst(), np.inf
        for _ in range(_MOST_STEPS):
            promised, (stride, error) = error, self._step()
            before, worst = worst, self._worst()
            # At a singular point of the constraints the multipliers grow without bound, and the
            # objective is known only as well as their product with the violation.
            strain = np.abs(self.multipliers) @ np.sqrt(self.variances)
            rounding = min(1e-15 * strain, 1e-6)
            doubt = abs(self.multipliers @ self.violation) if strain > _USUAL_STRAIN else 0
            strained = doubt > max(self.noise, 1e-12) + rounding
            if self.barrier == barrier and worst <= _NEARLY_FEASIBLE:
                if error <= tolerance + rounding and not strained:
                    return
                tolerance = max(tolerance, min(1.2 * tolerance, self.noise))
                if stride == 1 and strain < _USUAL_STRAIN and promised / 2 < error < promised:
                    # A crawl: the damping outweighs a few records among billions.
                    self.damping = max(self.damping / 10, _LEAST_DAMPING)
            elif self.barrier == barrier and error <= self.noise:
                self.damping = min(2 * self.damping, 1e3 * _DAMPING)
            if self.x[: self.cells].min() <= _UNDERFLOW:
                raise _Underflow
            hopeless = strain > _MOST_STRAIN and worst > max(0.9 * before, _NEARLY_FEASIBLE)
            stuck = stuck + 1 if stride < 1e-3 or hopeless else 0
            if stuck > _MOST_STUCK or not np.isfinite(error):
                break
            if stride > 0.3:
                singular = strained and worst < _NEARLY_FEASIBLE and self.span is None
                least = _SINGULAR_SOFTNESS if singular else _LEAST_SOFTNESS
                self.softness = min(self.softness, max(least, self.softness / self.pace))
                if barrier and not (self.careful and worst > _OFF_COURSE):
                    self.barrier = min(self.barrier, max(self._lower_barrier(error), barrier))
        raise ConvergenceError("the constrained fit did not converge")

    def _lower_barrier(self, error: float) -> float:
        """It keeps in step with the error, and falls by degrees while it holds something up."""
        idle = self.x[self.barred].min() > _CLEAR_OF_BARRIER * self.barrier
        return max(
            0 if idle else self.barrier / self.pace, error / self.pace**2 / self.barred.sum()
        )

    def _restore(self) -> None:
        """Take the shortest steps onto the constraints."""
        self.softness = min(self.softness, _LEAST_SOFTNESS)
        for _ in range(_RESTORATIONS):
            if self._worst() <= _FEASIBLE:
                return
            self._step(uphill=False)

    def _worst(self) -> float:
        return float(np.abs(self.violation / np.sqrt(self.variances)).max())

    def _step(self, *, uphill: bool = True) -> tuple[float, float]:
        """Move once; give the share of the Newton step taken, and twice the gain it promised."""
        x, jacobian = self.x, self._differentiate()
        slope, bend = self._derivatives()
        gradient = slope + self.multipliers @ jacobian
        weights, excess = self._hessian(gradient, bend)
        softness, precise = self.softness * self.variances, self.softness < _LEAST_SOFTNESS
        projection = Projection(jacobian, weights, softness, self.span, precise=precise)
        if uphill:
            flat = min(self.damping, _DAMPING) / 10
            step, change = newton_step(projection, gradient, self.violation, excess, flat)
        else:
            step, change = projection.solve(np.zeros(len(x)), self.violation)
        stride, error = self._search(projection, step, change, gradient)
        self.multipliers = self.multipliers + stride * change
        return stride, error

    def _differentiate(self) -> Matrix:
        """Update the derivative of the violations by the logarithms of the unknowns."""
        x, cells = self.x, self.cells
        if self.halved is not None:
            self.jacobian = replace(self.halved, scale=x)
            return self.jacobian
        for restriction, rows in zip(self.restrictions, self.rows, strict=True):
            np.multiply(restriction.jacobian(x[:cells]), x[:cells], out=self.jacobian[rows, :cells])
        self.jacobian[self.slack_rows, np.arange(cells, len(x))] = -x[cells:]
        return self.jacobian

    def _derivatives(self) -> tuple[Floats, Floats]:
        """The objective's first and second derivatives, times x and x²."""
        bend = self.barrier * self.barred
        slope = -bend
        p = self.x[: self.cells]
        pull = self._pull(p)
        slope[: self.cells] += (p - pull) / (self.power + 1) + self.price * p
        bend[: self.cells] += pull
        return slope, bend

    def _pull(self, p: Floats) -> Floats:
        return self.observed if self.power == 0 else p * (self.observed / p) ** (self.power + 1)

    def _curvatures(self) -> list[tuple[Callable[[Floats], Floats], Floats]]:
        p, pairs = self.x[: self.cells], zip(self.restrictions, self.rows, strict=True)
        curvatures = (each.curvature(p, self.multipliers[rows]) for each, rows in pairs)
        return [curvature for curvature in curvatures if curvature is not None]

    def _hessian(
        self, gradient: Floats, bend: Floats
    ) -> tuple[Floats, Callable[[Floats], Floats] | None]:
        """Positive weights near the Hessian of the Lagrangian, and the product with the rest."""
        cells, p, curvatures = self.cells, self.x[: self.cells], self._curvatures()
        # On the plain scale, the gradient in the weight keeps a falling unknown above zero.
        own = bend + np.where(self.logged, gradient, np.maximum(gradient, 0))
        diagonal = own.copy()
        for _, entries in curvatures:
            diagonal[:cells] += entries * p * p
        damping = np.maximum(self.barrier * self.barred - np.abs(diagonal), 0)
        damping[:cells] += self.damping * p
        weights = np.abs(diagonal) + damping
        if self.linear:
            return weights, None
        weights = np.maximum(weights, np.where(self.logged, np.maximum(bend, self.x), bend) / 2)
        rest = own + damping - weights

        def excess(step: Floats) -> Floats:
            product = rest * step
            for times, _ in curvatures:
                product[:cells] += p * times(p * step[:cells])
            return product

        return weights, excess

    def _search(
        self, projection: Projection, step: Floats, change: Floats, gradient: Floats
    ) -> tuple[float, float]:
        """Halve the step until the new Lagrangian, plus the distance from feasibility, falls."""
        multipliers = self.multipliers + change
        closing = self.jacobian @ step
        aim = self.violation + closing
        distance = projection.distance(closing)
        slope = float(gradient @ step + change @ closing)
        penalty = max(1.0, 4 * slope / distance) if distance > 0 else 1.0
        rounding = 1e-14 * (1 + np.abs(multipliers) @ np.sqrt(self.variances))
        logged = step[self.logged]
        felt = logged[self.x[self.logged] * np.exp(np.maximum(logged, 0)) > self.barrier]
        stride = min(1.0, _LONGEST_LOG_STEP / np.abs(felt).max(initial=1.0))
        if self.careful:
            stride = min(stride, _CAREFUL_FALL / max(-step[~self.logged].min(initial=0), 1e-9))
        for _ in range(_HALVINGS):
            plain = np.log1p(np.maximum(stride * step, _LEAST_SHRINKAGE - 1))
            growth = np.where(self.logged, stride * step, plain)
            x = self.x * np.exp(growth)
            violation = self._violation(x)
            rise = self._objective_rise(growth) + multipliers @ (violation - self.violation)
            if np.isfinite(rise) and x.min() > _UNDERFLOW / 1e10:
                rise += penalty / 2 * (projection.distance(violation - aim) - distance)
                if rise <= 1e-4 * stride * min(slope - penalty * distance, 0) + rounding:
                    self.x, self.violation = x, violation
                    return stride, abs(slope) + distance
            stride /= 2
        return 0.0, abs(slope) + distance

    def _objective_rise(self, growth: Floats) -> float:
        p, power, cells = self.x[: self.cells], self.power, growth[: self.cells]
        fall = cells if power == 0 else -np.expm1(-power * cells) / power
        gained = p * np.expm1(cells)
        rise = (gained.sum() - self._pull(p) @ fall) / (power + 1) + self.price @ gained
        return float(rise - self.barrier * (growth @ self.barred))

    def _values(self, p: Floats) -> Floats:
        return np.concatenate([restriction.values(p) for restriction in self.restrictions])

    def _violation(self, x: Floats) -> Floats:
        violation = self._values(x[: self.cells])
        violation[self.slack_rows] -= x[self.cells :]
        return violation
