"""Unconditional exact p-values for two binomial samples."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.special import gammaln

from multiway.arrays import Floats, Integers

Ordering: TypeAlias = Callable[[Integers, int, Floats], Floats]
"""How extreme the tables with `total` events are, from the first sample's events, the total
and their log probabilities given the total."""

_TIES = 1e-9
_POINTS_PER_SD = 4
_ZOOMS = 7
_CHUNK = 256


def unconditional_p(sizes: tuple[int, int], events: tuple[int, int], ordering: Ordering) -> float:
    """The largest chance, over the common risk, of a table as extreme as the observed one.

    Given the total of the events the risk drops out, which leaves one sum over the totals.
    """
    first, second, both = (_log_choices(size) for size in (*sizes, sum(sizes)))

    def given(total: int) -> tuple[Floats, Floats]:
        counts = np.arange(max(total - sizes[1], 0), min(total, sizes[0]) + 1)
        logs = first[counts] + second[total - counts] - both[total]
        return ordering(counts, total, logs), logs

    observed = given(sum(events))[0][min(events[0], sizes[1] - events[1])]
    threshold = observed - _TIES * max(abs(observed), 1e-3)
    masses = np.empty(len(both))
    for total in range(len(both)):
        statistics, logs = given(total)
        masses[total] = np.exp(logs[statistics >= threshold]).sum()
    return min(_highest_mixture(masses, both), 1.0)


def _log_choices(size: int) -> Floats:
    factorials = gammaln(np.arange(size + 1) + 1)
    return factorials[-1] - factorials - factorials[::-1]


def _highest_mixture(masses: Floats, log_choices: Floats) -> float:
    """The maximum of a binomial mixture: a grid on the arcsine scale, then a zoom on its peaks."""
    n = len(masses) - 1
    totals = np.arange(n + 1)

    def mixture(angles: Floats) -> Floats:
        angles = np.clip(angles, 1e-12, np.pi / 2 - 1e-12)[..., None]
        logs = 2 * (totals * np.log(np.sin(angles)) + (n - totals) * np.log(np.cos(angles)))
        return np.exp(logs + log_choices) @ masses

    angles = np.linspace(0, np.pi / 2, int(_POINTS_PER_SD * np.pi * np.sqrt(n)) + 20)
    values = np.concatenate(
        [mixture(angles[k : k + _CHUNK]) for k in range(0, len(angles), _CHUNK)]
    )
    padded = np.pad(values, 1)
    peaks = np.flatnonzero((values >= padded[:-2]) & (values >= padded[2:]))
    centres, step = angles[peaks[np.argsort(values[peaks])[-8:]]], angles[1]
    for _ in range(_ZOOMS):
        trials = centres[:, None] + step * np.linspace(-1, 1, 9)
        values = mixture(trials)
        centres, step = trials[np.arange(len(trials)), values.argmax(axis=1)], step / 4
    return float(values.max())
