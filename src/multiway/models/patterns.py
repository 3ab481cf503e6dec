"""What models of answer patterns share: tables too wide for an array, and missing answers."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from multiway.arrays import Floats
from multiway.errors import InputError, LimitError, UnsupportedError
from multiway.inference.p_values.bootstrap import (
    MAX_REFIT_COST,
    bootstrap_cost,
    bootstrap_p,
)
from multiway.inference.p_values.monte_carlo import Simulation
from multiway.limits import MAX_CELLS, check_limit, fits_in_array
from multiway.models.base import ModelFamily
from multiway.results.family import Family
from multiway.results.fit import Fit
from multiway.results.p_value import PValue
from multiway.results.sections import CellList
from multiway.tables.table import Table
from multiway.text import Summary, number, plural

if TYPE_CHECKING:
    import pandas as pd

MAX_DESIGN_ENTRIES = 2**24
"""Cells times parameters, for leverages, adjusted residuals and design-based tests of fit."""

SMALL_TABLE = 2**14
"""Cells up to which the fitted table is worked on whole."""

TOO_SLOW = PValue(None, "chi-squared is unsafe here, and a bootstrap too slow unasked")

_LONGEST_DF = 10**9


class PatternFamily(ModelFamily):
    """A family that is fitted to the distinct patterns, the incomplete ones too.

    Records with the same gaps form a table of their own, and G² and df add over these tables.

    Attributes:
        counts: the records with each pattern.
        expected_patterns: their fitted counts.
    """

    counts: Floats
    expected_patterns: Floats

    @property
    @abstractmethod
    def has_gaps(self) -> bool:
        """Whether some record in use lacks an answer."""

    @property
    def is_small(self) -> bool:
        """Whether the records are complete and the cells few."""
        return (
            not self.has_gaps and self.table.size <= SMALL_TABLE and fits_in_array(self.table.shape)
        )

    @property
    def n(self) -> float:
        total = float(self.counts.sum())
        return round(total) if abs(total - round(total)) < 1e-12 * total else total

    @cached_property
    def pairs(self) -> tuple[Floats, Floats]:
        """All cells of a small table; else the patterns that occur, and one cell for the rest."""
        if self.is_small:
            return self.observed, self.expected
        unseen = self.n - self.expected_patterns.sum()
        unseen = unseen if unseen > 1e-12 * self.n else 0.0
        return np.append(self.counts, 0), np.append(self.expected_patterns, unseen)

    def check_design(self) -> None:
        """Refuse to linearise the model cell by cell where that is invalid or too large."""
        if self.has_gaps:
            raise UnsupportedError(
                "leverages and adjusted residuals are not defined for a fit that uses incomplete "
                "records; Pearson residuals are"
            )
        entries = self.table.size * self.n_parameters
        advice = "look at a margin of the fitted table"
        check_limit("cells times parameters", entries, MAX_DESIGN_ENTRIES, advice)

    def check_simulation(self) -> None:
        """Refuse to draw tables record by record where that is invalid or too large."""
        self.table.require_whole_counts("simulation")
        check_limit("simulated answers", int(self.n) * len(self.table.shape), 4 * MAX_CELLS)

    def bootstrap(
        self, power: float, larger: Family | None = None, simulation: Simulation | None = None
    ) -> PValue:
        """The p-value of the divergence, or of its fall to `larger`, from refitted samples."""
        try:
            self.table.require_whole_counts("the parametric bootstrap")
            return self._bootstrap(power, larger, simulation)
        except (UnsupportedError, LimitError) as reason:
            return PValue(None, str(reason))

    def _bootstrap(
        self, power: float, larger: Family | None, simulation: Simulation | None
    ) -> PValue:
        cost = bootstrap_cost(self, larger)
        if simulation is None and cost > MAX_REFIT_COST:
            return TOO_SLOW
        return bootstrap_p(self, power, larger, simulation or Simulation())


def refuse_structural_zeros(table: Table, model: str) -> None:
    """These models give every pattern of answers a chance."""
    if table.structural_zeros is not None:
        raise UnsupportedError(f"{model} has no form for a table with structural zeros")


class PatternFit(Fit):
    """A fit that uses incomplete records, and whose table may have astronomically many cells."""

    family: PatternFamily

    def comparable_with(self, others: Sequence[Fit]) -> Fit:
        if self.family.has_gaps and any(abs(other.n - self.n) > 1e-6 for other in others):
            raise InputError(
                f"these fits use different records: that of {self.model} also uses incomplete "
                "ones; fit each model to table.complete()"
            )
        return self

    def table_notes(self) -> tuple[str, ...]:
        table = self.table
        if not table.incomplete:
            return table.notes
        notes = list(table.notes[:-1])
        if used := round(self.n - table.n, 6):
            notes.append(
                f"{plural(used, 'incomplete record')} used through the answers given; "
                "fitted counts and residuals cover the complete records"
            )
        if dropped := round(table.incomplete - used, 6):
            notes.append(f"{plural(dropped, 'record')} dropped for lack of any answer or covariate")
        return tuple(notes)

    @property
    def asymptotic_p(self) -> float | None:
        """The textbook chi-squared tail of G²."""
        return super().asymptotic_p if self.df < 1e300 else 1.0

    def summary(self) -> Summary:
        if self.df <= _LONGEST_DF:
            return super().summary()
        line = f"Too many cells for a test by G²; n = {number(self.n, 6)}"
        return Summary(str(self.model), [line, *self.details()], self.notes)


def pattern_list(title: str, frame: "pd.DataFrame") -> CellList:
    """A frame that is indexed by patterns, as a result; a missing answer is left blank."""
    import pandas as pd

    patterns = [tuple("" if pd.isna(label) else label for label in row) for row in frame.index]
    return CellList(
        title, frame.set_axis(pd.MultiIndex.from_tuples(patterns, names=frame.index.names))
    )
