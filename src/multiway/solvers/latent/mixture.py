"""Maximum likelihood for a mixture of independent categorical items, by EM from many starts.

A point is an array with a column per class. Its first rows are the chances of each level of each
item. The others are one row per covariate column z, whose entries φ give a group the prior ∝ Π φ^z.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from multiway.arrays import Floats, Integers, Shape
from multiway.errors import ConvergenceError
from multiway.solvers.latent.mixture_steps import FLOOR, Problem, climb
from multiway.solvers.parallel import in_threads

_SAME_OPTIMUM = 0.01  # log-likelihoods this close count as one optimum
_PATTERNS_PER_LOOKUP = 32
_LARGEST_LOOKUP = 1024
_THREADED_WORK = 500

# Each stage: how far behind the best a start may be, the gain of an EM step at which it stops,
# and its allowance of steps.
_STAGES = ((np.inf, 1e-4, 600), (1.0, 1e-7, 5_000))
_LAST_STAGE = (1e-12, 100_000)

# The same for a search of fixed effort: how many of the best starts go on, and their steps.
_QUICK_STAGES = ((6, 24), (1, 450))
_QUICK_GAIN = 1e-3


@dataclass(frozen=True, eq=False)
class Responses:
    """Distinct patterns of answers.

    Attributes:
        codes: items by patterns; negative where there is no answer.
        counts: the records with each pattern.
        sizes: the number of levels of each item.
        groups: each pattern's row of `covariates`.
        covariates: groups by columns, within [0, 1]; the constant must lie in their span.
    """

    codes: Integers
    counts: Floats
    sizes: Shape
    groups: Integers
    covariates: Floats

    @cached_property
    def offsets(self) -> Integers:
        """The first row of each item in a point, then the first row of the covariates."""
        return np.cumsum([0, *self.sizes])

    @cached_property
    def group_counts(self) -> Floats:
        """The records in each group."""
        return np.bincount(self.groups, self.counts, len(self.covariates)).astype(float)

    @cached_property
    def level_counts(self) -> Floats:
        """The records that gave each answer."""
        pairs = zip(self.codes, self.sizes, strict=True)
        return np.concatenate([np.bincount(c + 1, self.counts, s + 1)[1:] for c, s in pairs])

    @cached_property
    def lookups(self) -> tuple[Integers, Integers]:
        """Items joined in blocks, so that a pattern costs a product per block and not per item.

        Gives each pattern's joint answer in each block, and each joint answer's rows in a point.
        """
        largest = min(len(self.counts) // _PATTERNS_PER_LOOKUP, _LARGEST_LOOKUP)
        gaps = self.codes.min(axis=1) < 0
        blocks: list[list[int]] = []
        size = largest + 1
        for item, options in enumerate(self.sizes + gaps):
            if size * options > largest or options == 1:
                blocks.append([])
                size = 1
            blocks[-1].append(item)
            size *= options
        answers = np.zeros((len(blocks), len(self.counts)), dtype=np.int32)
        rows: list[tuple[int, ...]] = []
        width = max(map(len, blocks))
        for joint, block in zip(answers, blocks, strict=True):
            choices = [[-1] * int(gaps[j]) + [*range(*self.offsets[j : j + 2])] for j in block]
            for item, choice in zip(block, choices, strict=True):
                joint *= len(choice)
                joint += self.codes[item]
                joint += gaps[item]
            joint += len(rows)
            rows += product(*choices, *[[-1]] * (width - len(block)))
        return np.ascontiguousarray(answers.T), np.array(rows, dtype=np.int32)

    @cached_property
    def problem(self) -> Problem:
        """The arrays that the compiled loops take."""
        shares, covariates = self.counts / self.counts.sum(), np.ascontiguousarray(self.covariates)
        return *self.lookups, shares, self.groups.astype(np.int32), covariates, self.offsets

    def priors(self, point: Floats) -> Floats:
        """The chance of each class in each group."""
        logs = self.covariates @ np.log(point[self.offsets[-1] :])
        chances = np.exp(logs - logs.max(axis=1, keepdims=True))
        return chances / chances.sum(axis=1, keepdims=True)

    def posteriors(self, point: Floats) -> tuple[Floats, Floats]:
        """Each pattern's log chance, and the chance of each class given the pattern."""
        answers, rows = self.lookups
        padded = np.vstack([np.log(point), np.zeros(point.shape[1])])
        lookup = padded[rows].sum(axis=1)
        logs = np.log(np.maximum(self.priors(point), 1e-300))[self.groups]
        for joint in answers.T:
            logs += lookup.take(joint, axis=0)
        largest = logs.max(axis=1)
        chances = np.exp(logs - largest[:, None])
        totals = chances.sum(axis=1)
        return largest + np.log(totals), chances / totals[:, None]


@dataclass(frozen=True, eq=False)
class Mixture:
    """The best point found, with classes from largest to smallest, and where each start ended."""

    point: Floats
    loglik: float
    optima: Floats
    reached: int


def fit_mixture(
    data: Responses,
    classes: int,
    starts: int,
    seed: int,
    *,
    guess: Floats | None = None,
    polish: bool = True,
) -> Mixture:
    """Climb from random starts and from `guess`; only those near the lead go on to the end."""
    rng = np.random.default_rng(seed)
    points = [_random_point(data, classes, rng) for _ in range(starts if classes > 1 else 1)]
    points += [] if guess is None else [guess.copy()]
    values = np.zeros(len(points))
    for lag, gain, steps in _STAGES:
        leading = np.flatnonzero(values >= values.max() - lag)
        values[leading] = _advance(data, [points[start] for start in leading], gain, steps)[0]
    best = int(values.argmax())
    if polish:
        (values[best],), (left,) = _advance(data, [points[best]], *_LAST_STAGE)
        if left > _STAGES[-1][1]:
            steps = _LAST_STAGE[1]
            raise ConvergenceError(f"EM did not converge in {steps:,} steps; try fewer classes")
    point = points[best]
    total = data.counts.sum()
    shares = data.group_counts @ data.priors(point) / total
    order = np.lexsort((*point[::-1].round(6), -shares.round(6)))
    reached = int((values >= values[best] - _SAME_OPTIMUM).sum())
    values *= total / _size(data)
    ordered = np.ascontiguousarray(point[:, order])
    return Mixture(ordered, float(values[best]), np.sort(values)[::-1], reached)


def gain_from_more_classes(
    data: Responses, point: Floats, classes: int, seed: int, target: float | None = None
) -> float:
    """Twice the log-likelihood that a search of fixed effort gains on the optimum near `point`.

    The search ends early once the gain reaches `target`, or is plainly going to stay below it.
    """
    rng, point = np.random.default_rng(seed), point.copy()
    (base,), _ = _advance(data, [point], _QUICK_GAIN, _QUICK_STAGES[-1][1])
    points = [_grown(data, point, classes, rng) for _ in range(_QUICK_STAGES[0][0])]
    for kept, steps in _QUICK_STAGES:
        values = _advance(data, points[:kept], _QUICK_GAIN, steps)[0]
        points = [points[start] for start in np.argsort(-values)]
        gain = 2 * float(values.max() - base) * data.counts.sum() / _size(data)
        if target is not None and not gain < target <= 3 * gain + 30:
            break
    return gain


def _size(data: Responses) -> float:
    """Tolerances are set for counts of ordinary size, so log-likelihoods are scaled to one."""
    return float(np.clip(data.counts.sum(), 100, 1e8))


def _advance(data: Responses, points: list[Floats], gain: float, steps: int) -> Floats:
    """Climb in place. Two rows: each point's log-likelihood, and the gain of one more step."""
    problem, size = data.problem, _size(data)

    def advance(point: Floats) -> tuple[float, float]:
        return climb(point, problem, gain / size, steps)

    threaded = len(data.counts) * points[0].shape[1] > _THREADED_WORK
    return size * np.transpose(in_threads(advance, points) if threaded else [*map(advance, points)])


def _grown(data: Responses, point: Floats, classes: int, rng: np.random.Generator) -> Floats:
    """More classes, each taking half of another and moved half way to a random one."""
    items, columns = data.offsets[-1], data.covariates[0].sum()
    point = point.copy()
    while point.shape[1] < classes:
        parent = rng.integers(point.shape[1])
        child = (point[:, [parent]] + _random_point(data, 1, rng)) / 2
        point[items:, parent] *= 0.5 ** (1 / columns)
        child[items:, 0] = point[items:, parent]
        point = np.hstack([point, child])
    return point


def _random_point(data: Responses, classes: int, rng: np.random.Generator) -> Floats:
    chances = np.sqrt(data.level_counts)[:, None] * rng.gamma(2.0, size=(data.offsets[-1], classes))
    totals = np.add.reduceat(chances + FLOOR, data.offsets[:-1])
    chances = (chances + FLOOR) / np.repeat(totals, data.sizes, axis=0)
    return np.vstack([chances, np.full((data.covariates.shape[1], classes), 1 / classes)])
