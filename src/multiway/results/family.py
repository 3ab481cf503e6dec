"""What a model family gives a `Fit`: its solution, and the means to simulate and refit."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from scipy.special import xlogy

from multiway.arrays import Axes, Floats, Mask
from multiway.errors import UnsupportedError
from multiway.limits import MAX_LEVERAGE_CELLS, check_limit, fits_in_array
from multiway.results.estimate import Estimates
from multiway.results.p_value import PValue
from multiway.solvers.designs.design import Design, Information, Span
from multiway.solvers.divergence import divergence
from multiway.solvers.margins import ratio, spread_margin
from multiway.tables.table import Table


class Family(ABC):
    """One model fitted to one table. It must pickle. Arrays over cells are flat, in C order.

    Attributes:
        table: the data, on the model's variables.
        fitted: the expected counts, summing to `table.n`; any storage will do.
        df: cells in the facial set, less the rank of the design on them.
        n_parameters: what AIC and BIC charge for, the constant included.
        fixed: the margin that sampling fixed: `()` for the total, None for Poisson sampling.
        loglinear: whether log(expected) is `offset` plus a linear function of `design`, so
            that conditioning on X'counts removes every parameter.
        offset: added to the linear predictor.
    """

    table: Table
    fitted: Table
    df: int
    n_parameters: int
    fixed: Axes | None = None
    loglinear: bool = False
    offset: Floats | None = None

    @abstractmethod
    def refit(self, table: Table) -> "Family":
        """The same model fitted to other counts on the same cells."""

    @abstractmethod
    def p_value(self, power: float) -> PValue:
        """The calibrated p-value of the power divergence."""

    @abstractmethod
    def nested_p_value(self, larger: "Family", df: int) -> PValue:
        """The calibrated p-value of the fall in G² from this model to a larger one."""

    @abstractmethod
    def cell_p_values(self) -> Floats:
        """For each cell, the chance under the model that some cell departs as far as it does."""

    @abstractmethod
    def residual_variance(self) -> Floats:
        """The variance of each Pearson residual: one less the leverage, for a simple sample."""

    @abstractmethod
    def design_effect(self) -> float:
        """What G² is divided by in AIC and BIC: 1, unless the sample is weighted."""

    def coefficients(self, coding: str, level: float) -> Estimates:
        """The model's parameters; `coding` is "sum" or "reference" where that has a meaning."""
        raise UnsupportedError("this model has no coefficients")

    def simulate(self, rng: np.random.Generator) -> Table:
        """A table drawn from the fit, with the same total or the same fixed margin."""
        expected = self.fitted.counts
        fixed = sorted(self.fixed or ())
        totals = spread_margin(expected, tuple(fixed))
        shares = np.moveaxis(ratio(expected, totals), fixed, range(len(fixed)))
        sizes = np.rint(totals).astype(np.int64).reshape(-1)
        drawn = rng.multinomial(sizes, shares.reshape(len(sizes), -1)).reshape(shares.shape)
        return self.table.with_counts(np.moveaxis(drawn, range(len(fixed)), fixed).astype(float))

    def contains(self, smaller: "Family") -> bool | None:
        """Whether every table of the other model obeys this one; None to find out by refitting."""
        return None

    def rank_beyond(self, smaller: "Family") -> int | None:
        """The df of the test of a nested model, for a family that cannot take it from `df`."""
        return None

    def is_regular_within(self, larger: "Family") -> bool:
        """Whether the fall in G² from this model to `larger` is chi-squared in large samples."""
        return self.regular and larger.is_regular_at(self)

    def is_regular_at(self, smaller: "Family") -> bool:
        """Whether every parameter is defined at a smaller model's fit, and none on a boundary."""
        return self.regular

    @property
    def regular(self) -> bool:
        """False where smaller models lie on a boundary or leave a parameter undefined."""
        return True

    @property
    def design(self) -> Design:
        """The derivative of log(expected) by the parameters: X itself for a loglinear model."""
        raise UnsupportedError("this model has no cell-by-cell linear approximation")

    @cached_property
    def observed(self) -> Floats:
        """The counts, on the scale of the sample."""
        return self.table.sample_counts.reshape(-1)

    @property
    def expected(self) -> Floats:
        """The fitted counts, on the same scale."""
        return self.fitted.counts.reshape(-1)

    @property
    def face(self) -> Mask:
        """The facial set: the cells with a positive fitted count."""
        return self.expected > 0

    @cached_property
    def span(self) -> Span:
        """The design on the facial set."""
        return self.design.span(self.face)

    @cached_property
    def information(self) -> Information:
        """The Poisson information at the fit."""
        return self.span.information(self.expected)

    def leverage(self) -> Floats:
        """The diagonal of the hat matrix."""
        advice = "take a margin, or use Pearson residuals"
        check_limit("cells for leverage", self.table.size, MAX_LEVERAGE_CELLS, advice)
        return self.information.leverage()

    def project(self, change: Floats) -> Floats:
        """The first-order change in the fitted counts when the counts change by `change`."""
        return self.information.project(change)

    @cached_property
    def pairs(self) -> tuple[Floats, Floats]:
        """Observed and expected counts. A table too large to hold pools its empty cells in one."""
        if fits_in_array(self.table.shape):
            return self.observed, self.expected
        codes, observed = self.table.cells()
        expected = self.fitted.storage.at(codes)
        return np.append(observed, 0), np.append(expected, max(self.table.n - expected.sum(), 0))

    def divergence(self, power: float) -> float:
        """The Cressie-Read statistic: G² for power 0, X² for power 1."""
        return divergence(*self.pairs, power)

    @cached_property
    def g2(self) -> float:
        """The likelihood-ratio statistic against the saturated model."""
        return self.divergence(0)

    @property
    def n(self) -> float:
        """The number of records that the fit used."""
        return self.table.n

    @property
    def loglik(self) -> float:
        """The sum of count times log fitted probability."""
        observed, expected = self.pairs
        return float(xlogy(observed, expected / self.n).sum())
