"""How far the cells of a margin depart from a model that was fitted to the whole table."""

from contextlib import suppress
from functools import cached_property

import numpy as np
from scipy.special import gammainc, gammaincc, ndtr, ndtri, stdtr

from multiway.arrays import Floats
from multiway.errors import LimitError, UnsupportedError
from multiway.inference.sampling import covariance
from multiway.results.family import Family
from multiway.solvers.margins import ratio, spread_shape

# Exact variances cost a pass over the table for each cell of the margin. Past this many cells
# in all, the variance is the one that ignores the fitting, which is larger.
_MOST_WORK = 5_000_000

_EXACT_FIT = 1e-9


class FittedMargin:
    """Observed and fitted counts on some variables, flat and on the scale of the sample."""

    def __init__(self, family: Family, variables: tuple[str, ...]) -> None:
        self._family = family
        self._whole = variables == family.table.variables
        self.table = family.table if self._whole else family.table.complete().margin(variables)
        self.observed = self.table.sample_counts.reshape(-1)
        self.expected = family.fitted.margin(variables).counts.reshape(-1)

    def residual_variance(self) -> Floats:
        """The variance of each Pearson residual."""
        return self._variance

    def cell_p_values(self) -> Floats:
        """Bonferroni's bound, from tails that stay sound for small counts. Nothing is simulated.

        The Poisson tail becomes a normal score, which is then put on the scale of the residual.
        """
        free = (self._variance > _EXACT_FIT) & (self.expected > 0)
        observed, expected = self.observed[free], self.expected[free]
        tails = np.where(
            observed > expected, gammainc(observed, expected), gammaincc(observed + 1, expected)
        )
        scores = np.minimum(ndtri(tails), 0) / np.sqrt(self._variance[free])
        df = getattr(self._family, "interval_df", None)
        tails = ndtr(scores) if df is None else stdtr(df, scores)
        p_values = np.ones(len(free))
        p_values[free] = np.minimum(2 * free.sum() * tails, 1)
        return p_values

    @cached_property
    def _variance(self) -> Floats:
        with suppress(UnsupportedError, LimitError):
            if self._whole:
                return self._family.residual_variance()
            if self._family.table.size * self.table.size <= _MOST_WORK:
                return self._variance_after_fitting()
        variance = 1 - self.expected / self.expected.sum()
        if self.table.weighted and self.table.size**2 <= _MOST_WORK:
            by_design = covariance(self.table, np.eye(self.table.size)).diagonal()
            return np.maximum(variance, ratio(by_design, self.expected))
        return variance * max(self._family.design_effect(), 1)

    def _variance_after_fitting(self) -> Floats:
        family, table = self._family, self._family.table
        axes = table.axes(self.table.variables)
        numbers = np.arange(self.table.size).reshape(self.table.shape).transpose(np.argsort(axes))
        owner = np.broadcast_to(numbers.reshape(spread_shape(table.shape, axes)), table.shape)
        members = (owner.reshape(-1) == np.arange(self.table.size)[:, None]).astype(float)
        fitted = family.expected
        # Each row is the derivative of one residual of the margin by the counts of the table.
        slopes = members - [ratio(family.project(fitted * row), fitted) for row in members]
        variance = slopes**2 @ fitted
        if table.weighted:  # an empty cell shows the design no variance, so this is only raised
            variance = np.maximum(variance, covariance(table, slopes.T).diagonal())
        return ratio(variance, self.expected)
