"""Models of capture histories, each with its estimate of the number never caught."""

import math
from abc import abstractmethod
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import xlog1py, xlogy

from multiway.arrays import Floats, Mask
from multiway.errors import UnsupportedError
from multiway.models.base import ModelFamily
from multiway.models.loglinear import LoglinearFamily
from multiway.models.recapture.histories import Histories
from multiway.models.recapture.terms import Terms
from multiway.results.estimate import Estimates
from multiway.solvers.designs.dense_design import DenseDesign
from multiway.solvers.designs.design import Design
from multiway.solvers.estimable import undetermined
from multiway.solvers.loglinear.facial import facial_set
from multiway.solvers.loglinear.unseen import Completion, limit_of_unseen
from multiway.solvers.margins import ratio
from multiway.solvers.roots import bisect
from multiway.tables.table import Table

_HEAPS = 3


class CaptureFamily(ModelFamily):
    """What a population estimate needs of a model."""

    histories: Histories

    @property
    @abstractmethod
    def unseen(self) -> tuple[Floats, Floats]:
        """The number never caught in each stratum, and the covariance of its errors.

        It is infinite where the fit improves without end, and NaN where it is not identified.
        """

    @abstractmethod
    def deviance(self, unseen: float) -> float:
        """G² of the table completed with this many never caught."""


class ListFamily(LoglinearFamily, CaptureFamily):
    """A loglinear model of the observable cells, extended to those that are not."""

    def __init__(self, histories: Histories, terms: Terms) -> None:
        self.histories, self.terms = histories, terms
        names, self._matrix, self._mixing = terms.columns(histories)
        self._all_names = np.array(names)
        self.loglinear = not terms.constrained
        super().__init__(histories.table, DenseDesign(self._matrix), names)

    def _solve(self) -> None:
        if self.table is not self.histories.table:
            self.histories = replace(self.histories, table=self.table)
        if self.terms.constrained:  # the fit is that of the model without the terms held at zero
            kept = ~self._mixing | (self._within_constraints[1] > 1e-7)
            self._design = DenseDesign(self._matrix[:, kept])
            self._names = self._all_names[kept].tolist()
        super()._solve()

    @property
    def regular(self) -> bool:
        return not self.terms.constrained

    @cached_property
    def _within_constraints(self) -> tuple[float, Floats]:
        # Calling the first observable cell unseen, with its own count, fits the table as it is.
        cell = int(self.observed.argmax())
        others = self.histories.allowed & (np.arange(self.table.size) != cell)
        design, cells = DenseDesign(self._matrix), np.array([cell])
        fits = Completion(design, self.observed * others, others, cells, np.ones(1), self._mixing)
        return fits.fit(self.observed[cell])

    @cached_property
    def moments_hold(self) -> bool | None:
        """Whether the fit needs no negative heterogeneity term; None if it has none."""
        if not self.terms.heterogeneity:
            return None
        return self.terms.constrained or self._within_constraints[0] < self.g2 + 1e-4

    @cached_property
    def unseen(self) -> tuple[Floats, Floats]:
        cells = self.histories.unseen
        assert isinstance(self.design, DenseDesign)
        rows = self.design.array[cells]
        determined = ~undetermined(rows, self.span.null_space())
        counts = np.exp(rows @ self.parameters * determined) * determined
        slopes = rows * counts[:, None]
        covariance = np.diag(counts) + slopes @ self.covariance @ slopes.T

        def face_of(occupied: Mask, allowed: Mask) -> Mask:
            return facial_set(self.design, occupied.astype(float), allowed).cells

        known = self.face, self.observed > 0, self.histories.allowed
        for place in np.flatnonzero(~determined):
            counts[place] = limit_of_unseen(face_of, *known, cells[place])
            covariance[place, place] = np.nan
        return counts, covariance

    @cached_property
    def _completion(self) -> Completion:
        histories, counts = self.histories, self.unseen[0]
        guess = np.where(np.isfinite(counts), counts, histories.seen) + histories.seen * 1e-3
        guess *= np.linspace(1, 1.01, len(guess))  # equal strata would start on a saddle
        design = DenseDesign(self._matrix)
        bounded = self._mixing if self.terms.constrained else None
        return Completion(
            design, self.observed, histories.allowed, histories.unseen, guess, bounded
        )

    def deviance(self, unseen: float) -> float:
        counts, covariance = self.unseen
        if len(counts) == 1 or not unseen > counts.sum():
            return self._completion.fit(unseen)[0]
        # A surplus may be cheapest in a stratum whose estimate is loose, or has no error at all.
        looseness = np.nan_to_num(ratio(covariance.diagonal() - counts, counts**2), nan=np.inf)
        loosest = np.lexsort((self.histories.seen, -looseness))[:_HEAPS]
        return self._completion.fit(unseen, loosest)[0]

    def coefficients(self, coding: str, level: float) -> Estimates:
        """Effects of being caught, whatever the coding. Lists that never overlap give −∞."""
        estimates = super().coefficients(coding, level)
        empty = self.design.collect(self.observed) == 0
        overlap = self.design.gram(self.histories.allowed.astype(float))[np.ix_(empty, empty)]
        widest = (overlap >= overlap.diagonal()[:, None]).sum(axis=1) == 1
        estimates.estimate[np.flatnonzero(empty)[widest]] = -np.inf
        return estimates


class BehaviourFamily(CaptureFamily):
    """One chance of a first capture and another of a recapture, on occasions in order."""

    def __init__(self, histories: Histories) -> None:
        self.histories, self.table = histories, histories.table
        allowed, self._occasions = histories.allowed, len(histories.lists)
        if histories.strata or allowed.sum() < self.table.size - 1:
            raise UnsupportedError(
                "the behavioural model takes no strata or structural zeros; select each stratum"
            )
        waits, recaptures = histories.caught.argmax(axis=0), np.maximum(histories.captures - 1, 0)
        misses = self._occasions - 1 - waits - recaptures
        self._columns = np.column_stack([allowed, waits, recaptures]).astype(float)
        self._waited, caught = self.observed @ waits, self.observed @ recaptures
        self._chances_again = self.observed @ (recaptures + misses)
        self._again = caught / self._chances_again if caught else 0.0
        self._escape = self._solve_escape()
        first = self._escape ** np.arange(self._occasions)
        self._later = allowed * self._again**recaptures * (1 - self._again) ** misses
        self.fitted = self.table.with_counts(self.n * first[waits] / first.sum() * self._later)
        self.df = int(self.face.sum()) - self.span.rank
        self.n_parameters = 3

    def _solve_escape(self) -> float:
        """One less the chance of a first capture; 1 if first captures do not fall off."""
        steps, mean = np.arange(self._occasions), self._waited / self.n
        if not 0 < mean < steps.mean() * (1 - 1e-12):
            return float(mean > 0)
        return float(bisect(lambda q: q**steps @ (steps - mean) < 0, np.zeros(1), np.ones(1))[0])

    def refit(self, table: Table) -> "BehaviourFamily":
        return BehaviourFamily(replace(self.histories, table=table))

    @cached_property
    def design(self) -> Design:
        return DenseDesign(self._columns)

    @cached_property
    def _escape_variance(self) -> float:
        if not 0 < self._escape < 1:
            return math.nan
        steps = np.arange(self._occasions)
        spread = np.cov(steps, aweights=self._escape**steps, ddof=0)
        return float(self._escape**2 / (self.n * spread))

    @cached_property
    def unseen(self) -> tuple[Floats, Floats]:
        never = self._escape**self._occasions
        if never in (0, 1):
            return np.array([np.inf if never else 0.0]), np.array([[np.nan]])
        count = self.n * never / (1 - never)
        slope = count * self._occasions / (self._escape * (1 - never))
        variance = count + count**2 / self.n + slope**2 * self._escape_variance
        return np.array([count]), np.array([[variance]])

    def deviance(self, unseen: float) -> float:
        seen, occupied = self.n, self.observed > 0
        escapes, counts = self._waited + self._occasions * unseen, self.observed[occupied]
        first = seen / (seen + escapes)
        saturated = counts @ np.log(counts / (seen + unseen)) - xlog1py(unseen, seen / unseen)
        fitted = xlogy(seen, first) - xlog1py(escapes, seen / escapes)
        return float(2 * (saturated - fitted - counts @ np.log(self._later[occupied])))

    def coefficients(self, coding: str, level: float) -> Estimates:
        again = self._again if self._chances_again else math.nan
        variance = again * (1 - again) / (self._chances_again or 1)
        estimates, errors = (
            np.array([1 - self._escape, again]),
            np.sqrt([self._escape_variance, variance]),
        )
        return Estimates.wald("Chances", ["first capture", "recapture"], estimates, errors, level)
