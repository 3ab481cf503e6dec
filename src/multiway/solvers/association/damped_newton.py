"""Compiled Levenberg-Marquardt descent of the Poisson deviance under a polynomial predictor.

A cell's log expected count is its offset plus a sum of monomials, each a coefficient times three
parameters. The last parameter is fixed at 1 and pads the shorter monomials. `starts`,
`coefficients` and `factors` hold the monomials cell by cell, like a compressed sparse row matrix.
Indices are unsigned, which spares a test for a negative one and lets loops be vectorised.

A search takes thousands of steps on small, mostly empty matrices. Calls to NumPy or LAPACK would
cost more than the arithmetic, so the deviance and the factorisation are loops here too.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from multiway.arrays import Floats
from multiway.solvers.jit import compiled, inner

Unsigned: TypeAlias = NDArray[np.uint32]

_LEAST_DAMPING = 1e-13
_MOST_DAMPING = 1e10
_GAUGE = 2.0
_FLOOR = 1e-3  # keeps a parameter whose cells have all but vanished from leaping


@inner
def predict(
    starts: Unsigned, coefficients: Floats, factors: Unsigned, offset: Floats, point: Floats
) -> Floats:
    """The log expected counts."""
    logs = offset.copy()
    for cell in range(len(logs)):
        for k in range(starts[cell], starts[cell + 1]):
            product = point[factors[k, 0]] * point[factors[k, 1]] * point[factors[k, 2]]
            logs[cell] += coefficients[k] * product
    return logs


@inner
def _deviance(counts: Floats, log_counts: Floats, logs: Floats) -> float:
    total = 0.0
    for cell in range(len(counts)):
        if counts[cell] > 0:
            gap = logs[cell] - log_counts[cell]
            total += counts[cell] * (np.expm1(gap) - gap)
        else:
            total += np.exp(logs[cell])
    return 2 * total


@inner
def _differentiate(
    starts: Unsigned,
    coefficients: Floats,
    factors: Unsigned,
    point: Floats,
    jacobian: tuple[Unsigned, Unsigned, Floats],
) -> None:
    """Fill in the derivative of the log expected counts, as compressed sparse rows."""
    rows, columns, slopes = jacobian
    filled = 0
    for cell in range(len(starts) - 1):
        for k in range(starts[cell], starts[cell + 1]):
            for f in range(3):
                if factors[k, f] < len(point) - 1:
                    others = point[factors[k, (f + 1) % 3]] * point[factors[k, (f + 2) % 3]]
                    columns[filled], slopes[filled] = factors[k, f], coefficients[k] * others
                    filled += 1
        rows[cell + 1] = filled


@inner
def _collect(jacobian: tuple[Unsigned, Unsigned, Floats], values: Floats, size: int) -> Floats:
    rows, columns, slopes = jacobian
    totals = np.zeros(size)
    for cell in range(len(values)):
        for k in range(rows[cell], rows[cell + 1]):
            totals[columns[k]] += slopes[k] * values[cell]
    return totals


@inner
def _inform(jacobian: tuple[Unsigned, Unsigned, Floats], weights: Floats, matrix: Floats) -> None:
    """Set the upper triangle of `matrix` to J'WJ."""
    rows, columns, slopes = jacobian
    matrix.fill(0.0)
    for cell in range(len(weights)):
        for k in range(rows[cell], rows[cell + 1]):
            i, weighted = columns[k], weights[cell] * slopes[k]
            matrix[i, i] += weighted * slopes[k]
            for other in range(k + 1, rows[cell + 1]):
                j = columns[other]
                matrix[min(i, j), max(i, j)] += weighted * slopes[other] * (1 + (i == j))


@inner
def _add_curvature(
    starts: Unsigned,
    coefficients: Floats,
    factors: Unsigned,
    point: Floats,
    residuals: Floats,
    matrix: Floats,
) -> None:
    """Turn expected information into observed information."""
    for cell in range(len(residuals)):
        for k in range(starts[cell], starts[cell + 1]):
            for f in range(3):
                i, j = factors[k, (f + 1) % 3], factors[k, (f + 2) % 3]
                if max(i, j) < len(matrix):
                    bend = residuals[cell] * coefficients[k] * point[factors[k, f]]
                    matrix[min(i, j), max(i, j)] -= bend * (1 + (i == j))


@inner
def _factorise(matrix: Floats) -> bool:
    """U'DU in place on the upper triangle; False unless positive definite.

    Skipping zeros makes the parameters of a margin as cheap as if they were eliminated.
    """
    size = len(matrix)
    above, multiples = np.zeros(size, np.uint32), np.zeros(size)
    for i in range(size):
        count = 0
        for k in range(i):
            if matrix[k, i] != 0:
                above[count], multiples[count] = k, matrix[k, i] / matrix[k, k]
                count += 1
        # Four rows at a time, so that row i is loaded and stored a quarter as often.
        for first in range(0, count - 3, 4):
            a, b, c, d = above[first], above[first + 1], above[first + 2], above[first + 3]
            p, q = multiples[first], multiples[first + 1]
            r, s = multiples[first + 2], multiples[first + 3]
            for j in range(np.uint64(i), np.uint64(size)):
                rest = matrix[i, j] - p * matrix[a, j] - q * matrix[b, j]
                matrix[i, j] = rest - r * matrix[c, j] - s * matrix[d, j]
        for last in range(count - count % 4, count):
            a, p = above[last], multiples[last]
            for j in range(np.uint64(i), np.uint64(size)):
                matrix[i, j] -= p * matrix[a, j]
        if not matrix[i, i] > 0:
            return False
    return True


@inner
def _solve(factor: Floats, right: Floats) -> Floats:
    """The solution, with a zero appended for the fixed parameter."""
    size = len(factor)
    solution = np.zeros(size + 1)
    for k in range(size):
        solution[k] += right[k]
        multiple = solution[k] / factor[k, k]
        for j in range(np.uint64(k + 1), np.uint64(size)):
            solution[j] -= multiple * factor[k, j]
    for k in range(size - 1, -1, -1):
        rest = solution[k]
        for j in range(np.uint64(k + 1), np.uint64(size)):
            rest -= factor[k, j] * solution[j]
        solution[k] = rest / factor[k, k]
    return solution


@compiled
def descend(
    starts: Unsigned,
    coefficients: Floats,
    factors: Unsigned,
    offset: Floats,
    counts: Floats,
    point: Floats,
    damping: float,
    max_steps: int,
    tolerance: float,
    resting_damping: float,
) -> tuple[Floats, float, bool]:
    """Lower the deviance; give the last point, its deviance and whether it is at rest."""
    size, n_cells = len(point) - 1, len(counts)
    rows, columns = np.zeros(n_cells + 1, np.uint32), np.zeros(factors.size, np.uint32)
    jacobian = rows, columns, np.zeros(factors.size)
    matrix, scale = np.zeros((size, size)), np.zeros(size)
    log_counts, expected, gaps = np.zeros(n_cells), np.zeros(n_cells), np.zeros(n_cells)
    for cell in range(n_cells):
        log_counts[cell] = np.log(counts[cell]) if counts[cell] > 0 else 0.0
    multiplied = np.zeros(size + 1)
    for k in range(len(factors)):
        for f in range(3 * (factors[k, 1] < size)):
            multiplied[factors[k, f]] = 1
    logs = predict(starts, coefficients, factors, offset, point)
    deviance = _deviance(counts, log_counts, logs)
    if not deviance < np.inf:
        return point, np.inf, False
    scoring_steps = 2  # the observed information is rarely positive definite at the start
    for _ in range(max_steps):
        for cell in range(n_cells):
            expected[cell] = np.exp(logs[cell])
            gaps[cell] = counts[cell] - expected[cell]
        _differentiate(starts, coefficients, factors, point, jacobian)
        score = _collect(jacobian, gaps, size)
        _inform(jacobian, expected, matrix)
        steepness, length = 0.0, _FLOOR
        for i in range(size):
            scale[i] = matrix[i, i] + _FLOOR
            steepness += score[i] ** 2 / scale[i]
            length += scale[i] * point[i] ** 2 * multiplied[i]
        ridge = damping
        if scoring_steps:
            scoring_steps -= 1
        else:
            # Off the optimum, rescaling the scores is a direction of slightly negative curvature.
            ridge += _GAUGE * np.sqrt(steepness / length)
            _add_curvature(starts, coefficients, factors, point, gaps, matrix)
        for i in range(size):
            matrix[i, i] += ridge * scale[i]
        if not _factorise(matrix):
            scoring_steps = 2
            damping *= 4
            continue
        step = _solve(matrix, score)
        promise = 0.0
        for i in range(size):
            promise += step[i] * (score[i] + ridge * scale[i] * step[i])

        # Valleys of a product are curved: bend the step until the logs move as they were meant to.
        aim = logs.copy()
        for cell in range(n_cells):
            for k in range(rows[cell], rows[cell + 1]):
                aim[cell] += jacobian[2][k] * step[columns[k]]
        trial, gain = point, 0.0
        for _ in range(3):
            trial = trial.copy()
            for i in range(size):
                trial[i] += step[i]
            trial_logs = predict(starts, coefficients, factors, offset, trial)
            trial_deviance = _deviance(counts, log_counts, trial_logs)
            gain = deviance - trial_deviance
            if gain > 0.75 * promise:
                break
            for cell in range(n_cells):
                gaps[cell] = expected[cell] * (aim[cell] - trial_logs[cell])
            step = _solve(matrix, _collect(jacobian, gaps, size))

        resting = promise < tolerance + 1e-13 * deviance
        if gain > 0 or (resting and gain > -tolerance - 1e-13 * deviance):
            point, logs, deviance = trial, trial_logs, trial_deviance
        if resting and (damping < resting_damping or not gain > -promise):
            return point, deviance, True
        if gain > 0.5 * promise or resting:
            damping = max(damping / (100 if resting else 8), _LEAST_DAMPING)
        elif not gain > 0.1 * promise:
            damping *= 4
            if damping > _MOST_DAMPING:
                break
    return point, deviance, False
