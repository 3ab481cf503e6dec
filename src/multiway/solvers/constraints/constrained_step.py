"""One Newton step of the constrained solver, without a cells-by-cells matrix.

The step of Aitchison and Silvey needs only a diagonal weight and one matrix of constraints by
constraints. It converges slowly where the constraints curve, so here it preconditions conjugate
gradients on the exact Hessian.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np
from scipy.linalg import lapack

from multiway.arrays import Floats
from multiway.solvers.cholesky import Cholesky
from multiway.solvers.constraints.halved import Halved
from multiway.solvers.constraints.restrictions import Matrix, dense
from multiway.solvers.designs.design import Span

_MOST_CONJUGATE_STEPS = 40
_CACHED = 2**15  # numbers in a block that stays in the cache


class Projection:
    """Minimises ½ d'Pd + b'd + ½ (c + Jd)' S⁻¹ (c + Jd), for diagonal weights P and softness S.

    The softness lets constraints be redundant. With a `span`, the leading unknowns are its cells,
    and their step stays within it. If `precise`, nearly singular constraints keep twice the digits.
    """

    def __init__(
        self,
        jacobian: Matrix,
        weights: Floats,
        softness: Floats,
        span: Span | None,
        *,
        precise: bool,
    ) -> None:
        self.jacobian, self.weights, self.softness = jacobian, weights, softness
        self._span = span
        self._solve: Callable[[Floats], Floats]
        self._cells = 0 if span is None else int(span.cells.sum())
        roots = 1 / np.sqrt(weights[self._cells :])
        rest = jacobian if span is None else jacobian[:, self._cells :]
        if precise:
            stacked = np.vstack([(dense(rest) * roots).T, np.diag(np.sqrt(softness))])
            upper = np.linalg.qr(stacked, mode="r")
            self._solve = lambda right: lapack.dpotrs(upper, right)[0]
            return
        gram = rest.gram(1 / weights) if isinstance(rest, Halved) else _gram(rest, roots)
        if span is not None:
            self._information = span.information(self._on_all_cells(weights))
            scores = np.transpose([span.design.collect(self._on_all_cells(r)) for r in jacobian])
            gram += scores.T @ self._information.solve(scores)
        gram.flat[:: len(gram) + 1] += softness
        self._solve = Cholesky(gram, tolerance=1e-15).solve

    def solve(self, gradient: Floats, violation: Floats | float) -> tuple[Floats, Floats]:
        """The step d, and the change S⁻¹(c + Jd) in the multipliers."""
        change = self._solve(violation - self.jacobian @ self._unweighted(gradient))
        return -self._unweighted(gradient + change @ self.jacobian), change

    def distance(self, violation: Floats) -> float:
        """The squared length of the shortest step that would remove a violation."""
        return float(violation @ self._solve(violation))

    def length(self, step: Floats, change: Floats) -> float:
        """The squared length of a step, the give in the constraints included."""
        return float(step @ (self.weights * step) + change @ (self.softness * change))

    def _unweighted(self, gradient: Floats) -> Floats:
        step = gradient / self.weights
        if self._span is not None:
            design = self._span.design
            parameters = self._information.solve(design.collect(self._on_all_cells(gradient)))
            step[: self._cells] = design.apply(parameters)[self._span.cells]
        return step

    def _on_all_cells(self, values: Floats) -> Floats:
        assert self._span is not None
        whole = np.zeros(len(self._span.cells))
        whole[self._span.cells] = values[: self._cells]
        return whole


def _gram(rows: Floats, roots: Floats) -> Floats:
    """The products of the rows, with each column times its root."""
    width = max(_CACHED // len(rows), 4 * len(rows))
    cuts = (slice(first, first + width) for first in range(0, len(roots) or 1, width))
    blocks = (rows[:, cut] * roots[cut] for cut in cuts)
    return reduce(np.add, (block @ block.T for block in blocks))


def newton_step(
    projection: Projection,
    gradient: Floats,
    violation: Floats,
    excess: Callable[[Floats], Floats] | None,
    flat: float,
) -> tuple[Floats, Floats]:
    """The step and the change in the multipliers, where the Hessian is the weights plus `excess`.

    Conjugate gradients stop early far from the solution, and where the curvature is no more than
    `flat` times that of the weights.
    """
    if excess is None:
        return projection.solve(gradient, violation)
    step, change = projection.solve(np.zeros(len(gradient)), violation)
    residual = gradient + excess(step)
    descent, pull = projection.solve(residual, 0.0)
    direction, drift = descent, pull
    size = projection.length(descent, pull)
    enough = size * min(1e-2, max(np.sqrt(size), 1e-6))
    for turn in range(_MOST_CONJUGATE_STEPS):
        if size <= enough:
            break
        extra = excess(direction)
        plain = projection.length(direction, drift)
        curvature = plain + direction @ extra
        if curvature <= flat * plain:
            return (step + descent if turn == 0 else step), change + pull
        stride = size / curvature
        step, change = step + stride * direction, change + stride * drift
        moved = projection.weights * direction + drift @ projection.jacobian + extra
        residual = residual + stride * moved
        descent, pull = projection.solve(residual, 0.0)
        previous, size = size, projection.length(descent, pull)
        direction, drift = descent + size / previous * direction, pull + size / previous * drift
    return step, change + pull
