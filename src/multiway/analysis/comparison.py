"""Fits of one table, side by side."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from multiway.errors import InputError, listing
from multiway.formula.model import Model
from multiway.inference.nesting import is_nested, nested_test
from multiway.results.base import Result, plain
from multiway.results.fit import Fit
from multiway.results.p_value import HasPValue, PValue
from multiway.results.test import Test
from multiway.tables.table import Table
from multiway.text import Grid, Summary, fixed, number

if TYPE_CHECKING:
    import pandas as pd

_LONGEST_NAME = 100


def compare(*fits: Fit | Iterable[Fit] | Mapping[str, Fit]) -> "Comparison":
    """Set fits of one table side by side, with a test wherever one is nested in another.

    Each fit is tested against the nearest earlier one that it contains or lies within. Give
    the fits one by one, as a list, or as a mapping from names to fits.
    """
    named: list[tuple[str, Any]] = []
    for given in fits:
        if isinstance(given, Mapping):
            named += given.items()
        else:
            named += [("", f) for f in (given if isinstance(given, list | tuple) else [given])]
    if not named or not all(isinstance(fit, Fit) for _, fit in named):
        raise InputError("compare takes one or more fits, such as those that fit(...) returns")
    originals = [fit for _, fit in named]
    rows: list[Row] = []
    for name, original in named:
        fit = original.comparable_with(originals)
        if rows:
            _check_same_table(rows[0].fit.table, fit.table)
        rows.append(Row(name or str(fit.model), fit, tuple(row.fit for row in rows)))
    return Comparison(tuple(rows))


def _short_name(row: "Row") -> str:
    """A long model goes by its order if it holds every term of one, and is otherwise cut."""
    if len(row.name) <= _LONGEST_NAME:
        return row.name
    model = row.fit.model
    if isinstance(model, Model) and row.name == str(model) and not model.terms:
        order, *others = set(map(len, model.generators))
        if not others and len(model.generators) == math.comb(len(model.variables), order):
            return f"all {order}-way terms"
    return f"{row.name[: _LONGEST_NAME // 2]} … {row.name[-_LONGEST_NAME // 2 :]}"


def _check_same_table(first: Table, other: Table) -> None:
    if first.variables != other.variables:
        raise InputError(
            f"these are fits of different tables, one of {listing(first.variables)} and one of "
            f"{listing(other.variables)}; a model sums out the variables that it does not name, "
            "so name every variable in each"
        )
    if first != other or first.weighted != other.weighted:
        raise InputError("these are fits of different tables: their levels or counts differ")


@dataclass(frozen=True, repr=False, eq=False)
class Row(HasPValue, Result):
    """One fit of a comparison. `p_value` is that of the nested test, unlike `fit.p_value`."""

    name: str
    fit: Fit
    _earlier: tuple[Fit, ...]

    @cached_property
    def _nesting(self) -> tuple[int, Fit, Fit] | None:
        for place, other in reversed(list(enumerate(self._earlier))):
            for smaller, larger in (other, self.fit), (self.fit, other):
                if is_nested(smaller.family, larger.family):
                    return place, smaller, larger
        return None

    @property
    def versus(self) -> int | None:
        """The position, from 0, of the row that this one is tested against."""
        return None if self._nesting is None else self._nesting[0]

    @cached_property
    def test(self) -> Test | None:
        """The nested test, if there is one."""
        return None if self._nesting is None else nested_test(*self._nesting[1:])

    @property
    def p(self) -> PValue:
        """The nested test's p-value with its method."""
        return self.test.p if self.test else PValue(None, "not nested with an earlier model")

    def summary(self) -> Summary:
        return self.test.summary() if self.test else Summary(self.name, [str(self.p)])

    def to_dict(self) -> dict[str, Any]:
        fit, test = self.fit, self.test
        return plain(
            {
                "name": self.name,
                "model": str(fit.model),
                **{name: getattr(fit, name) for name in ("g2", "df", "aic", "bic")},
                "fit_p_value": fit.p_value,
                "fit_p_method": fit.p_method,
                "versus": self.versus,
                "delta_g2": test and test.statistic,
                "delta_df": test and test.df,
                "asymptotic_p": test and test.asymptotic_p,
                **self.p.to_dict(),
            }
        )


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """Fits of one table, in the order given. Index it or iterate over it for its rows."""

    rows: tuple[Row, ...]
    notes: tuple[str, ...] = ()

    @property
    def fits(self) -> tuple[Fit, ...]:
        """The fits."""
        return tuple(row.fit for row in self.rows)

    @property
    def best(self) -> Fit:
        """The fit with the lowest BIC."""
        return min(self.fits, key=lambda fit: fit.bic)

    def __getitem__(self, position: int) -> Row:
        return self.rows[position]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self.rows)

    def to_frame(self) -> "pd.DataFrame":
        """A row per fit."""
        import pandas as pd

        return pd.DataFrame([row.to_dict() for row in self.rows])

    def grid(self) -> Grid:
        """The comparison as text; rows are numbered from 1."""
        header = ["", "model", "G²", "df", "p", "AIC", "BIC", "versus", "ΔG²", "Δdf", "p"]
        lines = []
        for place, row in enumerate(self.rows, start=1):
            fit, nested = row.fit, [""] * 4
            if row.test and row.versus is not None:
                fall = fixed(row.test.statistic), number(row.test.df)
                nested = [str(row.versus + 1), *fall, row.p.brief()]
            goodness = fixed(fit.g2), number(fit.df), fit.p.brief()
            scores = fixed(fit.aic), fixed(fit.bic)
            lines.append([str(place), _short_name(row), *goodness, *scores, *nested])
        return Grid([header], lines, stubs=2)

    def summary(self) -> Summary:
        best = self.fits.index(self.best)
        p_values = [p for row in self.rows for p in (row.fit.p, row.p) if p.value is not None]
        methods = sorted({re.split("[,:;]", p.method)[0] for p in p_values})
        notes = [f"p-values: {'; '.join(methods)}"] if {*methods} - {"chi-squared"} else []
        parts: list[str | Grid] = [self.grid(), f"Lowest BIC: {best + 1}, {self.rows[best].name}"]
        return Summary(self.best.describe(), parts, [*self.best.table_notes(), *self.notes, *notes])

    def to_dict(self) -> dict[str, Any]:
        return plain({"rows": self.rows, "best": str(self.best.model), "notes": self.notes})
