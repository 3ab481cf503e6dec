"""The odds ratios of a two-way table, or of each of its layers."""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from multiway.arrays import Floats, Shape
from multiway.errors import InputError, UnsupportedError, check_choice, check_level
from multiway.inference.delta import check_contrasts, wald_method
from multiway.inference.layout import Names, lay_out
from multiway.inference.measures import score_intervals
from multiway.inference.sampling import covariance, design_df
from multiway.limits import check_array, check_limit
from multiway.results.estimate import Estimates, wald_interval
from multiway.solvers.constraints.splits import split_kinds, splits
from multiway.solvers.exact.fourfold import SIGNS, fourfold_cells
from multiway.solvers.margins import ratio
from multiway.tables.table import Table

MAX_ODDS_RATIOS = 100_000


@dataclass(frozen=True, repr=False, eq=False)
class OddsRatios(Estimates):
    """Odds ratios by layer, by split of the rows and by split of the columns."""

    shape: Shape = ()

    @property
    def array(self) -> Floats:
        """The estimates as layers by row splits by column splits."""
        return self.estimate.reshape(self.shape)

    def to_dict(self) -> dict[str, Any]:
        about = {"name": self.title, "level": self.level, "method": self.method}
        return about | {"estimates": super().to_dict(), "notes": list(self.notes)}


def odds_ratios(
    table: Table,
    x: str | None = None,
    y: str | None = None,
    *,
    kind: str = "local",
    by: Names = (),
    method: str | None = None,
    level: float = 0.95,
) -> OddsRatios:
    """The (r − 1)(c − 1) odds ratios of `x` and `y`, in each layer of the variables `by`.

    Args:
        kind: "local", "global", "continuation" or "reverse-continuation"; or two of them, such
            as "local-global", the first for `x`.
        method: "score" (the default for a simple sample) or "wald".
    """
    check_level(level)
    check_choice("method", method or "wald", ("score", "wald"))
    layout = lay_out(table, x, y, by).occupied(keep=2)
    table, strata = layout.table, layout.strata
    order = table.require_order(layout.x, layout.y)
    shape = (len(strata), strata.shape[1] - 1, strata.shape[2] - 1)
    if not all(shape):
        raise InputError(f"odds ratios need two levels each of {layout.x} and {layout.y}")
    if method == "score" and table.weighted:
        raise UnsupportedError("a score interval needs a simple sample; use method='wald'")
    check_limit("odds ratios", int(np.prod(shape)), MAX_ODDS_RATIOS, "merge levels")
    check_array((max(shape[1:]),) * 2)
    rows, columns = (
        np.stack(splits(side, size), axis=1)
        for side, size in zip(split_kinds(kind), strata.shape[1:], strict=True)
    )
    pooled = np.einsum("iua,kab,jvb->kijuv", rows, strata, columns, optimize=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = (np.log(pooled) * SIGNS).sum(axis=(-2, -1)).ravel()
    errors = np.where(np.isfinite(logs), _log_errors(table, pooled, rows, columns), np.nan)
    if table.weighted or method == "wald":
        method = wald_method(table)
        limits = np.exp(wald_interval(logs, errors, level, design_df(table)))
    else:
        method = "score"
        limits = score_intervals.odds_ratio(*fourfold_cells(pooled.reshape(-1, 2, 2)), level)
    labels = [layout.stratum_names] if layout.given else []
    if shape[1:] != (1, 1) or not labels:
        labels += [_split_names(rows, table.levels[layout.x])]
        labels += [_split_names(columns, table.levels[layout.y])]
    notes = [*layout.notes, *order]
    if np.isnan(logs).any():
        notes.append("a ratio is undefined where its 2×2 table has an empty row or column")
    title = "Odds" if shape[1:] == (1, 1) else f"{kind.capitalize()} odds"
    return OddsRatios(
        f"{title} ratios of {layout}",
        ["; ".join(parts) for parts in product(*labels)],
        np.exp(logs),
        np.exp(logs) * errors,
        np.where(np.isnan(logs), np.nan, limits[0]),
        np.where(np.isnan(logs), np.nan, limits[1]),
        level,
        method,
        tuple(notes),
        shape,
    )


def _log_errors(table: Table, pooled: Floats, rows: Floats, columns: Floats) -> Floats:
    inverse = ratio(np.ones(1), pooled)
    if not table.weighted:
        return np.sqrt(inverse.sum(axis=(-2, -1))).ravel()
    check_contrasts(pooled.size // 4, table)
    within = np.einsum("iua,kijuv,jvb->kabij", rows, inverse * SIGNS, columns, optimize=True)
    gradient = np.einsum("kabij,kl->kablij", within, np.eye(len(pooled)))
    return np.sqrt(np.maximum(covariance(table, gradient).diagonal(), 0))


def _split_names(sides: Floats, labels: tuple[str, ...]) -> list[str]:
    def span(side: Floats) -> str:
        first, last = np.flatnonzero(side)[[0, -1]]
        return labels[first] if first == last else f"{labels[first]} to {labels[last]}"

    return [f"{span(below)} | {span(above)}" for below, above in sides]
