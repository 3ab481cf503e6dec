"""The logistic likelihood given each set's number of events.

With an intercept that makes the observed number typical, its chance is a short Fourier sum over
the set's characteristic function. So a set of a billion costs no more than one of sixty.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import expit, log_expit

from multiway.arrays import Floats, Integers
from multiway.limits import check_limit
from multiway.solvers.cholesky import Cholesky
from multiway.solvers.designs.sparse_design import SparseDesign
from multiway.solvers.regression.group_intercepts import group_modes
from multiway.solvers.regression.separation import climb, inverse_on, one_sided_recession

MAX_PAIRS = 2**22
"""Pairs of an event and a non-event within a set, listed only to look for separation."""

_MOST_FREQUENCIES = 30  # the later terms are below 1e-16

Complex = NDArray[np.complexfloating[Any, Any]]


class MatchedFit(NamedTuple):
    """The estimate, and the number of sets that it rests on."""

    parameters: Floats
    covariance: Floats
    null_space: Floats
    loglik: float
    n_sets: int
    separated: bool


class _Waves(NamedTuple):
    """Each row's chance; and by frequency and set, the angle and its share of the set's chance."""

    chances: Floats
    angles: Floats
    shares: Complex


def fit_matched(matrix: csr_array, counts: Floats, sets: Integers) -> MatchedFit:
    """Fit whole `counts`, events and non-events by the rows of `matrix`."""
    whole = likelihood = _Likelihood(matrix, counts, sets)
    found, direction = whole.climb(trial=True), None
    if found is None:
        direction = one_sided_recession(whole.differences())
        if direction is not None:
            # In the limit, only rows that move alike still compete for a set's events.
            drift = matrix @ direction
            order = np.lexsort((drift, sets))
            apart = (np.diff(sets[order]) != 0) | (np.diff(drift[order]) > 1e-5)
            finer = np.append(0, np.cumsum(apart))[np.argsort(order)]
            likelihood = _Likelihood(matrix, counts, finer)
        found = likelihood.climb(trial=False)
    assert found is not None
    loglik, information = 0.0, np.zeros((len(found), len(found)))
    if likelihood.n_sets:
        loglik, waves = likelihood.evaluate(found)
        information = likelihood.derivatives(waves)[1]
    covariance, null_space = (
        inverse_on(information, likelihood.free),
        likelihood.factor.null_space(),
    )
    return MatchedFit(found, covariance, null_space, loglik, whole.n_sets, direction is not None)


class _Likelihood:
    """Held on the sets with both outcomes, each row as its difference from its set's first."""

    def __init__(self, matrix: csr_array, counts: Floats, sets: Integers) -> None:
        mixed = (np.bincount(sets, counts[0]) > 0) & (np.bincount(sets, counts[1]) > 0)
        rows = np.flatnonzero(mixed[sets])
        _, first, self.sets = np.unique(sets[rows], return_index=True, return_inverse=True)
        self.design = SparseDesign(matrix[rows] - matrix[rows[first[self.sets]]])
        self.counts, self.trials, self.n_sets = (
            counts[:, rows],
            counts.sum(axis=0)[rows],
            len(first),
        )
        self.factor = Cholesky(self.design.gram(np.ones(len(rows))))
        self.free = np.sort(self.factor.independent)

    def climb(self, *, trial: bool) -> Floats | None:
        start, moved = np.zeros(self.design.n_parameters), self.design.apply
        if not len(self.free):
            return start
        return climb(
            self.evaluate,
            self.derivatives,
            start,
            self.free,
            tolerance=1e-8,
            moved=moved,
            trial=trial,
        )

    def _summed(self, values: Floats) -> Floats:
        return np.bincount(self.sets, values).astype(float)

    def _by_set(self, values: Floats | Complex) -> csr_array:
        places = self.sets, np.arange(len(self.sets))
        return csr_array((values, places), (self.n_sets, len(self.sets)))

    def differences(self) -> csr_array:
        """Each row with an event, less each row of its set with a non-event."""
        cases, controls = (self._by_set(1.0 * (side > 0)) for side in self.counts)
        pairs = int(cases.sum(axis=1) @ controls.sum(axis=1))
        check_limit("pairs within nearly separated sets", pairs, MAX_PAIRS, "use a smaller model")
        first, second = (cases.T @ controls).nonzero()
        return self.design.matrix[first] - self.design.matrix[second]

    def evaluate(self, parameters: Floats) -> tuple[float, _Waves]:
        logits = self.design.apply(parameters)
        modes, variances = group_modes(logits, self.counts, self.sets, 1.0, 0.0)
        logits += modes[self.sets]
        chances = expit(logits)
        reach = np.minimum(self._summed(self.trials) + 1, 9 * np.sqrt(variances) + 25)
        periods = reach // 2 * 2 + 1  # odd, so that no factor is exactly zero
        steps = np.arange(min(periods.max() // 2, _MOST_FREQUENCIES) + 1)[:, None]
        angles = np.where(2 * steps < periods, 2 * np.pi * steps / periods, 0.0)
        terms = np.ones(angles.shape, dtype=complex)
        for k, angle in enumerate(angles[1:], start=1):
            fall, sine = 2 * np.sin(angle / 2)[self.sets] ** 2, np.sin(angle)[self.sets]
            size = self.trials / 2 * np.log1p(-2 * chances * (1 - chances) * fall)
            phase = self.trials * np.arctan2(chances * sine, 1 - chances * fall)
            phase -= self.counts[0] * angle[self.sets]
            terms[k] = 2 * (angle > 0) * np.exp(self._summed(size) + 1j * self._summed(phase))
        totals = terms.real.sum(axis=0)
        joint = self.counts[0] @ log_expit(logits) + self.counts[1] @ log_expit(-logits)
        return float(joint - np.log(totals / periods).sum()), _Waves(
            chances, angles, terms / totals
        )

    def derivatives(self, waves: _Waves) -> tuple[Floats, Floats]:
        chances, matrix = waves.chances, self.design.matrix
        shift, spread = np.zeros((2, len(chances)))
        information = np.zeros((matrix.shape[1],) * 2)
        for angle, share in zip(waves.angles, waves.shares, strict=True):
            turned = chances * np.exp(1j * angle)[self.sets]
            tilted = turned / (1 - chances + turned)
            shift += (share[self.sets] * (tilted - chances)).real
            spread += (share[self.sets] * tilted * (1 - tilted)).real
            sums = self._by_set(self.trials * (tilted - chances)) @ matrix
            information += (sums.T @ sums.multiply(share[:, None])).toarray().real
        means = self._by_set(self.trials * shift) @ matrix
        information += self.design.gram(self.trials * spread) - (means.T @ means).toarray()
        return self.design.collect(self.counts[0] - self.trials * (chances + shift)), information
