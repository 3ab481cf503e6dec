"""Loglinear models with cells that cannot be observed: their estimates and profile likelihood."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import gammaln, xlogy

from multiway.arrays import Floats, Integers, Mask
from multiway.solvers.cholesky import Cholesky
from multiway.solvers.designs.design import Design
from multiway.solvers.divergence import divergence
from multiway.solvers.loglinear.facial import facial_set
from multiway.solvers.newton import maximise
from multiway.solvers.roots import first_root

FEWEST = 1e-9
"""As a share of the records seen, a number of unseen ones that stands for none."""

MOST = 1e9
"""As a multiple of the records seen, a number of unseen ones that stands for infinity."""

Deviance = Callable[[float], float]


def limit_of_unseen(
    face_of: Callable[[Mask, Mask], Mask], face: Mask, occupied: Mask, allowed: Mask, cell: int
) -> Floats:
    """For a cell that `face` leaves open: 0 or infinity if the fit forces that, and else NaN.

    `face_of(occupied, allowed)` gives the facial set. It and `face` may have a row per model.
    """
    extra = np.arange(len(occupied)) == cell
    fills_freely = (face_of(occupied | extra, allowed | extra) == face | extra).all(axis=-1)
    stays_empty = (face_of(occupied, allowed | extra) == face).all(axis=-1)
    return np.select([fills_freely, stays_empty], [np.nan, 0.0], np.inf)


class Completion:
    """Fits of a table whose unobservable cells hold a given total between them.

    Args:
        cells: the unobservable cells.
        shares: a first guess at how they divide the total.
        bounded: the parameters that may not be negative.
    """

    def __init__(
        self,
        design: Design,
        counts: Floats,
        allowed: Mask,
        cells: Integers,
        shares: Floats,
        bounded: Mask | None = None,
    ) -> None:
        self.design, self.cells, self.bounded = design, cells, bounded
        self.shares = np.zeros(len(counts))
        self.shares[cells] = shares / shares.sum()
        self._size = float(counts.sum()) or 1.0
        # A constraint can hold up a cell that the facial set drops, so raise empty cells instead.
        self.counts = counts if bounded is None else counts + allowed * self._size * FEWEST / 100
        self.span = facial_set(design, self.counts + self.shares, allowed | (self.shares > 0))
        self.seen = self.span.cells & allowed
        self._last: tuple[float, Floats] | None = None

    def deviance(self, unseen: float) -> float:
        """G² of the best fit, with the unobservable cells pooled."""
        return self.fit(unseen)[0]

    def fit(self, unseen: float) -> tuple[float, Floats]:
        """That G², and the parameters."""
        design, cells, face = self.design, self.cells, self.span.cells
        observed = np.append(self.counts[self.seen], unseen)
        basis = np.ix_(self.span.columns, self.span.columns)

        def evaluate(parameters: Floats) -> tuple[float, Floats]:
            logs = np.maximum(design.apply(parameters), -600)
            expected = np.exp(logs, np.zeros(len(face)), where=face)
            pooled = np.append(expected[self.seen], expected[cells].sum())
            return -divergence(observed, pooled) / 2, expected

        def direction(parameters: Floats, expected: Floats) -> tuple[Floats, float]:
            shares, total = np.zeros(len(face)), expected[cells].sum()
            shares[cells] = expected[cells] / total
            score = design.collect(self.counts + unseen * shares - expected)
            mean = design.collect(shares)
            # Pooling can make the likelihood non-concave; then only its concave part is used.
            safe = min(unseen, total)
            for pooled in [unseen, safe] if len(cells) > 1 else [safe]:
                information = design.gram(expected - pooled * shares)
                information += pooled * np.outer(mean, mean)
                if pooled == safe or Cholesky(information[basis], 1e-13).rank == self.span.rank:
                    break
            step = self._step(information, score, parameters)
            return step, float(score @ step)

        warm = self._last is not None and len(cells) == 1 and 0.5 < unseen / self._last[0] < 2
        start = self._last[1] if self._last and warm else self._first_guess(unseen)
        tolerance = 1e-10 * min(self._size, 1.0) + 1e-14 * self._size
        parameters, _ = maximise(evaluate, direction, start, tolerance=tolerance, max_steps=5_000)
        self._last = unseen, parameters
        return -2 * evaluate(parameters)[0], parameters

    def _first_guess(self, unseen: float) -> Floats:
        least = min(self._size, 1.0) / 2
        raised = self.counts + unseen * self.shares + least
        weights = raised * self.span.cells
        right = self.design.collect(weights * np.log(raised))
        return self._step(self.design.gram(weights), right, np.zeros(len(right)))

    def _step(self, information: Floats, score: Floats, parameters: Floats) -> Floats:
        """The maximum of the quadratic approximation, within the bounds."""
        step, columns = np.zeros(len(score)), self.span.columns
        information, score = information[np.ix_(columns, columns)], score[columns]
        if self.bounded is None:
            step[columns] = Cholesky(information, tolerance=1e-15).solve(score)
            return step
        from scipy.optimize import lsq_linear

        scale = information.diagonal() ** -0.5
        root = np.linalg.cholesky(information * np.outer(scale, scale) + 1e-13 * np.eye(len(scale)))
        lowest = np.where(self.bounded, -parameters, -np.inf)[columns] / scale
        target = np.linalg.solve(root, score * scale)
        step[columns] = scale * lsq_linear(root.T, target, (lowest, np.inf), "bvls", 1e-14).x
        return step


def multinomial_deviance(deviance: Deviance, seen: float) -> Deviance:
    """Up to a constant, −2 log of the full likelihood, with its factor N! / (N − n)!."""

    def stirling_rest(count: float) -> float:
        if count > 1e5:
            return math.log(2 * math.pi * count) / 2 + 1 / (12 * count)
        return float(gammaln(count + 1) - xlogy(count, count) + count)

    return lambda unseen: (
        deviance(unseen) + 2 * (stirling_rest(unseen) - stirling_rest(seen + unseen))
    )


def crossing(deviance: Deviance, cut: float, inside: float, stride: float, seen: float) -> float:
    """Where the deviance first passes `cut`, going from `inside` in logarithmic strides."""
    ends = math.log(FEWEST * min(seen, 1e3)), math.log(MOST * seen)
    places = [float(np.clip(math.log(max(inside, 1e-300)), *ends))]
    while (far := min(max(places[-1] + stride, ends[0]), ends[1])) != places[-1]:
        places.append(far)
        stride = math.copysign(min(2 * abs(stride), 4.0), stride)

    def excess(place: float) -> float:
        over = deviance(math.exp(place)) - cut
        return min(over, 0) if place == places[0] else over  # the start may be past the cut

    root = first_root(excess, places, 1e-9)
    if root is None:
        return math.inf if stride > 0 else 0.0
    return math.exp(root)


def least_deviance(deviance: Deviance, unseen: float, seen: float) -> tuple[float, float]:
    """The number unseen, up to one more than `unseen`, with the least deviance; and that value."""
    from scipy.optimize import minimize_scalar

    top = unseen + 1 if math.isfinite(unseen) else MOST * seen
    ends = math.log1p(FEWEST), math.log1p(top)
    best = minimize_scalar(
        lambda place: deviance(math.expm1(place)), bounds=ends, options={"xatol": 1e-8}
    )
    endless = not math.isfinite(unseen) and best.x > ends[1] - 5
    return math.inf if endless else math.expm1(best.x), best.fun
