"""EM for a mixture of independent categorical items, accelerated by squared extrapolation.

A point is an array with a column per class. Its first rows are the chances of each level of each
item. The others are one row per covariate column z, whose entries φ give a group the prior ∝ Π φ^z.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from multiway.arrays import Floats, Integers, Shape
from multiway.errors import ConvergenceError
from multiway.solvers.jit import compiled
from multiway.solvers.parallel import in_threads

_FLOOR = 1e-20  # no chance reaches zero, from where EM could not return
_SAME_OPTIMUM = 0.01  # log-likelihoods this close count as one optimum
_PATTERNS_PER_LOOKUP = 64
_LARGEST_LOOKUP = 1024
_THREADED_WORK = 500

# Each stage: how far behind the best a start may be, the gain of an EM step at which it stops,
# and its allowance of steps.
_STAGES = ((np.inf, 1e-4, 600), (1.0, 1e-7, 5_000))
_LAST_STAGE = (1e-12, 100_000)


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
    total = data.counts.sum()
    scale = float(np.clip(total, 100, 1e8))  # tolerances are set for counts of ordinary size
    problem = (
        *data.lookups,
        data.counts / total,
        data.groups.astype(np.int32),
        np.ascontiguousarray(data.covariates),
        data.offsets,
    )
    threaded = len(data.counts) * classes > _THREADED_WORK
    for lag, gain, steps in _STAGES:
        leading = np.flatnonzero(values >= values.max() - lag / scale).tolist()

        def advance(start: int, gain: float = gain, steps: int = steps) -> float:
            return _climb(points[start], problem, gain / scale, steps)[0]

        values[leading] = in_threads(advance, leading) if threaded else [*map(advance, leading)]
    best = int(values.argmax())
    if polish:
        gain, steps = _LAST_STAGE
        values[best], left = _climb(points[best], problem, gain / scale, steps)
        if left * scale > _STAGES[-1][1]:
            raise ConvergenceError(f"EM did not converge in {steps:,} steps; try fewer classes")
    point = points[best]
    shares = data.group_counts @ data.priors(point) / total
    order = np.lexsort((*point[::-1].round(6), -shares.round(6)))
    reached = int((values >= values[best] - _SAME_OPTIMUM / scale).sum())
    ordered = np.ascontiguousarray(point[:, order])
    return Mixture(ordered, float(values[best] * total), np.sort(values * total)[::-1], reached)


def _random_point(data: Responses, classes: int, rng: np.random.Generator) -> Floats:
    chances = np.sqrt(data.level_counts)[:, None] * rng.gamma(2.0, size=(data.offsets[-1], classes))
    totals = np.add.reduceat(chances + _FLOOR, data.offsets[:-1])
    chances = (chances + _FLOOR) / np.repeat(totals, data.sizes, axis=0)
    return np.vstack([chances, np.full((data.covariates.shape[1], classes), 1 / classes)])


Problem = tuple[Integers, Integers, Floats, Integers, Floats, Integers]


@compiled
def _climb(point: Floats, problem: Problem, tolerance: float, steps: int) -> tuple[float, float]:
    """SQUAREM, in place. Gives the mean log-likelihood, and the gain of one more EM step."""
    once, twice, leap = point.copy(), point.copy(), point.copy()
    here, first, second, far = point.ravel(), once.ravel(), twice.ravel(), leap.ravel()
    longest, revivals, value, gain = 4.0, 0, 0.0, 0.0
    for _ in range(steps // 3):
        value = _step(point, problem, once)
        gain = 0.0
        for i in range(len(here)):
            gain += (first[i] - here[i]) ** 2 / (first[i] + here[i])
        if gain < tolerance:
            # A chance that a leap left near zero can be growing too slowly to show.
            stuck = False
            for i in range(len(here)):
                if revivals < 5 and here[i] < 1e-6 and first[i] > 1.01 * here[i]:
                    here[i], stuck = min(1e4 * max(here[i], tolerance), 1e-4), True
            if not stuck:
                break
            revivals += 1
            _normalise(point, problem[5])
            continue
        middle = _step(once, problem, twice)
        move = bend = 1e-300
        for i in range(len(here)):
            move += (first[i] - here[i]) ** 2
            bend += (second[i] - 2 * first[i] + here[i]) ** 2
        length = min(max((move / bend) ** 0.5, 1.0), longest)
        for i in range(len(here)):
            curve = second[i] - 2 * first[i] + here[i]
            reach = here[i] + 2 * length * (first[i] - here[i]) + length**2 * curve
            far[i] = max(reach, 0.1 * second[i])
        _normalise(leap, problem[5])
        value = _step(leap, problem, point)
        if not value >= middle - 1e-14 * abs(middle):
            for i in range(len(here)):
                here[i] = second[i]
            value, longest = middle, max(length / 4, 1.0)
        elif length == longest:
            longest *= 4
    return value, gain


@compiled
def _step(point: Floats, problem: Problem, update: Floats) -> float:
    """One EM step into `update`. Gives the mean log-likelihood at `point`."""
    _, rows, _, _, covariates, offsets = problem
    classes, first_covariate = point.shape[1], offsets[-1]
    lookup = np.ones((len(rows), classes))
    for answer in range(len(rows)):
        for row in rows[answer]:
            if row >= 0:
                for k in range(classes):
                    lookup[answer, k] *= point[row, k]
    priors = np.ones((len(covariates), classes))
    for column in range(covariates.shape[1]):
        _tilt(priors, covariates, column, point[first_covariate + column])
    by_answer, by_group = np.zeros(lookup.shape), np.zeros(priors.shape)
    value = _allocate(problem, lookup, priors, by_answer, by_group)
    update.fill(0.0)
    for answer in range(len(rows)):
        for row in rows[answer]:
            if row >= 0:
                for k in range(classes):
                    update[row, k] += by_answer[answer, k]
    # Iterative scaling raises the likelihood of the priors, and is exact without covariates.
    for column in range(covariates.shape[1]):
        observed, expected = np.full(classes, 1e-200), np.full(classes, 1e-200)
        for group in range(len(covariates)):
            if covariates[group, column] > 0:
                size = 0.0
                for k in range(classes):
                    size += by_group[group, k]
                for k in range(classes):
                    observed[k] += covariates[group, column] * by_group[group, k]
                    expected[k] += covariates[group, column] * size * priors[group, k]
        for k in range(classes):
            observed[k] /= expected[k]
            update[first_covariate + column, k] = point[first_covariate + column, k] * observed[k]
        _tilt(priors, covariates, column, observed)
    _normalise(update, offsets)
    return value


@compiled
def _allocate(
    problem: Problem, lookup: Floats, priors: Floats, by_answer: Floats, by_group: Floats
) -> float:
    """Share each pattern among the classes, adding to the totals by answer and by group."""
    answers, _, shares, groups, _, _ = problem
    classes = lookup.shape[1]
    joint = np.empty(classes)
    value = lost = 0.0
    for pattern in range(len(shares)):
        group = np.uint32(groups[pattern])  # unsigned indices skip the test for wrapping round
        for k in range(classes):
            joint[k] = priors[group, k]
        log_scale = total = 0.0
        for block in range(answers.shape[1]):
            answer = np.uint32(answers[pattern, block])
            total = 1e-305
            for k in range(classes):
                joint[k] *= lookup[answer, k]
                total += joint[k]
            if total < 1e-80:
                for k in range(classes):
                    joint[k] /= total
                log_scale, total = log_scale + np.log(total), 1.0
        # Compensated summation: leaps are judged by the last digits of this sum.
        term = shares[pattern] * (np.log(total) + log_scale) - lost
        lost, value = (value + term - value) - term, value + term
        factor = shares[pattern] / total
        for k in range(classes):
            joint[k] *= factor
            by_group[group, k] += joint[k]
        for block in range(answers.shape[1]):
            answer = np.uint32(answers[pattern, block])
            for k in range(classes):
                by_answer[answer, k] += joint[k]
    return value


@compiled
def _tilt(priors: Floats, covariates: Floats, column: int, factors: Floats) -> None:
    for group in range(len(priors)):
        power = covariates[group, column]
        if power > 0:
            total = 0.0
            for k in range(len(factors)):
                priors[group, k] *= factors[k] if power == 1 else factors[k] ** power
                total += priors[group, k]
            for k in range(len(factors)):
                priors[group, k] /= total


@compiled
def _normalise(point: Floats, offsets: Integers) -> None:
    for k in range(point.shape[1]):
        for item in range(len(offsets) - 1):
            total = 1e-300
            for row in range(offsets[item], offsets[item + 1]):
                total += point[row, k]
            for row in range(offsets[item], offsets[item + 1]):
                point[row, k] = max(point[row, k] / total, _FLOOR)
    for row in range(offsets[-1], len(point)):
        total = 1e-300
        for k in range(point.shape[1]):
            total += point[row, k]
        for k in range(point.shape[1]):
            point[row, k] = max(point[row, k] / total, _FLOOR)
