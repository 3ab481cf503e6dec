"""What the regressions print, and the result of those that are no model of a table's cells."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtr, stdtr

from multiway.errors import UnsupportedError, listing
from multiway.results.base import Result, plain
from multiway.results.estimate import Estimates
from multiway.solvers.margins import ratio
from multiway.text import Grid, Summary, number, plural, probability

if TYPE_CHECKING:
    import pandas as pd


def slope_ratios(estimates: Estimates, title: str, is_slope: Sequence[bool]) -> Estimates:
    """The exponentials of some of the coefficients."""
    kept = np.flatnonzero(is_slope).tolist()
    columns = {key: getattr(estimates, key)[kept] for key in ("estimate", "se", "lower", "upper")}
    names = [estimates.names[i] for i in kept]
    return replace(estimates, names=names, **columns).exponentiated(title)


def coefficient_grid(estimates: Estimates, ratios: Estimates | None, df: float | None) -> Grid:
    """Each coefficient with its Wald test, then an interval: of its ratio, if there are ratios."""
    sizes = np.abs(ratio(estimates.estimate, estimates.se))
    tails = 2 * (ndtr(-sizes) if df is None else stdtr(df, -sizes))
    last = estimates if ratios is None else ratios
    shown = np.transpose([last.estimate, last.lower, last.upper])[:, ratios is None :]
    ends = {name: [*map(number, row)] for name, row in zip(last.names, shown, strict=True)}
    percent = f"{100 * estimates.level:g}%"
    header = [] if ratios is None else [ratios.title.lower().removesuffix("s")]
    header += [f"lower {percent}", f"upper {percent}"]
    blank = [""] * len(header)
    rows = [
        [
            name,
            number(value),
            number(se),
            probability(p if se > 0 else None),
            *ends.get(name, blank),
        ]
        for name, value, se, p in zip(
            estimates.names, estimates.estimate, estimates.se, tails, strict=True
        )
    ]
    return Grid([["", "estimate", "SE", "p", *header]], rows)


def lost_notes(estimates: Estimates) -> list[str]:
    """Name the coefficients that are NaN."""
    lost = [estimates.names[i] for i in np.flatnonzero(np.isnan(estimates.estimate)).tolist()]
    note = f"no finite estimate for {plural(len(lost), 'coefficient')}: {listing(lost, 8)}"
    return [note] if lost else []


@dataclass(frozen=True, repr=False, eq=False)
class Regression(Result):
    """Coefficients from a conditional, quasi- or mixed likelihood, or estimating equations.

    Attributes:
        equation: what the coefficients mean.
        n: the number of records used.
    """

    model: str
    equation: str
    n: float
    notes: tuple[str, ...]
    _estimates: Estimates
    _ratio: str

    @property
    def interval_df(self) -> float | None:
        """The df of Student's t in intervals; None for the normal."""
        return None

    def estimates(self, *, level: float = 0.95) -> Estimates:
        """The coefficients with Wald intervals; NaN for those with no finite estimate."""
        old = self._estimates
        return Estimates.wald(old.title, old.names, old.estimate, old.se, level, self.interval_df)

    @property
    def coefficients(self) -> "pd.DataFrame":
        """`estimates()` as a frame with the columns `estimate`, `se`, `lower` and `upper`."""
        return self.estimates().to_frame()

    def odds_ratios(self, *, level: float = 0.95) -> Estimates:
        """The exponentials of the slopes, for a binary response."""
        return self._ratios("odds", level)

    def rate_ratios(self, *, level: float = 0.95) -> Estimates:
        """The exponentials of the slopes, for a count."""
        return self._ratios("rate", level)

    def _is_slope(self) -> list[bool]:
        return [name != "intercept" for name in self._estimates.names]

    def _ratios(self, kind: str, level: float = 0.95) -> Estimates:
        if kind != self._ratio:
            raise UnsupportedError(f"this model has {self._ratio} ratios, not {kind} ratios")
        return slope_ratios(self.estimates(level=level), f"{kind.title()} ratios", self._is_slope())

    def details(self) -> list[str]:
        """What a kind of regression prints below the coefficients."""
        return []

    def summary(self) -> Summary:
        grid = coefficient_grid(self.estimates(), self._ratios(self._ratio), self.interval_df)
        parts: list[str | Grid] = [f"{self.equation}; n = {number(self.n, 6)}", grid]
        notes = [*self.notes, *lost_notes(self._estimates)]
        return Summary(self.model, [*parts, *self.details()], notes)

    def to_dict(self) -> dict[str, Any]:
        public = {f.name: getattr(self, f.name) for f in fields(self) if f.name[0] != "_"}
        ratios = {f"{self._ratio}_ratios": self._ratios(self._ratio)}
        return plain(public | {"coefficients": self.estimates()} | ratios)
