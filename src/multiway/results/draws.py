"""Posterior draws from Markov chains, with their convergence checks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from multiway.arrays import Floats
from multiway.errors import UnsupportedError, check_level
from multiway.results.base import Result, plain
from multiway.results.estimate import Estimate, Estimates
from multiway.solvers.bayes.chain_checks import convergence
from multiway.text import Grid, Summary, number

_HIGHEST_R_HAT = 1.01
_LEAST_SIZE_PER_CHAIN = 100


def credible(title: str, names: Sequence[str], draws: Floats, level: float) -> Estimates:
    """Medians, standard deviations and equal-tailed intervals of draws by quantities."""
    check_level(level)
    quantiles = [0.5, (1 - level) / 2, (1 + level) / 2]
    median, lower, upper = np.quantile(draws, quantiles, axis=0, method="inverted_cdf")
    with np.errstate(over="ignore", invalid="ignore"):
        spread = draws.std(axis=0, ddof=1)
    return Estimates(title, names, median, spread, lower, upper, level, "equal-tailed credible")


@dataclass(frozen=True, repr=False, eq=False)
class Draws(Result):
    """Draws from a posterior. Index it by name for one quantity's median and interval.

    Attributes:
        values: chains by draws by quantities.
        divergences: the trajectories that were rejected as unstable.
    """

    title: str
    names: Sequence[str]
    values: Floats
    divergences: int = 0
    level: float = 0.95
    notes: tuple[str, ...] = ()

    @property
    def posterior(self) -> dict[str, Floats]:
        """Each quantity as chains by draws, which is the form that ArviZ reads."""
        return dict(zip(self.names, np.moveaxis(self.values, 2, 0), strict=True))

    @cached_property
    def estimates(self) -> Estimates:
        """Posterior medians, standard deviations and credible intervals."""
        return credible(self.title, self.names, np.concatenate(self.values), self.level)

    @cached_property
    def _checks(self) -> tuple[Floats, Floats]:
        return convergence(self.values)

    @property
    def r_hat(self) -> Floats:
        """Rank-normalised split R-hat of each quantity; near 1 when the chains agree."""
        return self._checks[0]

    @property
    def ess(self) -> Floats:
        """The bulk effective sample size of each quantity."""
        return self._checks[1]

    @property
    def converged(self) -> bool:
        """Whether R-hat is at most 1.01 and each chain is worth 100 independent draws."""
        enough = self.ess.min() >= _LEAST_SIZE_PER_CHAIN * len(self.values)
        return bool(enough and self.r_hat.max() <= _HIGHEST_R_HAT)

    def __getitem__(self, name: str) -> Estimate:
        return self.estimates[name]

    def to_arviz(self) -> Any:
        """The draws as ArviZ's own container."""
        try:
            import arviz
        except ImportError as error:
            raise UnsupportedError("this needs ArviZ: pip install arviz") from error
        return arviz.convert_to_dataset(self.posterior)

    def summary(self) -> Summary:
        grid = self.estimates.grid()
        checks = zip(grid.rows, self.r_hat, self.ess, strict=True)
        rows = [[*row, f"{r_hat:.3f}", number(round(ess))] for row, r_hat, ess in checks]
        header = ["", "median", "SD", *grid.header[0][3:], "R-hat", "ESS"]
        chains, draws, _ = self.values.shape
        state = "converged" if self.converged else "not yet converged, so ask for more samples"
        line = f"{chains} chains of {draws:,} draws, {self.divergences} divergent: {state}"
        return Summary(self.title, [Grid([header], rows), line], self.notes)

    def to_dict(self) -> dict[str, Any]:
        rows = self.estimates.to_dict()
        for row, r_hat, ess in zip(rows.values(), self.r_hat, self.ess, strict=True):
            row |= {"r_hat": r_hat, "ess": ess}
        names = ("title", "converged", "divergences", "level", "notes")
        return plain({name: getattr(self, name) for name in names} | {"estimates": rows})
