"""Test statistics of many tables of one fibre at once. Large values speak against the model."""

from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import xlogy

from multiway.arrays import Floats, Integers
from multiway.solvers.cholesky import Cholesky
from multiway.solvers.designs.design import Design
from multiway.solvers.divergence import divergence_terms
from multiway.solvers.fibres.fibre import Fibre

_MOST_LOOKED_UP = 2**17  # past this total, sums of looked-up terms lose the digits that ties need
_MOST_STEPS = 30


class Statistic(Protocol):
    """A function of tables, a row each. `cost` is its work on one, in hypergeometric draws."""

    cost: float

    def __call__(self, tables: Integers, /) -> Floats: ...


class Divergence:
    """A power divergence from the fitted counts."""

    def __init__(self, fibre: Fibre, power: float) -> None:
        self._expected, self._power = fibre.expected, power
        self._terms = None
        self.cost = len(fibre.cells) / 2
        if fibre.n > _MOST_LOOKED_UP or not (power == 0 or 0.1 <= power <= 2 or power == -0.5):
            return
        self.cost /= 8
        # Each term is a function of the count times a function of the fit.
        counts, self._logs = np.arange(fibre.n + 1.0), None
        if power == 0:
            self._terms, self._weights = xlogy(counts, counts), np.full(len(fibre.cells), 2.0)
            self._logs = None if fibre.offset is None else -2 * fibre.offset
        else:
            self._terms = counts ** (power + 1)
            self._weights = 2 / (power * (power + 1)) * fibre.expected**-power
        self._constant = 0.0
        observed = divergence_terms(fibre.counts.astype(float), fibre.expected, power).sum()
        self._constant = observed - self(fibre.counts[None])[0]

    def __call__(self, tables: Integers) -> Floats:
        if self._terms is None:
            return divergence_terms(tables.astype(float), self._expected, self._power).sum(axis=1)
        values = self._terms.take(tables) @ self._weights + self._constant
        return values if self._logs is None else values + tables @ self._logs


class Improbability:
    """Twice the log of how much less probable a table is than the data: Fisher's ordering."""

    def __init__(self, fibre: Fibre) -> None:
        self._fibre = fibre
        self._observed = fibre.log_weights(fibre.counts)
        self.cost = float(len(fibre.cells))

    def __call__(self, tables: Integers) -> Floats:
        return 2 * (self._observed - self._fibre.log_weights(tables))


class LikelihoodGain:
    """The fall in G² from the fibre's model to a larger loglinear one.

    All tables are fitted together by conjugate gradients, in coordinates in which the
    information at the smaller fit is the identity. The data go through the same steps as the
    simulated tables, so stopping short of the limit on a boundary does not affect the level.
    """

    def __init__(self, fibre: Fibre, larger: Design, *, coarse: bool = True) -> None:
        self._fibre, self._larger, self._expected = fibre, larger, fibre.expected
        # With a coarse statistic many tables tie with the data, and only the limit shows which.
        self._tolerance, steps = (1e-9, 15) if coarse else (1e-3, 8)
        self.cost = steps * len(fibre.cells) * (0.3 + larger.n_parameters / 150)

    @cached_property
    def _basis(self) -> Floats:
        root = Cholesky(self._larger.gram(self._fibre.spread(self._expected))).inverse_root()
        return self._larger.rows(self._fibre.cells) @ root

    def __call__(self, tables: Integers) -> Floats:
        gains, active = np.zeros(len(tables)), np.arange(len(tables))
        fitted = np.tile(self._expected, (len(tables), 1))
        counts = tables.astype(float)
        direction = score = (counts - fitted) @ self._basis
        for _ in range(_MOST_STEPS):
            change = direction @ self._basis.T
            slope = _dot(score, direction)
            step = slope / np.maximum(_dot(fitted * change, change), 1e-300)
            # This damping of Newton's step cannot overshoot, since the fit is exponential in it.
            steepest = np.maximum(change.max(axis=1), 1e-300)
            change *= (np.log1p(step * steepest) / steepest)[:, None]
            growth = fitted * np.expm1(change)
            gain = 2 * (_dot(counts, change) - growth.sum(axis=1))
            gains[active] += gain
            fitted += growth
            going = gain > self._tolerance
            if not going.all():
                active, counts, fitted = active[going], counts[going], fitted[going]
                direction, score = direction[going], score[going]
            if not len(active):
                break
            previous, score = score, (counts - fitted) @ self._basis
            memory = np.maximum(_dot(score, score - previous) / _dot(previous, previous), 0)
            memory *= _dot(score, score + memory[:, None] * direction) > 0
            direction = score + memory[:, None] * direction
        return gains


def _dot(first: Floats, second: Floats) -> Floats:
    return np.einsum("ij,ij->i", first, second)
