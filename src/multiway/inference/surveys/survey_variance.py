"""The design-based covariance of a weighted table's counts, held as an operator.

Without a finite-population correction, clusters are taken as drawn with replacement within
strata, which errs on the side of caution.
"""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from multiway.arrays import Floats, Integers
from multiway.errors import UnsupportedError
from multiway.solvers.margins import ratio
from multiway.tables.storage import Listed
from multiway.tables.survey import Survey
from multiway.tables.table import Table


class TotalVariance:
    """The covariance V of the weighted totals of some groups of rows, such as cells.

    V = diag(own) + spread' spread - centres' centres. A row of `spread` is a cluster or a
    replicate, and a row of `centres` a stratum; records that are their own clusters make `own`.
    """

    def __init__(
        self, survey: Survey, groups: Integers, n_groups: int, *, same_total: bool = False
    ) -> None:
        def summed(values: Floats, units: Integers) -> Any:
            return sparse.csr_array((values, (units, groups)), (units.max() + 1, n_groups))

        self.totals = np.bincount(groups, survey.weights, n_groups).astype(float)
        self.own = np.zeros(n_groups)
        self.spread = self.centres = sparse.csr_array((0, n_groups))
        self._survey = survey
        if survey.replicates is not None:
            sums = [np.bincount(groups, weights, n_groups) for weights in survey.replicates.T]
            replicates = np.array(sums, dtype=float)
            if same_total:  # for shares, each replicate is first scaled to the sample's total
                replicates *= ratio(self.totals.sum(), replicates.sum(axis=1, keepdims=True))
            self.spread = (np.sqrt(survey.replicate_scale) * (replicates - self.totals).T).T
            return
        # A stratum may have a single cluster only if that is all of it, and then adds nothing.
        per_df = (survey.unsampled / np.maximum(survey.stratum_sizes - 1, 1))[survey.strata]
        inflation = survey.stratum_sizes[survey.strata] * per_df
        self.centres = summed(survey.weights * np.sqrt(per_df), survey.strata)
        if survey.clusters is None:
            self.own = np.bincount(groups, survey.squares * inflation, n_groups).astype(float)
        else:
            self.spread = summed(survey.weights * np.sqrt(inflation), survey.clusters)

    def along(self, values: Any) -> Floats:
        """values' V values, for a dense or sparse matrix with a row per group."""
        spread, centres = self.spread @ values, self.centres @ values
        covariance = spread.T @ spread - centres.T @ centres
        if self.own.any():
            covariance = covariance + values.T @ (sparse.diags_array(self.own) @ values)
        return covariance.toarray() if sparse.issparse(covariance) else np.asarray(covariance)

    def own_parts(self, values: Floats) -> float:
        """The sum over clusters of the square of each one's part in the trace of `along(values)`.

        It is a lower bound for records that are their own clusters, and 0 for replicates.
        """
        survey = self._survey
        if survey.clusters is None:
            # Pooled rows have lost Σw⁴, which by Hölder's inequality is at least (Σw²)³/(Σw)².
            fourths = self.own**2 * np.minimum(ratio(self.own, self.totals**2), 1)
            return float(fourths @ (values**2).sum(axis=1) ** 2)
        clusters, first = np.unique(survey.clusters, return_index=True)
        strata = survey.strata[first]
        means = (self.centres @ values)[strata] / np.sqrt(survey.stratum_sizes[strata, None])
        return float(((((self.spread @ values)[clusters] - means) ** 2).sum(axis=1) ** 2).sum())

    def times(self, values: Floats) -> Floats:
        """V values, for a vector."""
        spread, centres = self.spread @ values, self.centres @ values
        return self.own * values + self.spread.T @ spread - self.centres.T @ centres


class CountVariance:
    """The covariance of `table.sample_counts`, whose total is fixed at n."""

    def __init__(self, table: Table) -> None:
        rows = table.storage.listed().complete()
        self._of_totals = TotalVariance(
            survey_of(rows), rows.cell_numbers(), table.size, same_total=True
        )
        self._shares = self._of_totals.totals / table.total
        self._scale = (table.n / table.total) ** 2

    @cached_property
    def _with_total(self) -> Floats:
        return self._of_totals.times(np.ones(len(self._shares)))

    def along(self, gradient: Any) -> Floats:
        """gradient' V gradient, for a dense or sparse matrix with a row per cell."""
        means, with_total = gradient.T @ self._shares, gradient.T @ self._with_total
        cross = np.outer(means, with_total - means * self._with_total.sum() / 2)
        return self._scale * (self._of_totals.along(gradient) - cross - cross.T)

    def own_parts(self, gradient: Floats) -> float:
        """The sum over clusters of the square of each one's part in the trace of `along`."""
        centred = gradient - self._shares @ gradient
        return self._scale**2 * self._of_totals.own_parts(centred)

    def times(self, values: Floats) -> Floats:
        """V values, for a vector."""
        product = self._of_totals.times(values - self._shares @ values)
        return self._scale * (product - self._shares * product.sum())


def weighting_effect(rows: Listed) -> float:
    """Kish's design effect of unequal weights alone: 1 plus their squared variation."""
    survey = survey_of(rows)
    return float(rows.frequencies.sum() * survey.squares.sum() / survey.weights.sum() ** 2)


def survey_of(rows: Listed) -> Survey:
    """The design of weighted rows."""
    if rows.survey is None or not len(rows.frequencies):
        raise UnsupportedError("design-based errors need complete records with sampling weights")
    return rows.survey


def degrees_of_freedom(rows: Listed) -> int:
    """Clusters less strata, among those that these rows reach; or independent replicates less 1."""
    survey = survey_of(rows)
    if survey.replicates is not None:
        return max(int(np.linalg.matrix_rank(survey.replicates.T @ survey.replicates)) - 1, 1)
    strata = np.count_nonzero(np.bincount(survey.strata))
    if survey.clusters is None:
        return max(round(rows.frequencies.sum()) - int(strata), 1)
    return max(int(np.count_nonzero(np.bincount(survey.clusters)) - strata), 1)
