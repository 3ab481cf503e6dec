"""The search for the best optimum of a log-multiplicative model."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, islice, pairwise
from typing import TypeVar

import numpy as np

from multiway.arrays import Floats
from multiway.errors import ConvergenceError
from multiway.solvers.association.low_rank import Scores
from multiway.solvers.association.polynomial import Descent, Polynomial, Product
from multiway.solvers.margins import ratio
from multiway.solvers.parallel import in_threads

_LINEAR_STEPS = 8
_SCREENING_STEPS = 40
_REFIT_STEPS = 50
_FINAL_STEPS = 3_000
_FINALISTS = 5
_SAME = 1e-4

# Multiplications worth spending on further starts: when all starts so far agree, and when not.
_SPARE_WORK = 2.5e7
_SEARCH_WORK = 4e9
_MOST_STARTS = 300
_WORTH_THREADS = 5e6
_BATCH = 12  # starts screened side by side, on any number of cores

Item = TypeVar("Item")


def best_optimum(model: Polynomial, counts: Floats, linear_start: Floats) -> Descent:
    """Descend from a fixed sequence of starts and keep the best end.

    The positive counts should not be far below 1. `linear_start` fits the linear part alone.
    The more optima the starts disagree on, the more are tried; with zeros there can be dozens.
    """
    starts = Starts(model, counts, linear_start)
    affordable = int(_SEARCH_WORK / (model.step_cost * _SCREENING_STEPS))
    least = int(np.clip(_SPARE_WORK / (model.step_cost * 10), *_agreeing_starts(counts)))
    ends: list[Descent] = []
    sequence, wanted = starts.sequence(ends), least
    while len(ends) < wanted:
        batch = list(islice(sequence, min(wanted - len(ends), _BATCH) if ends else 2))
        ends += _screened(model, counts, batch)
        if (optima := len(_distinct(ends))) > 1:
            wanted = max(least, int(np.clip(affordable, 12, min(_MOST_STARTS, 30 * optima))))
    return _finish(model, counts, ends)


def _screened(model: Polynomial, counts: Floats, starts: list[Floats]) -> list[Descent]:
    screen = partial(model.descend, counts, max_steps=_SCREENING_STEPS, rough=True)
    return _mapped(screen, starts, model.step_cost * _SCREENING_STEPS)


def _mapped(work: Callable[[Item], Descent], items: list[Item], cost: float) -> list[Descent]:
    return in_threads(work, items) if cost > _WORTH_THREADS else list(map(work, items))


def _agreeing_starts(counts: Floats) -> tuple[int, int]:
    """The fewest and the most starts to try while all agree. Empty cells hide narrow optima."""
    empty = 1 - np.count_nonzero(counts) / len(counts)
    return 3 + round(40 * empty), 60 if empty else 12


def nearby_optimum(
    model: Polynomial, counts: Floats, linear_start: Floats, known: Floats
) -> Descent:
    """A short search for counts that resemble those fitted by `linear_start` and by `known`."""
    size = len(linear_start)
    # Scores that are all zero stay so, and these steps fit the linear part alone.
    bare = np.append(linear_start, np.zeros(model.size - size))
    bare[0] += np.log(counts.sum() / np.exp(model.logs(bare)).sum())
    starts = Starts(
        model, counts, model.descend(counts, bare, _LINEAR_STEPS, rough=True).point[:size]
    )
    ends = _screened(model, counts, [known, *starts.spectral()])
    return _finite(model.descend(counts, min(ends, key=_deviance).point, _REFIT_STEPS, rough=False))


def _finish(model: Polynomial, counts: Floats, ends: list[Descent]) -> Descent:
    """Follow further the best of the descents that were cut short, dropping the laggards."""
    field = _distinct(ends)
    steps = np.clip(_SEARCH_WORK / model.step_cost, _FINAL_STEPS / 10, _FINAL_STEPS)
    for share, kept in ((0.03, 6 * _FINALISTS), (0.2, _FINALISTS), (1, 2)):
        length = int(share * steps)
        follow = partial(_followed, model, counts, length)
        field = sorted(_mapped(follow, field[:kept], length * model.step_cost), key=_deviance)
    return _finite(field[0])


def _finite(best: Descent) -> Descent:
    if not np.isfinite(best.deviance):
        raise ConvergenceError("the log-multiplicative fit overflowed from every start")
    return best


def _followed(model: Polynomial, counts: Floats, steps: int, end: Descent) -> Descent:
    return end if end.at_rest else model.descend(counts, end.point, steps, rough=False)


def _deviance(end: Descent) -> float:
    return end.deviance


def _distinct(ends: list[Descent]) -> list[Descent]:
    """One end for each deviance, best first."""
    ends = sorted(ends, key=_deviance)
    return ends[:1] + [end for last, end in pairwise(ends) if end.deviance > last.deviance + _SAME]


class Starts:
    """Starting points, from what the linear part leaves unexplained and from scattered scores."""

    def __init__(self, model: Polynomial, counts: Floats, linear_start: Floats) -> None:
        self._model, self._linear = model, linear_start
        expected = np.exp(model.offset + model.linear @ linear_start)
        excess = np.log((counts + 0.5) / (expected + 0.5))
        self._leftovers = [_Leftover(product, excess, expected) for product in model.products]

    def spectral(self) -> Iterator[Floats]:
        """The leading singular vectors, and then those with the last swapped for the next."""
        for skip in (0, 1):
            yield self._point([leftover.spectral(skip) for leftover in self._leftovers])

    def sequence(self, ends: list[Descent]) -> Iterator[Floats]:
        """Starts without end. Some redraw one part of the best of `ends` so far."""
        yield from self.spectral()
        # A constant stream: the starts are the same in every run.
        rng = np.random.default_rng(0)
        for turn in count():
            spread = (0.5, 1.0, 2.0)[turn % 3]
            point = self._point([leftover.scattered(rng, spread) for leftover in self._leftovers])
            if turn % 2 and len(self._leftovers) > 1:
                block = self._model.blocks[turn // 2 % len(self._leftovers)]
                point, redrawn = min(ends, key=_deviance).point.copy(), point
                point[block] = redrawn[block]
            yield point

    def _point(self, scores: list[Scores]) -> Floats:
        packed = map(Product.pack, self._model.products, scores)
        return np.concatenate([self._linear, *packed])


class _Leftover:
    """Log ratios of observed to expected counts, by the rows, columns and layers of a product."""

    def __init__(self, product: Product, excess: Floats, expected: Floats) -> None:
        self._product = product
        weights = product.totals(expected * product.values**2)
        self._logs = ratio(product.totals(expected * product.values * excess), weights)
        self._size = 1 / (np.abs(product.values).max(initial=0) or 1)
        weights /= weights.sum() or 1
        self._roots = [np.sqrt(weights.sum(axis))[:, None] for axis in ((1, 2), (0, 2))]
        if product.equal:
            self._roots = [np.hypot(*self._roots) / np.sqrt(2)] * 2
        self._weighted = self._logs.transpose(2, 0, 1) * self._roots[0] * self._roots[1].T
        pooled = np.tensordot(weights.sum((0, 1)), self._weighted, 1)
        if product.equal:
            values, vectors = np.linalg.eigh(pooled + pooled.T)
            self._vectors = [vectors[:, np.argsort(-np.abs(values))]] * 2
        else:
            left, _, right = np.linalg.svd(pooled, full_matrices=False)
            self._vectors = [left, right.T]

    def spectral(self, skip: int) -> Scores:
        chosen = np.arange(self._product.dimensions)
        chosen[-1] += skip
        left, right = (vectors.take(chosen, axis=1, mode="wrap") for vectors in self._vectors)
        strengths = ((self._weighted @ right) * left).sum(axis=1)
        rows, columns = map(ratio, (left, right), self._roots)
        # A rare level can get a wild score, which would take many steps to come back.
        largest = np.abs(rows).max(0) * np.abs(columns).max(0) * np.abs(strengths).max(0)
        strengths *= np.minimum(1, ratio(2 * np.abs(self._logs).max(), largest))
        return Scores(rows, columns, np.where(np.abs(strengths) > 1e-6, strengths, 1e-6))

    def scattered(self, rng: np.random.Generator, spread: float) -> Scores:
        dimensions = self._product.dimensions
        rows, columns, strengths = (rng.normal(size=(n, dimensions)) for n in self._product.shape)
        strengths = np.sign(strengths) * self._size * spread / (2 * dimensions)
        return Scores(rows - rows.mean(axis=0), columns - columns.mean(axis=0), strengths)
