"""A model fitted to a table."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from multiway.arrays import Floats
from multiway.errors import InputError, LimitError, UnsupportedError, check_choice, listing
from multiway.limits import MAX_CALIBRATED_CELLS, MAX_CELLS, fits_in_array
from multiway.results.base import Result, plain
from multiway.results.estimate import Estimates
from multiway.results.family import Family
from multiway.results.notes import (
    empty_level_notes,
    fitted_as_zero,
    occupied_levels,
    zero_cell_notes,
)
from multiway.results.p_value import HasPValue, PValue, chi_squared_tail
from multiway.results.residuals import cooks_distance, residuals
from multiway.results.test import Test
from multiway.solvers.divergence import power_of
from multiway.tables.export import cell_index
from multiway.tables.table import Table
from multiway.tables.validation import as_names
from multiway.text import Grid, Summary, fixed, number, plural

if TYPE_CHECKING:
    import pandas as pd

# Past these sizes a summary or `to_dict` leaves out what is slow to find and too long to read.
_MOST_PARAMETERS_LISTED = 1_000
_MOST_CELLS_LISTED = 100_000


class Fit(HasPValue, Result):
    """A fitted model of any family. Whatever is costly is computed when first asked for.

    A family with quantities of its own subclasses this and extends `details` and `to_dict`.

    Attributes:
        model: a `Model`, or for other families a value that prints as a description.
        family: the solution, for the library's own layers.
    """

    def __init__(self, model: Any, family: Family, notes: Iterable[str] = ()) -> None:
        self.model = model
        self.family = family
        self._notes = tuple(notes)

    @property
    def table(self) -> Table:
        """The data, on the model's variables."""
        return self.family.table

    @cached_property
    def fitted(self) -> Table:
        """The expected counts, on the scale of `table.counts`."""
        fitted, table = self.family.fitted, self.table
        if table.weighted and fits_in_array(table.shape):
            return fitted.with_counts(fitted.counts * (table.total / table.n))
        return fitted

    @property
    def n(self) -> float:
        """The number of records used."""
        return self.family.n

    @property
    def g2(self) -> float:
        """The likelihood-ratio statistic G²."""
        return self.family.g2

    @cached_property
    def x2(self) -> float:
        """Pearson's X², over the facial set."""
        return self.family.divergence(1)

    @property
    def df(self) -> int:
        """Cells in the facial set, less the rank of the design on them."""
        return self.family.df

    @property
    def n_parameters(self) -> int:
        """The parameters that AIC and BIC charge for, the constant included."""
        return self.family.n_parameters

    @cached_property
    def p(self) -> PValue:
        """The p-value of G² with its method; see `p_value`, `p_method` and `p_error`."""
        return self.family.p_value(0)

    @property
    def asymptotic_p(self) -> float | None:
        """The textbook chi-squared tail of G²."""
        return chi_squared_tail(self.g2, self.df)

    @property
    def aic(self) -> float:
        """G² + 2p. For a weighted sample G² is first divided by the mean design effect."""
        return self._scaled_g2 + 2 * self.n_parameters

    @property
    def bic(self) -> float:
        """G² + p log n, with G² as in `aic`."""
        return self._scaled_g2 + self.n_parameters * math.log(self.n)

    @cached_property
    def _scaled_g2(self) -> float:
        return self.g2 / self.family.design_effect()

    @cached_property
    def loglik(self) -> float:
        """The sum of count times log fitted probability."""
        return self.family.loglik

    @cached_property
    def dissimilarity(self) -> float:
        """The share of records that would have to change cell for a perfect fit."""
        observed, expected = self.family.pairs
        return float(np.abs(observed - expected).sum() / (2 * observed.sum()))

    def power_divergence(self, statistic: str | float = 2 / 3) -> float:
        """The Cressie-Read statistic for a power λ, or for a name such as "freeman-tukey"."""
        return self.family.divergence(power_of(statistic))

    def test(self, statistic: str | float = "lr") -> Test:
        """The test of fit by any power divergence."""
        power = power_of(statistic)
        value = self.family.divergence(power)
        name = f"Fit of {self.model}, by the power divergence with λ = {power:.3g}"
        p = self.p if power == 0 else self.family.p_value(power)
        return Test(name, value, self.df, p, chi_squared_tail(value, self.df), self.notes)

    def probability(
        self, *variables: str, given: Mapping[str, object] | Iterable[str] = ()
    ) -> Table:
        """The fitted distribution of some variables.

        Args:
            given: levels to condition on, such as `{"Smoker": "yes"}`, or the names of variables
                for whose every combination the distribution is wanted.
        """
        if not isinstance(given, Mapping):
            names = as_names(given)
            return self.fitted.margin(*names, *variables).proportions(*names)
        self.table.axes([*variables, *given])
        within = self.fitted.margin(*variables, *given).select(given).margin(*variables)
        if not within.total:
            raise InputError("the fit gives the condition a probability of zero")
        return within.proportions()

    def residuals(self, kind: str = "pearson") -> "pd.Series":
        """Residuals by cell; NaN for a structural zero.

        Args:
            kind: "pearson", "deviance", "adjusted", "standardized-deviance", "freeman-tukey"
                or "raw".
        """
        return self._by_cell(residuals(self.family, kind), kind)

    def cells(self, kind: str = "adjusted") -> "pd.DataFrame":
        """Each cell's `observed` and `expected` count, `residual` and adjusted `p_value`."""
        frame = self._by_cell(self.table.counts.reshape(-1), "observed").to_frame()
        frame["expected"] = self.fitted.counts.reshape(-1)
        frame["residual"] = residuals(self.family, kind)
        frame["p_value"] = self.cell_p_values.to_numpy()
        return frame

    @cached_property
    def cell_p_values(self) -> "pd.Series":
        """Which cells differ from the model: p-values that allow for looking at every cell."""
        return self._by_cell(self.family.cell_p_values(), "p_value")

    @cached_property
    def leverage(self) -> "pd.Series":
        """How much each cell's fitted count follows its own observed count."""
        return self._by_cell(self.family.leverage(), "leverage")

    @property
    def influence(self) -> "pd.DataFrame":
        """Each cell's leverage, adjusted residual and Cook's distance."""
        frame = self.leverage.to_frame()
        frame["adjusted"] = residuals(self.family, "adjusted")
        frame["cooks_distance"] = cooks_distance(self.family, self.leverage.to_numpy())
        return frame

    @cached_property
    def coefficients(self) -> "pd.DataFrame":
        """`estimates()` as a frame with the columns `estimate`, `se`, `lower` and `upper`."""
        return self.estimates().to_frame()

    def estimates(self, coding: str = "sum", *, level: float = 0.95) -> Estimates:
        """The coefficients with Wald intervals; NaN for those that cannot be estimated.

        Args:
            coding: "sum" for effects that sum to zero, "reference" for contrasts with each
                variable's first level.
        """
        check_choice("coding", coding, ("sum", "reference"))
        return self.family.coefficients(coding, level)

    @cached_property
    def inestimable(self) -> tuple[str, ...]:
        """The coefficients that have no finite estimate."""
        estimates = self.estimates()
        return tuple(
            estimates.names[int(i)] for i in np.flatnonzero(~np.isfinite(estimates.estimate))
        )

    @property
    def zero_cells(self) -> list[tuple[str, ...]]:
        """The cells that could occur but are fitted as exactly zero."""
        labels = self.table.levels.values()
        cells = np.argwhere(fitted_as_zero(self.table, self.family.face))
        return [tuple(names[i] for names, i in zip(labels, cell, strict=True)) for cell in cells]

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What was left out or decided, and what the zeros did to the fit."""
        return (*self.table_notes(), *self._notes, *self.zero_notes())

    def describe(self) -> str:
        """One line with the variables and the number of records used."""
        return self.table.describe(self.n)

    def table_notes(self) -> tuple[str, ...]:
        """The notes that concern the data."""
        return self.table.notes

    def zero_notes(self) -> list[str]:
        """The notes on empty levels, cells fitted as zero and lost parameters."""
        if not fits_in_array(self.table.shape) or self.family.face.all():
            return []
        notes = empty_level_notes(self.table.levels, occupied_levels(self.table))
        notes += zero_cell_notes(self.table, self.family.face)
        if self._listed_estimates is not None and self.inestimable:
            lost = plural(len(self.inestimable), "coefficient")
            notes.append(f"{lost} cannot be estimated: {listing(self.inestimable, 8)}")
        return notes

    def comparable_with(self, others: Sequence["Fit"]) -> "Fit":
        """This fit as `compare` should see it. A regression refits on everyone's predictors."""
        return self

    def details(self) -> list[str | Grid]:
        """What a family prints below the common lines."""
        return []

    def summary(self) -> Summary:
        lines = [
            f"G² {fixed(self.g2)} on {number(self.df)} df, {self.p}",
            f"X² {fixed(self.x2)}, AIC {fixed(self.aic)}, BIC {fixed(self.bic)}, "
            f"dissimilarity {self.dissimilarity:.3f}, n = {number(self.n, 6)}",
        ]
        return Summary(str(self.model), [*lines, *self.details()], self.notes)

    def to_dict(self) -> dict[str, Any]:
        names = [
            "n",
            "g2",
            "x2",
            "df",
            "asymptotic_p",
            "aic",
            "bic",
            "loglik",
            "n_parameters",
            "dissimilarity",
            "notes",
        ]
        return plain(
            {
                "model": str(self.model),
                "levels": self.table.levels,
                **{name: getattr(self, name) for name in names},
                **self.p.to_dict(),
                "coefficients": self._listed_estimates,
                "fitted": self.fitted.counts if self.table.size <= _MOST_CELLS_LISTED else None,
            }
        )

    @cached_property
    def _listed_estimates(self) -> Estimates | None:
        huge = MAX_CALIBRATED_CELLS < self.table.size <= MAX_CELLS
        if self.n_parameters <= _MOST_PARAMETERS_LISTED and not huge:
            with suppress(UnsupportedError, LimitError):
                return self.estimates()
        return None

    def _by_cell(self, values: Floats, name: str) -> "pd.Series":
        import pandas as pd

        return pd.Series(values, cell_index(self.table.levels), name=name)
