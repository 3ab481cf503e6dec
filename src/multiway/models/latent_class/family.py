"""The latent class model as a family: its solution, degrees of freedom and reference laws."""

import math
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from multiway.arrays import Floats, Integers, Mask
from multiway.errors import LimitError, UnsupportedError
from multiway.inference.p_values.bootstrap import MAX_REFIT_COST, resampled_p
from multiway.inference.p_values.monte_carlo import Simulation
from multiway.inference.p_values.tail_bounds import mixture_bound
from multiway.limits import fits_in_array
from multiway.models.latent_class.layout import Layout
from multiway.models.latent_class.storage import ClassSum
from multiway.models.patterns import TOO_SLOW, PatternFamily
from multiway.results.estimate import Estimates
from multiway.results.family import Family
from multiway.results.p_value import PValue
from multiway.solvers.cholesky import Cholesky
from multiway.solvers.designs.design import Design
from multiway.solvers.designs.sparse_design import SparseDesign
from multiway.solvers.estimable import undetermined
from multiway.solvers.latent.mixture import fit_mixture, gain_from_more_classes
from multiway.solvers.latent.mixture_information import (
    Logits,
    identified_parameters,
    invert_information,
)
from multiway.tables.storage import MISSING, Listed, row_keys
from multiway.tables.table import Table

_MOST_STARTS_IN_REFIT = 20


class LatentClassFamily(PatternFamily):
    """Items that are independent within classes, with a logit for membership."""

    def __init__(
        self, layout: Layout, classes: int, starts: int, seed: int, guess: Floats | None = None
    ) -> None:
        self.layout, self.classes, self.starts, self.seed = layout, classes, starts, seed
        self.table, self.data, self.fixed = layout.table, layout.responses, layout.covariates
        self.counts = self.data.counts
        self.solution = fit_mixture(
            self.data, classes, starts, seed, guess=guess, polish=guess is None
        )

    def refit(self, table: Table) -> "LatentClassFamily":
        layout = replace(self.layout, table=table)
        if layout.responses.covariates.shape[1] != self.data.covariates.shape[1]:
            return LatentClassFamily(layout, self.classes, self.starts, self.seed)
        starts = min(self.starts, _MOST_STARTS_IN_REFIT)
        return LatentClassFamily(layout, self.classes, starts, self.seed, self.solution.point)

    @property
    def regular(self) -> bool:
        return self.classes == 1

    @cached_property
    def has_gaps(self) -> bool:
        return bool(self.data.codes.min() < 0)

    @cached_property
    def chances(self) -> Floats:
        """Levels by classes; exactly zero for a level that no one gives."""
        given = self.data.level_counts[:, None] > 0
        return np.where(given, self.solution.point[: len(given)], 0.0)

    @cached_property
    def priors(self) -> Floats:
        """Groups by classes."""
        return self.data.priors(self.solution.point)

    @cached_property
    def posteriors(self) -> tuple[Floats, Floats]:
        """Each pattern's log chance given its covariates, and the chances of its classes."""
        return self.data.posteriors(self.solution.point)

    @cached_property
    def _strata(self) -> tuple[Integers, Integers]:
        """Patterns that share covariates and gaps: one of each kind, and each pattern's kind."""
        keys = self.data.groups
        if self.has_gaps:
            kinds = np.vstack([keys, self.data.codes < 0])
            keys = row_keys(kinds, (len(self.priors), *[2] * len(self.data.sizes)))
        _, first, stratum = np.unique(keys, return_index=True, return_inverse=True)
        return first, stratum

    @cached_property
    def expected_patterns(self) -> Floats:  # type: ignore[override]
        stratum = self._strata[1]
        return np.bincount(stratum, self.counts).astype(float)[stratum] * np.exp(self.posteriors[0])

    @cached_property
    def g2(self) -> float:
        if self.expected_patterns.min() > 1e-300:
            return self.divergence(0)
        stratum = self._strata[1]  # with many items the chances exist only as logarithms
        saturated = self.counts @ np.log(self.counts / np.bincount(stratum, self.counts)[stratum])
        return float(2 * (saturated - self.solution.loglik))

    @property
    def loglik(self) -> float:
        groups = self.data.group_counts
        return float(self.counts @ self.posteriors[0] + groups @ np.log(groups / self.n))

    @cached_property
    def fitted(self) -> Table:  # type: ignore[override]
        layout, data = self.layout, self.data
        complete = self.counts * (data.codes.min(axis=0) >= 0)
        complete *= self.table.n / (complete.sum() or 1.0)
        storage = ClassSum(
            self.table.shape,
            dict(zip(layout.items, np.split(self.chances, data.offsets[1:-1]), strict=True)),
            dict(zip(layout.covariates, layout.groups[0], strict=True)),
            np.bincount(data.groups, complete)[:, None] * self.priors,
        )
        return self.table.with_counts(storage)

    @cached_property
    def _level_numbers(self) -> Integers:
        return np.add.reduceat(1 * (self.data.level_counts > 0), self.data.offsets[:-1])

    @cached_property
    def _basis(self) -> Integers:
        """Independent columns of the membership logit."""
        columns = self.layout.terms[1]
        return np.sort(Cholesky(columns.T @ columns).independent)

    @property
    def nominal_parameters(self) -> int:
        """The free chances and membership coefficients."""
        chances = int((self._level_numbers - 1).sum()) * self.classes
        return chances + len(self._basis) * (self.classes - 1)

    @cached_property
    def rank(self) -> int:
        """How many functions of those parameters any data could determine."""
        return identified_parameters(self.data, self.classes, self.layout.terms[1][:, self._basis])

    @cached_property
    def n_parameters(self) -> int:  # type: ignore[override]
        """As in a loglinear model, the covariates' own margin is charged for."""
        if not self.layout.covariates:
            return self.rank + 1
        return self.rank + math.prod(len(np.unique(codes)) for codes in self.layout.groups[0])

    @cached_property
    def df(self) -> int:  # type: ignore[override]
        answered = self.data.codes[:, self._strata[0]].T >= 0
        cells = sum(math.prod(self._level_numbers[items].tolist()) - 1 for items in answered)
        return max(cells - self.rank, 0)

    @property
    def _negligible(self) -> float:
        return 1e-3 / float(np.clip(self.n, 100, 1e8))

    @cached_property
    def interior(self) -> Mask:
        """The chances that are not estimated as zero."""
        return self.chances > self._negligible

    @property
    def on_boundary(self) -> int:
        """How many chances of answers that do occur are estimated as zero."""
        return int((~self.interior)[self.data.level_counts > 0].sum())

    @cached_property
    def logits(self) -> Logits:
        """The parameters that are free at the estimate."""
        design = self.layout.terms[1][:, self._basis]
        return Logits(self.data, self.solution.point, design, self.interior)

    @cached_property
    def _uncertainty(self) -> tuple[Floats, Floats]:
        """The covariance of `logits`, and the directions in which the likelihood is flat."""
        inverse, flat = invert_information(self.logits.observed_information())
        if not self.table.weighted:
            return inverse, flat
        from multiway.inference.sampling import total_covariance

        rows = self.layout.rows.take(self.layout.rows.amounts > 0)
        pattern = np.unique(row_keys(rows.codes, rows.shape), return_inverse=True)[1]
        influence = self.logits.scores(self.data) @ inverse * (self.n / rows.amounts.sum())
        return total_covariance(rows, influence[pattern]), flat

    def errors(self, jacobian: Floats) -> Floats:
        """Standard errors of functions of `logits`; NaN for those that the data leave open."""
        if self.rank < self.nominal_parameters:
            return np.full(len(jacobian), np.nan)
        covariance, flat = self._uncertainty
        variances = np.einsum("ij,ij->i", jacobian @ covariance, jacobian)
        lost = (np.abs(jacobian @ flat) > 1e-4).any(axis=1)
        return np.where(lost, np.nan, np.sqrt(np.maximum(variances, 0)))

    def coefficients(self, coding: str, level: float) -> Estimates:
        """The log odds of each class against the first; levels are set against the first."""
        terms, columns, centres = self.layout.terms
        logs = self.data.covariates @ np.log(self.solution.point[self.data.offsets[-1] :])
        solved = np.linalg.lstsq(columns[:, self._basis], logs[:, 1:] - logs[:, :1])[0]
        uncentre = np.eye(len(terms))
        uncentre[0] -= centres
        contrasts = np.kron(uncentre, np.eye(self.classes - 1))
        kept = np.kron(uncentre[:, self._basis], np.eye(self.classes - 1))
        jacobian = np.hstack([np.zeros((len(kept), self.logits.first_membership)), kept])
        values, errors = kept @ solved.reshape(-1), self.errors(jacobian)
        lost = undetermined(contrasts, self._open_membership()) | np.isnan(errors)
        values[lost] = errors[lost] = np.nan
        names = [f"class {k}: {term}" for term in terms for k in range(2, self.classes + 1)]
        title = "Log odds of each class against class 1"
        return Estimates.wald(title, names, values, errors, level, self.interval_df)

    def _open_membership(self) -> Floats:
        """Changes of the coefficients that move no prior but those estimated as zero."""
        columns, live = self.layout.terms[1], 1.0 * (self.priors > self._negligible)
        spread = live[:, :, None] * (np.eye(self.classes) - (live / live.sum(1)[:, None])[:, None])
        gram = np.einsum("ga,gb,gkl->akbl", columns, columns, spread[:, 1:, 1:], optimize=True)
        return invert_information(gram.reshape(2 * [gram.shape[0] * gram.shape[1]]))[1]

    @cached_property
    def design(self) -> Design:
        self.check_design()
        layout, shape = self.layout, self.table.shape
        answers = np.indices((len(self.priors), *self.data.sizes)).reshape(
            len(layout.items) + 1, -1
        )
        group, codes = answers[0], np.zeros((len(shape), answers.shape[1]), dtype=int)
        codes[list(layout.items)] = answers[1:]
        codes[list(layout.covariates)] = layout.groups[0][:, group]
        every = replace(self.data, codes=answers[1:], counts=np.ones(len(group)), groups=group)
        columns = np.hstack([np.eye(len(self.priors))[group], self.logits.scores(every)])
        matrix = np.zeros((self.table.size, columns.shape[1]))
        matrix[np.ravel_multi_index(tuple(codes), shape)] = columns
        return SparseDesign(matrix)

    def simulate(self, rng: np.random.Generator) -> Table:
        if (
            not self.has_gaps
            and self.table.size < 2**6 * self.n
            and fits_in_array(self.table.shape)
        ):
            return super().simulate(rng)
        self.check_simulation()
        records = np.repeat(np.arange(len(self.counts)), np.rint(self.counts).astype(int))
        codes = self.layout.patterns[0].take(records, axis=1)
        classes = _draw(self.priors, self.data.groups[records], rng)
        items = np.split(self.chances, self.data.offsets[1:-1])
        for axis, chances in zip(self.layout.items, items, strict=True):
            codes[axis] = np.where(codes[axis] < 0, MISSING, _draw(chances.T, classes, rng))
        return self.table.with_counts(Listed(codes, np.ones(len(records)), self.table.shape))

    def p_value(self, power: float) -> PValue:
        if self.df == 0:
            return super().p_value(power)
        if self.table.weighted:
            try:
                self.check_design()
            except (UnsupportedError, LimitError):
                return PValue(None, "a design-based test needs complete records on few items")
            return super().p_value(power)
        # Chances estimated as zero make G² larger than its df suggest.
        return (
            self.bootstrap(power) if self.has_gaps or self.on_boundary else super().p_value(power)
        )

    @property
    def refit_cost(self) -> float:
        """The work of one refit, in the units of the bootstrap."""
        return 1e5 + 50 * self.data.codes.size * self.classes

    def contains(self, smaller: Family) -> bool | None:
        if not isinstance(smaller, LatentClassFamily):
            return None
        if smaller.layout.covariates != self.layout.covariates or smaller.classes > self.classes:
            return False
        columns = [family.layout.terms[1] for family in (self, smaller)]
        return bool(np.linalg.matrix_rank(np.hstack(columns)) == np.linalg.matrix_rank(columns[0]))

    def nested_p_value(self, larger: Family, df: int) -> PValue:
        if not isinstance(larger, LatentClassFamily) or larger.classes == self.classes:
            if self.has_gaps and not self.table.weighted:
                return self.bootstrap(0, larger)
            return super().nested_p_value(larger, df)
        if self.table.weighted:
            return PValue(None, "no design-based test compares numbers of classes; use BIC")
        return self.bootstrap(0, larger)

    def _bootstrap(
        self, power: float, larger: Family | None, simulation: Simulation | None
    ) -> PValue:
        if not (isinstance(larger, LatentClassFamily) and larger._only_adds_classes_to(self)):
            return super()._bootstrap(power, larger, simulation)
        classes, sizes = larger.classes, self.data.sizes
        if bound := mixture_bound(self.g2 - larger.g2, classes, sizes, self.data.group_counts):
            return bound
        cost = larger.refit_cost / 10
        if simulation is None and cost > MAX_REFIT_COST:
            return TOO_SLOW
        # The data get the same short search as the tables drawn, or the test would favour them.
        observed = self._gain(classes, None, self.table)
        gain = partial(self._gain, classes, observed)
        return resampled_p(self, gain, observed, cost, simulation or Simulation())

    def _only_adds_classes_to(self, smaller: "LatentClassFamily") -> bool:
        same_terms = np.array_equal(self.data.covariates, smaller.data.covariates)
        return same_terms and self.classes > smaller.classes

    def _gain(self, classes: int, target: float | None, table: Table) -> float:
        data = replace(self.layout, table=table).responses
        return gain_from_more_classes(data, self.solution.point, classes, self.seed, target)


def _draw(chances: Floats, rows: Integers, rng: np.random.Generator) -> Integers:
    """A category from each of the given rows of chances."""
    noise, drawn = rng.random(len(rows)), np.zeros(len(rows), dtype=int)
    for reached in chances.cumsum(axis=1).T[:-1]:
        drawn += noise >= reached[rows]
    return drawn
