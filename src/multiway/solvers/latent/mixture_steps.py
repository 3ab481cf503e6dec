"""The compiled loops of EM for a mixture, with squared extrapolation. See `mixture` for points."""

import numpy as np

from multiway.arrays import Floats, Integers
from multiway.solvers.jit import compiled, inner

FLOOR = 1e-20  # no chance reaches zero, from where EM could not return

Problem = tuple[Integers, Integers, Floats, Integers, Floats, Integers]


@compiled
def climb(point: Floats, problem: Problem, tolerance: float, steps: int) -> tuple[float, float]:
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


@inner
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


@inner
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


@inner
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


@inner
def _normalise(point: Floats, offsets: Integers) -> None:
    for k in range(point.shape[1]):
        for item in range(len(offsets) - 1):
            total = 1e-300
            for row in range(offsets[item], offsets[item + 1]):
                total += point[row, k]
            for row in range(offsets[item], offsets[item + 1]):
                point[row, k] = max(point[row, k] / total, FLOOR)
    for row in range(offsets[-1], len(point)):
        total = 1e-300
        for k in range(point.shape[1]):
            total += point[row, k]
        for k in range(point.shape[1]):
            point[row, k] = max(point[row, k] / total, FLOOR)
