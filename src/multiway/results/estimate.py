"""Estimates with their standard errors and intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from scipy.special import ndtri, stdtrit

from multiway.arrays import Floats
from multiway.errors import InputError, check_level, unknown_name
from multiway.results.base import Result, plain
from multiway.text import Grid, Summary, number

if TYPE_CHECKING:
    import pandas as pd

Value = TypeVar("Value", float, Floats)


def wald_interval(
    estimate: Value, se: Value, level: float = 0.95, df: float | None = None
) -> tuple[Value, Value]:
    """The estimate, less and plus a normal quantile (Student's, given `df`) times its error."""
    check_level(level)
    upper_tail = (1 + level) / 2
    quantile = float(ndtri(upper_tail) if df is None else stdtrit(df, upper_tail))
    return estimate - quantile * se, estimate + quantile * se


@dataclass(frozen=True, repr=False)
class Estimate(Result):
    """One quantity with its standard error and interval; NaN, with a note, where undefined.

    Attributes:
        method: how the interval was found.
    """

    name: str
    estimate: float
    se: float
    interval: tuple[float, float]
    level: float = 0.95
    method: str = "Wald"
    notes: tuple[str, ...] = ()

    def summary(self) -> Summary:
        # A very precise estimate needs more digits to be told from its limits.
        precise = 0 < 1e3 * self.se < abs(self.estimate) < math.inf
        digits = min(int(math.log10(abs(self.estimate) / self.se)) + 2, 15) if precise else 4
        estimate, lower, upper = (number(v, digits) for v in (self.estimate, *self.interval))
        line = (
            f"{estimate} (SE {number(self.se)}), "
            f"{100 * self.level:g}% interval {lower} to {upper} ({self.method})"
        )
        return Summary(self.name, ["undefined" if math.isnan(self.estimate) else line], self.notes)


@dataclass(frozen=True, repr=False, eq=False)
class Estimates(Result):
    """Named quantities with standard errors and intervals; NaN where the data cannot tell.

    Index it by name for one `Estimate`.
    """

    title: str
    names: Sequence[str]
    estimate: Floats
    se: Floats
    lower: Floats
    upper: Floats
    level: float = 0.95
    method: str = "Wald"
    notes: tuple[str, ...] = ()

    @classmethod
    def wald(
        cls,
        title: str,
        names: Sequence[str],
        estimate: Floats,
        se: Floats,
        level: float = 0.95,
        df: float | None = None,
    ) -> "Estimates":
        """Estimates with symmetric intervals."""
        return cls(title, names, estimate, se, *wald_interval(estimate, se, level, df), level)

    def exponentiated(self, title: str) -> "Estimates":
        """Logarithms back on their own scale, with delta-method errors."""
        with np.errstate(over="ignore", invalid="ignore"):
            estimate, lower, upper = np.exp([self.estimate, self.lower, self.upper])
            columns = estimate, estimate * self.se, lower, upper
        return Estimates(title, self.names, *columns, self.level, self.method, self.notes)

    def __getitem__(self, name: str) -> Estimate:
        if name not in self.names:
            raise InputError(unknown_name("estimate", name, self.names))
        estimate, se, lower, upper = (float(c[self.names.index(name)]) for c in self._columns())
        return Estimate(name, estimate, se, (lower, upper), self.level, self.method)

    def to_frame(self) -> "pd.DataFrame":
        """A row per name, with `estimate`, `se`, `lower` and `upper`."""
        import pandas as pd

        return pd.DataFrame(np.transpose(self._columns()), list(self.names), list(_COLUMNS))

    def grid(self) -> Grid:
        """The same as text."""
        percent = f"{100 * self.level:g}%"
        rows = [[name, *map(number, row)] for name, *row in self._rows()]
        header = ["", "estimate", "SE", f"lower {percent}", f"upper {percent}"]
        return Grid([header], rows, caption=self.title)

    def summary(self) -> Summary:
        grid = self.grid()
        return Summary(self.title, [Grid(grid.header, grid.rows)], self.notes)

    def to_dict(self) -> dict[str, Any]:
        return {name: plain(dict(zip(_COLUMNS, row, strict=True))) for name, *row in self._rows()}

    def _columns(self) -> tuple[Floats, ...]:
        return self.estimate, self.se, self.lower, self.upper

    def _rows(self) -> "zip[tuple[Any, ...]]":
        return zip(self.names, *self._columns(), strict=True)


_COLUMNS = ("estimate", "se", "lower", "upper")
