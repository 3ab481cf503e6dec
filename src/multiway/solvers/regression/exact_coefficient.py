"""The distribution of one sufficient statistic of a logistic regression, given the others.

Patterns are added one at a time. Partial sums that agree are merged, those that can no longer
reach the observed totals are never made, and a total that is complete is forgotten.
"""

import math
from fractions import Fraction

import numpy as np
from scipy.sparse import csr_array
from scipy.special import gammaln

from multiway.arrays import Floats, Integers
from multiway.errors import UnsupportedError
from multiway.limits import check_limit

MAX_STATES = 2**23
"""Partial sums made in one step; one that spans more than four totals counts for more."""

MAX_WORK = 2**26
"""Partial sums made in all."""

_FINEST = 10**4
_ADVICE = "with so much data the fit's own interval serves"


def scaled_to_whole(matrix: csr_array) -> tuple[csr_array, Floats]:
    """The matrix with its columns scaled to whole numbers, and what each was multiplied by."""
    columns, scales = matrix.tocsc(copy=True), np.ones(matrix.shape[1])
    for j in np.unique(matrix.indices[matrix.data != np.rint(matrix.data)]):
        values = columns.data[columns.indptr[j] : columns.indptr[j + 1]]
        fractions = (Fraction(value).limit_denominator(_FINEST) for value in np.unique(values))
        scales[j] = min(math.lcm(*(fraction.denominator for fraction in fractions)), _FINEST**2)
        values *= scales[j]
        if np.abs(values - np.rint(values)).max() > 1e-5:
            raise UnsupportedError("exact inference needs scores with at most four decimals")
    return columns.rint().astype(np.int64).tocsr(), scales


def conditional_law(
    others: csr_array, statistic: Integers, counts: Floats
) -> tuple[Integers, Floats]:
    """The values that the statistic can take, and the log of the ways to reach each.

    Args:
        others: patterns by the whole-number columns whose totals over the events are fixed.
        counts: events and non-events, by patterns.
    """
    events, trials = counts[0].astype(np.int64), counts.sum(axis=0).astype(np.int64)
    # What the patterns still to come can add to each total.
    lowest = others.minimum(0).T @ trials
    highest = others.maximum(0).T @ trials
    targets = others.T @ events
    held: list[int] = []
    states, logs, work = np.zeros((1, 1), dtype=np.int64), np.zeros(1), 0
    for row in _order(others):
        entries = slice(others.indptr[row], others.indptr[row + 1])
        columns, values, size = others.indices[entries], others.data[entries], trials[row]
        lowest[columns] -= np.minimum(values, 0) * size
        highest[columns] -= np.maximum(values, 0) * size
        opened = [column for column in columns.tolist() if column not in held]
        states = np.vstack([states, np.zeros((len(opened), len(logs)), dtype=np.int64)])
        held += opened
        places = [1 + held.index(column) for column in columns]
        needed = targets[columns, None] - states[places]
        ends = [(needed - bound[columns, None]) / values[:, None] for bound in (lowest, highest)]
        fewest = np.ceil(np.minimum(*ends).max(axis=0, initial=0)).astype(np.int64)
        most = np.floor(np.maximum(*ends).min(axis=0, initial=size)).astype(np.int64)
        choices = np.maximum(most - fewest + 1, 0)
        work += (made := int(choices.sum()))
        stored = made * max(len(states), 4) // 4
        check_limit("partial sums in one step of exact inference", stored, MAX_STATES, _ADVICE)
        check_limit("partial sums of exact inference", work, MAX_WORK, _ADVICE)
        taken = np.arange(made) + np.repeat(fewest + choices - np.cumsum(choices), choices)
        states, logs = np.repeat(states, choices, axis=1), np.repeat(logs, choices)
        states[[0, *places]] += np.append(statistic[row], values)[:, None] * taken
        span = np.arange(taken.min(), taken.max() + 1)
        logs -= (gammaln(span + 1) + gammaln(size - span + 1))[taken - span[0]]
        unfinished = lowest[held] < highest[held]
        held = np.array(held, dtype=int)[unfinished].tolist()
        states, logs = _merged(states[np.append(True, unfinished)], logs)
    return states[0], logs


def _order(others: csr_array) -> Integers:
    """Patterns sorted so that the columns with the fewest patterns are finished first."""
    ranks = np.argsort(np.argsort(np.bincount(others.indices, minlength=others.shape[1])))
    rows = np.split(ranks[others.indices], others.indptr[1:-1])
    keys = [sorted(row.tolist()) for row in rows]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), dtype=int)


def _merged(states: Integers, logs: Floats) -> tuple[Integers, Floats]:
    shifted = states - states.min(axis=1, keepdims=True)
    sizes = (shifted.max(axis=1) + 1).tolist()
    if math.prod(sizes) < 2**62:
        order = np.argsort(np.ravel_multi_index(tuple(shifted), sizes), kind="stable")
    else:
        order = np.lexsort(shifted[::-1])
    states = states[:, order]
    starts = np.flatnonzero(np.append(True, np.diff(states).any(axis=0)))
    return states[:, starts], np.logaddexp.reduceat(logs[order], starts)
