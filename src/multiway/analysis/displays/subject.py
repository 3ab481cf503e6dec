"""From a fit or a table, and a display's options, to the plain data that is drawn."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from multiway.analysis.displays.margins import FittedMargin
from multiway.errors import InputError, LimitError, UnsupportedError, check_choice
from multiway.formula.model import Model
from multiway.limits import check_limit
from multiway.models.fitting import fit as fit_model
from multiway.plots.cells import MAX_SPLITS, MAX_TILES, Cells
from multiway.plots.lettering import unquoted
from multiway.plots.shading import Shading
from multiway.results import residuals as residual_kinds
from multiway.results.fit import Fit
from multiway.tables.table import Table, check_table
from multiway.tables.validation import as_names
from multiway.text import number

SHADINGS = ("calibrated", "bonferroni", "classic", "none")

Names = str | Iterable[str] | None
ShadingOption = str | Sequence[float] | None
Order = str | Mapping[str, Iterable[object]] | None

_RESIDUAL_NAMES = {"pearson": "Pearson", "freeman_tukey": "Freeman-Tukey"}


def table_of(source: Fit | Table) -> Table:
    """The data behind a display."""
    if isinstance(source, Fit):
        return source.table if _is_wide(source) else source.table.complete()
    if not isinstance(source, Table):
        raise InputError(f"expected a Fit or a Table to draw, not {type(source).__name__}")
    check_table(source)
    return source


def names_in(table: Table, names: Names, otherwise: Iterable[str] = ()) -> tuple[str, ...]:
    """Checked variables, or `otherwise` if none are named."""
    axes = () if names is None else table.axes(names)
    return tuple(table.variables[axis] for axis in axes) or tuple(otherwise)


def check_tiles(table: Table, variables: Sequence[str]) -> None:
    """Refuse a margin that has too many cells to draw."""
    advice = "name fewer variables to draw, or merge levels"
    tiles = math.prod(table.shape[axis] for axis in table.axes(variables))
    check_limit("tiles", tiles, MAX_TILES, advice)
    check_limit("variables in one figure", len(variables), MAX_SPLITS, advice)


def fit_for(source: Fit | Table, generators: Iterable[Iterable[str]]) -> Fit:
    """The fit itself, or for a table the fit of the display's own model.

    A wide fit, which may have no complete record, gives its margin on that model's variables.
    """
    model = Model(tuple(map(tuple, generators)))
    if not isinstance(source, Fit):
        return fit_model(source, model)
    if _is_wide(source) and hasattr(source, "margin"):
        return source.margin(*(name for name in source.table.variables if name in model.variables))
    return source


def _is_wide(fit: Fit) -> bool:
    return not getattr(fit.family, "is_dense", True)


def statistics_line(fit: Fit) -> str:
    """G², df and n."""
    sample = " (weighted sample)" if fit.table.weighted else ""
    return f"G² = {fit.g2:,.2f} on {fit.df:,} df;  n = {number(fit.n, 6)}{sample}"


def fit_data(fit: Fit) -> dict[str, Any]:
    """What a heading says of a fit, for `to_dict`."""
    return {"model": str(fit.model), "g2": fit.g2, "df": fit.df, "n": fit.n}


def alternating(variables: Sequence[str], across: Names = None) -> tuple[bool, ...]:
    """Which variables run left to right: those named, or else every second one."""
    if across is None:
        return tuple(axis % 2 == 1 or len(variables) == 1 for axis in range(len(variables)))
    across = as_names(across)
    for name in across:
        check_choice("variable", name, variables)
    return tuple(name in across for name in variables)


def level_order(table: Table, variables: Sequence[str], order: Order) -> dict[str, tuple[str, ...]]:
    """The levels of some variables, in the order in which they are drawn."""
    if order is None:
        return {name: table.levels[name] for name in variables}
    if isinstance(order, Mapping):
        return dict(table.margin(variables).order(order).levels)
    from multiway.models import correspondence

    check_choice("order", order, ["correspondence"])
    return correspondence.level_order(table.margin(variables))


@dataclass(frozen=True)
class Judging:
    """How cells are compared with a model: the options `shading` and `residuals`, checked."""

    method: str
    residuals: str
    cuts: tuple[float, float] = (2, 4)

    @classmethod
    def of(cls, shading: ShadingOption, residuals: str | None) -> "Judging":
        """Naming a kind of residual asks for shading by its size, unless `shading` says more."""
        kind = str(residuals or "pearson").replace("-", "_").replace(" ", "_")
        check_choice("residual", kind, residual_kinds.KINDS)
        if shading is None:
            return cls("calibrated" if residuals is None else "classic", kind)
        if isinstance(shading, str):
            check_choice("shading", shading, SHADINGS)
            return cls(shading, kind)
        with suppress(TypeError, ValueError):
            light, dark = map(float, shading)
            if 0 < light < dark < math.inf:
                return cls("classic", kind, (light, dark))
        raise InputError(
            f"cut-offs are two rising positive numbers, such as (2, 4), not {shading!r}"
        )

    @property
    def residual_name(self) -> str:
        return _RESIDUAL_NAMES.get(self.residuals, self.residuals.replace("_", " "))

    def shading(self, scope: str = "all cells") -> Shading:
        """The rule for colours; `scope` is what the p-values allow for."""
        if self.method == "none":
            return Shading("none")
        meaning = "Red: fewer than the model expects. Blue: more."
        if self.method == "classic":
            return Shading("residuals", self.cuts, f"{meaning} By {self.residual_name} residual:")
        how = "Bonferroni p-values" if self.method == "bonferroni" else "P-values"
        return Shading("p_values", caption=f"{meaning} {how} allow for looking at {scope}.")

    def cells(self, fit: Fit, levels: Mapping[str, Sequence[str]]) -> Cells:
        """The cells of a fit, or of its margin on the variables of `levels`."""
        variables = tuple(name for name in fit.table.variables if name in levels)
        margin = FittedMargin(fit.family, variables)
        table, p_values = margin.table, None
        if self.method == "calibrated" and table is fit.table and fit.df > 0:
            with suppress(UnsupportedError, LimitError):
                p_values = fit.family.cell_p_values()
        if self.method in ("classic", "none"):
            p_values = np.full(table.size, np.nan)
        elif p_values is None:
            p_values = margin.cell_p_values() if fit.df > 0 else np.ones(table.size)
        impossible = table.structural_zeros
        return Cells(
            table.levels,
            table.counts,
            margin.expected.reshape(table.shape) * (table.total / table.n if table.weighted else 1),
            residual_kinds.residuals(margin, self.residuals).reshape(table.shape),
            p_values.reshape(table.shape),
            np.ones(table.shape, dtype=bool) if impossible is None else ~impossible,
            self.residual_name,
        ).arranged(levels)


@dataclass(frozen=True)
class Subject:
    """One fit with the cells of it that are drawn."""

    fit: Fit
    cells: Cells

    @classmethod
    def of(
        cls,
        source: Fit | Table,
        variables: Names,
        judging: Judging,
        order: Order = None,
        generators: Iterable[Iterable[str]] = (),
    ) -> "Subject":
        """A table alone gets the model `generators`, or else mutual independence."""
        table = table_of(source)
        names = names_in(table, variables, table.variables)
        check_tiles(table, names)
        fit = fit_for(source, list(generators) or [[name] for name in names])
        return cls(fit, judging.cells(fit, level_order(table, names, order)))

    @property
    def title(self) -> str:
        return unquoted(self.fit.model)

    @property
    def lines(self) -> list[str]:
        """What stands under the title."""
        hidden = len(self.fit.table.variables) - len(self.cells.levels)
        shown = f";  a margin of {len(self.cells.levels)} of its {len(self.fit.table.variables):,}"
        return [statistics_line(self.fit) + (f"{shown} variables" if hidden else "")]

    def data(self, shading: Shading) -> dict[str, Any]:
        """The numbers behind the picture."""
        return {**fit_data(self.fit), **self.cells.to_dict(), "shades": shading.steps(self.cells)}
