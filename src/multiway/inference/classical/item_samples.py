"""Binary items answered twice by one sample, or once by each of two: statistics and shuffles.

Methods take a batch of tables, one row of counts each, so that permutations are handled at once.
"""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy.special import gammaln, xlog1py

from multiway.arrays import Floats
from multiway.errors import UnsupportedError
from multiway.inference.delta import whitener
from multiway.solvers.constraints.marginal_dual import shrinkage
from multiway.solvers.exact.coins import heads
from multiway.solvers.margins import ratio

_FEWEST_EVENTS = 20
_LARGEST_BIAS = 0.06  # of a statistic, in standard deviations: it moves a 5% test to about 5.7%
_BIAS = {"lr": 0.5, "score": 1.0, "wald": 1.0, "pooled": 0.25}
_MOST_SHUFFLED = 10**9  # NumPy's limit for hypergeometric draws


class ItemSample(ABC):
    """Distinct patterns of answers, each with records on a first and on a second side.

    A table holds the counts of the first side. Under the null hypothesis the sides may be shuffled.

    Attributes:
        patterns: patterns by items.
        totals: each pattern's records on both sides.
        first: the observed table.
    """

    def __init__(self, patterns: Floats, first: Floats, totals: Floats) -> None:
        self.patterns, self.first, self.totals = patterns, first, totals
        self.n = float(totals.sum())

    @abstractmethod
    def differences(self, tables: Floats) -> Floats:
        """For each item, the share of events on the second side less that on the first."""

    @property
    @abstractmethod
    def null_covariance(self) -> Floats:
        """The covariance of the differences if the margins are equal."""

    @abstractmethod
    def covariance(self, tables: Floats) -> Floats:
        """The covariance of the differences in each table."""

    @abstractmethod
    def shuffled(self, rng: np.random.Generator, size: int) -> Floats:
        """Tables with the sides shuffled."""

    @abstractmethod
    def _dual(self) -> tuple[Floats, Floats, Floats]:
        """The rows for the first and then the second side, with the bounds and limits."""

    @abstractmethod
    def _sparseness(self) -> tuple[float, float]:
        """The fewest expected events behind a difference, and the sum of squared leverages."""

    def _possible(self, tables: Floats) -> Floats:
        return tables

    @cached_property
    def _whitener(self) -> Floats:
        return whitener(self.null_covariance)

    @property
    def df(self) -> int:
        return self._whitener.shape[1]

    def statistics(self, name: str, tables: Floats) -> Floats:
        """The statistic "lr", "score", "wald" or "pooled" of each table."""
        if not self.df:
            return np.zeros(len(tables))
        if name == "wald":
            return self._wald(tables)
        if name == "pooled":
            return np.square(self.differences(tables) @ self._whitener).sum(axis=1)
        rows, bounds, limits = self._dual()
        counts = np.hstack([tables, self.totals - tables])
        used = counts.any(axis=0)
        counts = counts[:, used]
        shrunk = shrinkage(rows[used], counts, bounds, limits)
        terms = 2 * xlog1py(counts, shrunk) if name == "lr" else counts * shrunk
        return np.maximum(terms.sum(axis=1), 0)

    def cost(self, name: str) -> float:
        """The work for one table, in hypergeometric draws."""
        patterns, items = self.patterns.shape
        if name == "pooled":
            return patterns * (1 + items / 200)
        return (patterns + 3 * items + 20) * (1 + items**2 / 100) * (1 if name == "wald" else 30)

    def standardized(self, tables: Floats) -> Floats:
        """Each difference over its standard deviation under the null hypothesis."""
        return ratio(self.differences(tables), np.sqrt(self.null_covariance.diagonal()))

    def trusts_chi_squared(self, name: str) -> bool:
        """Whether every item has enough events, and the leading bias of the statistic is small."""
        fewest, leverage = self._sparseness()
        bias = _BIAS[name] * leverage / math.sqrt(2 * max(self.df, 1))
        return fewest >= _FEWEST_EVENTS and bias <= _LARGEST_BIAS

    @cached_property
    def _shuffled_totals(self) -> Floats:
        return self.totals

    @property
    def log_arrangements(self) -> float:
        """The logarithm of the number of tables that `arrangements` goes through."""
        return float(np.log1p(self._shuffled_totals).sum())

    def arrangements(self) -> tuple[Floats, Floats]:
        """All shuffled tables, and their probabilities."""
        moving = np.flatnonzero(self._shuffled_totals)
        sizes = self.totals[moving].astype(int) + 1
        tables = np.tile(self.first, (math.prod(sizes), 1))
        tables[:, moving] = np.indices(tuple(sizes)).reshape(len(moving), -1).T
        tables = self._possible(tables)
        logs = -(gammaln(tables + 1) + gammaln(self.totals - tables + 1)).sum(axis=1)
        weights = np.exp(logs - logs.max())
        return tables, weights / weights.sum()

    def _wald(self, tables: Floats) -> Floats:
        white = self._whitener
        spread, axes = np.linalg.eigh(white.T @ self.covariance(tables) @ white)
        squares = np.einsum("bi,bij->bj", self.differences(tables) @ white, axes) ** 2
        # A difference that has no spread at all lies infinitely far out.
        certain = np.where(squares > 1e-10, np.inf, 0.0)
        return np.where(spread > 1e-12, squares / np.maximum(spread, 1e-12), certain).sum(axis=1)

    def _leverage(self, rows: Floats) -> float:
        return float(self.totals @ np.square(rows @ self._whitener).sum(axis=1) ** 2)


class PairedItems(ItemSample):
    """Patterns of changes: the first side has each as it stands, and the second its opposite."""

    def differences(self, tables: Floats) -> Floats:
        return (2 * tables - self.totals) @ self.patterns / self.n

    @cached_property
    def null_covariance(self) -> Floats:
        return (self.patterns.T * self.totals) @ self.patterns / self.n**2

    def covariance(self, tables: Floats) -> Floats:
        means = self.differences(tables)
        return self.null_covariance - means[:, :, None] * means[:, None] / self.n

    def shuffled(self, rng: np.random.Generator, size: int) -> Floats:
        return heads(self.totals, size, rng)

    def cost(self, name: str) -> float:
        return super().cost("pooled" if name == "wald" else name)

    def _wald(self, tables: Floats) -> Floats:
        pooled = self.statistics("pooled", tables)
        rest = 1 - pooled / self.n
        return np.where(rest > 1e-12, pooled / np.maximum(rest, 1e-12), np.inf)

    @cached_property
    def _shuffled_totals(self) -> Floats:
        return self.totals * self.patterns.any(axis=1)

    def _dual(self) -> tuple[Floats, Floats, Floats]:
        return np.vstack([self.patterns, -self.patterns]), np.zeros((1, 0)), np.ones(1)

    def _sparseness(self) -> tuple[float, float]:
        changes = self.totals @ np.abs(self.patterns)
        return changes[changes > 0].min(initial=np.inf) / 2, self._leverage(self.patterns / self.n)


class TwoSampleItems(ItemSample):
    """Patterns of answers, 0 or 1. The sides are the two samples."""

    @cached_property
    def _sizes(self) -> Floats:
        return np.array([self.first.sum(), self.n - self.first.sum()])

    @cached_property
    def _centred(self) -> Floats:
        constant = np.ptp(self.patterns, axis=0) == 0
        return (self.patterns - self.totals @ self.patterns / self.n) * ~constant

    def differences(self, tables: Floats) -> Floats:
        return ((self.totals - tables) / self._sizes[1] - tables / self._sizes[0]) @ self._centred

    @cached_property
    def null_covariance(self) -> Floats:
        return (self._centred.T * self.totals) @ self._centred / self._sizes.prod()

    def covariance(self, tables: Floats) -> Floats:
        total = 0.0
        for counts, size in zip((tables, self.totals - tables), self._sizes, strict=True):
            means = counts @ self._centred / size
            moments = (self._centred.T * counts[:, None]) @ self._centred / size
            total += (moments - means[:, :, None] * means[:, None]) / size
        return np.asarray(total)

    def shuffled(self, rng: np.random.Generator, size: int) -> Floats:
        if self.n >= _MOST_SHUFFLED:
            raise UnsupportedError("too many records to shuffle; use method='chi-squared'")
        totals = self.totals.astype(np.int64)
        return rng.multivariate_hypergeometric(totals, round(self._sizes[0]), size).astype(float)

    def _possible(self, tables: Floats) -> Floats:
        return tables[tables.sum(axis=1) == self._sizes[0]]

    def _dual(self) -> tuple[Floats, Floats, Floats]:
        shares = self._sizes / self.n
        rows = np.column_stack([2 * self.patterns - 1, np.ones(len(self.patterns))])
        return np.vstack([rows / shares[0], -rows / shares[1]]), np.array([[-1.0], [1.0]]), shares

    def _sparseness(self) -> tuple[float, float]:
        events = self.totals @ self.patterns
        rarer = np.minimum(events, self.n - events)[np.ptp(self.patterns, axis=0) > 0]
        fewest = rarer.min(initial=np.inf) * self._sizes.min() / self.n
        # The smaller sample's records weigh more in each difference.
        weight = (self._sizes**-3).sum() / self.n
        return fewest, weight * self._leverage(self._centred)
