"""The Dirichlet posterior of a table's cell probabilities, and of any measure of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import betaincinv

from multiway.arrays import Floats
from multiway.errors import InputError, check_choice, check_level, check_positive
from multiway.inference.layout import lay_out
from multiway.inference.measures import measure_functions as functions
from multiway.limits import check_limit
from multiway.models.bayes.checks import check_draws, check_sample
from multiway.results.base import Result, plain
from multiway.results.draws import credible
from multiway.results.estimate import Estimate
from multiway.solvers.parallel import DEFAULT_SEED
from multiway.tables.binary import default_comparison
from multiway.tables.export import cell_index
from multiway.tables.table import Table
from multiway.text import Summary, number

if TYPE_CHECKING:
    import pandas as pd

MAX_DRAWN_VALUES = 2**25
"""Draws times cells."""

_PRIOR_RECORDS = 2.0
_VALUES_AT_ONCE = 2**16
_TWO_BY_TWO = functions.FOURFOLD | functions.EFFECTS
_MEASURES = functions.NOMINAL | functions.ORDINAL | _TWO_BY_TWO | {"kappa": functions.kappa}


def posterior(table: Table, *, prior: float | None = None) -> "Posterior":
    """The posterior of the cell probabilities under a symmetric Dirichlet prior.

    Args:
        prior: what is added to each possible cell. By default two records are spread over the
            table: Jeffreys' prior for a 2×2 table, and no heavier for a large one.
    """
    check_sample(table)
    zeros = table.structural_zeros
    possible = np.ones(table.counts.shape) if zeros is None else 1.0 - zeros
    prior = _PRIOR_RECORDS / float(possible.sum()) if prior is None else prior
    check_positive("prior", prior)
    notes = (*table.notes, f"Dirichlet prior with {number(prior)} for each cell")
    return Posterior(table.with_counts(table.counts + prior * possible), notes)


@dataclass(frozen=True, repr=False, eq=False)
class Posterior(Result):
    """A Dirichlet distribution over the cell probabilities.

    Attributes:
        parameters: the counts plus the prior.
    """

    parameters: Table
    notes: tuple[str, ...] = ()

    @property
    def mean(self) -> Table:
        """The posterior mean of each probability."""
        return self.parameters.proportions()

    def cells(self, *, level: float = 0.95) -> "pd.DataFrame":
        """Each cell's posterior `mean`, with its exact credible limits `lower` and `upper`."""
        import pandas as pd

        check_level(level)
        own, total = self.parameters.counts.reshape(-1), self.parameters.total
        columns = {"mean": own / total}
        for name, tail in ("lower", (1 - level) / 2), ("upper", (1 + level) / 2):
            certain = (own == 0) | (own == total)
            columns[name] = np.where(certain, own / total, betaincinv(own, total - own, tail))
        return pd.DataFrame(columns, cell_index(self.parameters.levels))

    def draws(self, samples: int = 10_000, *, seed: int = DEFAULT_SEED) -> Floats:
        """Tables of probabilities, along a first axis."""
        check_draws(samples, seed)
        counts = self.parameters.counts
        check_limit("draws times cells", samples * counts.size, MAX_DRAWN_VALUES, "take a margin")
        amounts = np.random.default_rng(seed).standard_gamma(counts, (samples, *counts.shape))
        return amounts / amounts.sum(axis=tuple(range(1, amounts.ndim)), keepdims=True)

    def measure(
        self,
        measure: str | Callable[[Floats], float],
        x: str | None = None,
        y: str | None = None,
        *,
        level: float = 0.95,
        samples: int = 10_000,
        seed: int = DEFAULT_SEED,
    ) -> Estimate:
        """The posterior median, standard deviation and credible interval of a measure.

        Args:
            measure: a name as in `measures`, or "odds_ratio", "risk_ratio", "risk_difference"
                or "kappa", for the margin of `x` and `y`. Or a function of the whole table's
                probabilities.
        """
        notes: list[str] = []
        if callable(measure):
            name = getattr(measure, "__name__", "measure")
            values = np.array([measure(p) for p in self.draws(samples, seed=seed)], dtype=float)
        else:
            margin, notes = self._margin_for(measure, x, y)
            name = f"{measure} of {' and '.join(margin.variables)}"
            draws = Posterior(margin).draws(samples, seed=seed)
            parts = np.array_split(draws, min(draws.size // _VALUES_AT_ONCE + 1, samples))
            values = np.concatenate([_MEASURES[measure](part).value for part in parts])
        if values.ndim != 1:
            raise InputError("the measure must give one number for a table")
        if np.isnan(values).mean() > 0.001:
            raise InputError(f"{name} is undefined for some draws; use a heavier prior")
        estimate = credible(name, [name], values[~np.isnan(values), None], level)[name]
        return replace(estimate, notes=(*self.notes, *notes, f"{samples:,} draws; seed {seed}"))

    def _margin_for(self, measure: str, x: str | None, y: str | None) -> tuple[Table, list[str]]:
        check_choice("measure", measure, _MEASURES)
        layout = lay_out(self.parameters, x, y)
        table, notes = layout.table, list(layout.notes)
        rows, columns = table.levels.values()
        if min(table.shape) < 2:
            raise InputError(f"{measure} needs two levels of both {layout.x} and {layout.y}")
        if measure in _TWO_BY_TWO:
            if table.shape != (2, 2):
                raise InputError(f"{measure} needs a 2×2 table; select or merge levels")
            exposed, event = default_comparison(rows, columns)
            rows, columns = (
                labels if labels[0] == first else labels[::-1]
                for labels, first in ((rows, exposed), (columns, event))
            )
            table = table.order({layout.x: rows, layout.y: columns})
            notes.append(f"{layout.y}={event}, for {layout.x}={exposed} against {rows[1]}")
        elif measure in functions.ORDINAL:
            notes += table.require_order(*table.variables)
        elif measure == "kappa":
            if set(rows) != set(columns):
                raise InputError(f"kappa needs {layout.x} and {layout.y} to have the same levels")
            table = table.order({layout.y: rows})
        return table, notes

    def summary(self) -> Summary:
        title = "Posterior mean of the cell probabilities"
        return Summary(title, self.mean.summary().parts, self.notes)

    def to_dict(self) -> dict[str, Any]:
        table = self.parameters
        numbers = {"parameters": table.counts, "mean": self.mean.counts}
        return plain({"levels": table.levels, **numbers, "notes": self.notes})
