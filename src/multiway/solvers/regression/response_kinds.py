"""How K - 1 linear predictors give the chances of K levels. Arrays have a column per pattern."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from itertools import chain, combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array, kron
from scipy.special import log_ndtr, ndtri

from multiway.arrays import Floats, Mask
from multiway.solvers.margins import ratio
from multiway.solvers.regression.separation import Contests

LINKS = ("logit", "probit", "cloglog")

_ENDLESS = 1e4  # every link gives exactly 0 or 1 this far out
_HIGHEST_LOG_HAZARD = 100.0
_STILL = 1e-5  # a smaller drift is rounding: true ones are scaled to 1 or more

Curvature = Iterable[tuple[int, int, Floats]]
"""Minus the second derivatives of the log-likelihood by predictors j ≤ k; absent ones are zero.

They come one at a time, as with many levels all would not fit in memory.
"""


class Point(NamedTuple):
    """The log chances at some predictors, and the score and curvature there of any counts.

    Where a model fits badly, a level that has records can get a chance that would underflow.
    The logs are NaN where cumulative curves cross.
    """

    logs: Floats
    derivatives: Callable[[Floats], tuple[Floats, Curvature]]

    @property
    def chances(self) -> Floats:
        return np.exp(self.logs)


class _Tails(NamedTuple):
    """A link's two log tails, the density over each tail, and the slope of the log density."""

    lower: Floats
    upper: Floats
    rise: Floats
    fall: Floats
    slope: Floats


class Kind(ABC):
    """A kind of model for a response.

    Attributes:
        contrasts: if the model is loglinear, what takes the predictors to the log chances.
        observed_information: whether errors come from it, and not from its expectation.
    """

    contrasts: Floats | None = None
    observed_information = False

    @abstractmethod
    def intercepts(self, shares: Floats) -> Floats:
        """The predictors that give these chances."""

    @abstractmethod
    def at(self, predictors: Floats, limit: Floats | None) -> Point:
        """The model at these predictors, taken to a `limit`."""

    @abstractmethod
    def limit(self, drift: Floats, possible: Mask) -> Floats:
        """What `at` needs for predictors that move along `drift` without end."""

    @abstractmethod
    def contests(self, counts: Floats, possible: Mask) -> Contests:
        """The loglinear model that is separated exactly where this one is."""


class Loglinear(Kind):
    """Logits against the first level, or each level's against the one before."""

    contrasts: Floats

    def __init__(self, n_levels: int, *, adjacent: bool) -> None:
        self._adjacent = adjacent
        self.contrasts = (np.tri if adjacent else np.eye)(n_levels, n_levels - 1, -1)

    def intercepts(self, shares: Floats) -> Floats:
        return np.log(shares[1:] / (shares[:-1] if self._adjacent else shares[0]))

    def at(self, predictors: Floats, limit: Floats | None) -> Point:
        logs = self.contrasts @ predictors
        if limit is not None:
            logs += limit
        logs -= logs.max(axis=0)
        chances = np.exp(logs)
        totals = chances.sum(axis=0)
        chances /= totals
        logs -= np.log(totals)

        def derivatives(counts: Floats) -> tuple[Floats, Curvature]:
            inside, outside = self.contrasts.T @ chances, (1 - self.contrasts.T) @ chances
            means = inside * counts.sum(axis=0)
            # The sets of levels that two predictors raise are nested, or else disjoint.
            curvature = (
                (j, k, means[k] * (outside[j] if self._adjacent or j == k else -inside[j]))
                for j, k in combinations_with_replacement(range(len(inside)), 2)
            )
            return self.contrasts.T @ counts - means, curvature

        return Point(logs, derivatives)

    def limit(self, drift: Floats, possible: Mask) -> Floats:
        speeds = np.where(possible, self.contrasts @ drift, -np.inf)
        return np.where(speeds >= speeds.max(axis=0) - _STILL, 0.0, -np.inf)

    def contests(self, counts: Floats, possible: Mask) -> Contests:
        return Contests(counts, possible, kron(self.contrasts, eye_array(counts.shape[1]), "csr"))


class _Cuts(Kind):
    """Each predictor is the link of the chance of one side of a cut."""

    def __init__(self, link: str) -> None:
        self.link = link

    @abstractmethod
    def _sides(self, counts: Floats) -> tuple[Floats, Floats]:
        """The counts that pull each predictor up, and those that pull it down."""

    def limit(self, drift: Floats, possible: Mask) -> Floats:
        up, down = (side > 0 for side in self._sides(possible.astype(float)))
        return np.where(up & down, np.sign(drift) * (np.abs(drift) > _STILL), 1.0 * up - down)

    def contests(self, counts: Floats, possible: Mask) -> Contests:
        sides = np.reshape(self._sides(counts), (2, -1))
        allowed = np.reshape(self._sides(possible.astype(float)), (2, -1)) > 0
        return Contests(sides, allowed, csr_array(eye_array(sides.size, sides.shape[1])))

    def _linked(self, chances: Floats) -> Floats:
        if self.link == "logit":
            return np.log(chances / (1 - chances))
        return ndtri(chances) if self.link == "probit" else np.log(-np.log1p(-chances))

    def _tails(self, x: Floats, limit: Floats | None) -> _Tails:
        x = x if limit is None else np.where(limit == 0, x, limit * _ENDLESS)
        if self.link == "logit":
            with np.errstate(over="ignore", divide="ignore"):
                odds = np.exp(x)
                rise, fall = 1 / (1 + odds), 1 / (1 + 1 / odds)
            larger = np.log(np.maximum(rise, fall))
            lower, upper = larger + np.minimum(x, 0), larger - np.maximum(x, 0)
            return _Tails(lower, upper, rise, fall, rise - fall)
        if self.link == "probit":
            lower, upper, density = log_ndtr(x), log_ndtr(-x), -(x**2 + math.log(2 * math.pi)) / 2
            return _Tails(lower, upper, np.exp(density - lower), np.exp(density - upper), -x)
        x = np.minimum(x, _HIGHEST_LOG_HAZARD)
        hazard = np.exp(x)
        lower = np.log(-np.expm1(-hazard), out=x.copy(), where=hazard > 1e-20)
        return _Tails(lower, -hazard, np.exp(x - hazard - lower), hazard, 1 - hazard)


class Continuation(_Cuts):
    """The chance of each level among those from it on. With two levels: a binary regression."""

    def __init__(self, n_levels: int, link: str) -> None:
        super().__init__(link)
        self.observed_information = n_levels > 2  # it counts those who did reach each level
        if n_levels == 2 and link == "logit":
            self.contrasts = np.eye(2, 1)

    def _sides(self, counts: Floats) -> tuple[Floats, Floats]:
        beyond = counts[1:].copy()
        for level in range(len(beyond) - 1, 0, -1):
            beyond[level - 1] += beyond[level]
        return counts[:-1], beyond

    def intercepts(self, shares: Floats) -> Floats:
        here, beyond = self._sides(shares)
        return self._linked(here / (here + beyond))

    def at(self, predictors: Floats, limit: Floats | None) -> Point:
        stop, go, up, down, slope = self._tails(predictors, limit)
        logs = np.zeros((len(stop) + 1, stop.shape[1]))
        for level in range(len(stop)):
            np.add(logs[level], go[level], out=logs[level + 1])
            logs[level] += stop[level]

        def derivatives(counts: Floats) -> tuple[Floats, Curvature]:
            here, beyond = self._sides(counts)
            score = here * up - beyond * down
            if self.link == "logit":
                weights = (here + beyond) * up * down
            else:
                weights = here * up**2 + beyond * down**2 - slope * score
            return score, ((j, j, row) for j, row in enumerate(weights))

        return Point(logs, derivatives)


class Cumulative(_Cuts):
    """The chance of each level or a lower one."""

    observed_information = True

    def _sides(self, counts: Floats) -> tuple[Floats, Floats]:
        return counts[:-1], counts[1:]

    def intercepts(self, shares: Floats) -> Floats:
        return self._linked(np.cumsum(shares)[:-1])

    def at(self, predictors: Floats, limit: Floats | None) -> Point:
        lower, upper, rise, fall, slope = self._tails(predictors, limit)
        # An inner level is a tail less a share of it. The smaller tails keep their digits.
        low = lower[:-1] < upper[:-1]
        gap = np.minimum(np.where(low, lower[:-1] - lower[1:], upper[1:] - upper[:-1]), 1)
        share, rest = np.exp(gap), -np.expm1(gap)
        with np.errstate(divide="ignore", invalid="ignore"):
            inner = np.where(low, lower[1:], upper[:-1]) + np.log(rest)
        logs = np.vstack([lower[:1], inner, upper[-1:]])

        def derivatives(counts: Floats) -> tuple[Floats, Curvature]:
            # The density at each cut, over the chance of the level below it and above it.
            up = np.vstack([rise[:1], ratio(np.where(low, rise[1:], fall[1:] * share), rest)])
            down = np.vstack([ratio(np.where(low, rise[:-1] * share, fall[:-1]), rest), fall[-1:]])
            below, above = counts[:-1] * up, counts[1:] * down
            score = below - above
            diagonal = below * up + above * down - slope * score
            own = ((j, j, row) for j, row in enumerate(diagonal))
            beside = ((j, j + 1, -above[j] * up[j + 1]) for j in range(len(up) - 1))
            return score, chain(own, beside)

        return Point(logs, derivatives)
