"""Loglinear models with cells that cannot be observed: their estimates and profile likelihood."""

import math
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from scipy.special import gammaln, xlogy

from multiway.arrays import Floats, Integers, Mask
from multiway.solvers.cholesky import Cholesky
from multiway.solvers.designs.design import Design
from multiway.solvers.divergence import divergence
from multiway.solvers.loglinear.facial import facial_set
from multiway.solvers.newton import maximise
from multiway.solvers.roots import first_root
from multiway.solvers.uphill import uphill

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
        guess: roughly what each of them holds at the best fit.
        bounded: the parameters that may not be negative.
    """

    def __init__(
        self,
        design: Design,
        counts: Floats,
        allowed: Mask,
        cells: Integers,
        guess: Floats,
        bounded: Mask | None = None,
    ) -> None:
        self.design, self.cells, self.bounded, self._guess = design, cells, bounded, guess
        self._size = float(counts.sum()) or 1.0
        # A constraint can hold up a cell that the facial set drops, so raise empty cells instead.
        self.counts = counts if bounded is None else counts + allowed * self._size * FEWEST / 100
        hidden = self._spread(np.ones(len(cells)))
        span = facial_set(design, self.counts + hidden, allowed | (hidden > 0))
        self._face, self._seen = span.cells, span.cells & allowed
        # A basis will not do with bounds: it may keep a bounded column in place of a free one.
        used = design.gram(self._face.astype(float)).diagonal() > 0
        self._columns = span.columns if bounded is None else np.flatnonzero(used)
        self._last: tuple[float, Floats] | None = None

    def fit(self, unseen: float, heaps: Iterable[int] = ()) -> tuple[float, Floats]:
        """G² of the best fit, with the unobservable cells pooled, and its parameters.

        A total above the estimate may cost least if one cell takes the surplus, which is another
        local maximum. `heaps` are the places in `cells` to try for that.
        """
        if len(self.cells) == 1 and self._last and 0.5 < unseen / self._last[0] < 2:
            starts = [self._last[1]]
        else:
            splits = [self._heaped(unseen, place) for place in heaps]
            splits.append(self._guess * (unseen / self._guess.sum()))
            starts = [self._first_guess(split) for split in splits]
        evaluate, direction = partial(self._evaluate, unseen), partial(self._direction, unseen)
        tolerance = 1e-10 * min(self._size, 1.0) + 1e-14 * self._size
        ends = [
            maximise(evaluate, direction, start, tolerance=tolerance, max_steps=5_000)[0]
            for start in starts
        ]
        best = max(ends, key=lambda parameters: evaluate(parameters)[0])
        self._last = unseen, best
        return -2 * evaluate(best)[0], best

    def _heaped(self, unseen: float, place: int) -> Floats:
        split = self._guess * min(unseen / self._guess.sum() / 2, 1)
        split[place] += unseen - split.sum()
        return split

    def _spread(self, values: Floats) -> Floats:
        return np.bincount(self.cells, values, self.design.n_cells).astype(float)

    def _evaluate(self, unseen: float, parameters: Floats) -> tuple[float, Floats]:
        logs = np.maximum(self.design.apply(parameters), -600)
        expected = np.exp(logs, np.zeros(len(logs)), where=self._face)
        pooled = np.append(expected[self._seen], expected[self.cells].sum())
        return -divergence(np.append(self.counts[self._seen], unseen), pooled) / 2, expected

    def _direction(self, unseen: float, point: Floats, expected: Floats) -> tuple[Floats, float]:
        design, hidden = self.design, expected[self.cells]
        shares = self._spread(hidden / hidden.sum())
        score = design.collect(self.counts + unseen * shares - expected)
        pooled = unseen if len(hidden) > 1 else 0.0  # with one cell the two terms cancel
        mean = design.collect(shares)
        information = design.gram(expected - pooled * shares) + pooled * np.outer(mean, mean)
        step = self._step(information, score, point)
        return step, float(score @ step)

    def _first_guess(self, split: Floats) -> Floats:
        raised = self.counts + self._spread(split) + min(self._size, 1.0) / 2
        weights = raised * self._face
        right = self.design.collect(weights * np.log(raised))
        return self._step(self.design.gram(weights), right, np.zeros(len(right)))

    def _step(self, information: Floats, score: Floats, parameters: Floats) -> Floats:
        """The maximum of the quadratic approximation, within the bounds."""
        step, columns = np.zeros(len(score)), self._columns
        information, score = information[np.ix_(columns, columns)], score[columns]
        if self.bounded is None:
            factor = Cholesky(information, tolerance=1e-15)
            concave = factor.rank == len(columns) or len(self.cells) == 1
            step[columns] = factor.solve(score) if concave else uphill(score, information)[0]
        else:
            lowest = np.where(self.bounded, -parameters, -np.inf)[columns]
            step[columns] = uphill(score, information, lowest)[0]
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
