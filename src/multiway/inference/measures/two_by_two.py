"""The odds ratio, risk ratio and risk difference of a 2×2 table, or common to 2×2 strata."""

import math

import numpy as np

from multiway.arrays import Floats
from multiway.errors import UnsupportedError, check_choice, check_level
from multiway.inference.delta import NO_SPREAD, standard_error, wald_method
from multiway.inference.layout import Layout, Names, lay_out
from multiway.inference.measures import score_intervals
from multiway.inference.measures.measure_functions import mantel_haenszel
from multiway.inference.sampling import design_df
from multiway.results.estimate import Estimate, wald_interval
from multiway.solvers.exact.fourfold import Cells, fourfold_cells, pooled_effect
from multiway.solvers.exact.noncentral import ConditionalSum
from multiway.tables.binary import default_comparison
from multiway.tables.table import Table
from multiway.tables.validation import level_code

_POOLED_VARIANCES = {
    "odds_ratio": "Robins-Breslow-Greenland",
    "risk_ratio": "Greenland-Robins",
    "risk_difference": "Sato",
}


def odds_ratio(
    table: Table,
    x: str | None = None,
    y: str | None = None,
    *,
    given: Names = (),
    method: str | None = None,
    event: object = None,
    exposed: object = None,
    level: float = 0.95,
) -> Estimate:
    """The odds ratio of a 2×2 table; with `given`, the Mantel-Haenszel estimate over strata.

    Args:
        method: "score" (the default for one table of a simple sample) or "wald"; "exact" for
            the conditional estimate with Cornfield's interval, or "mid-p".
        event: the level of `y` whose odds are compared; by default yes, true or 1.
        exposed: the level of `x` in the numerator, with the same default. A variable without such
            a level follows the other's place, and if neither has one both are the first.
    """
    check_choice("method", method or "wald", ("score", "wald", "exact", "mid-p"))
    layout = lay_out(table, x, y, given).fourfold("an odds ratio")
    return _effect("odds_ratio", layout, method, event, exposed, level)


def risk_ratio(
    table: Table,
    x: str | None = None,
    y: str | None = None,
    *,
    given: Names = (),
    method: str | None = None,
    event: object = None,
    exposed: object = None,
    level: float = 0.95,
) -> Estimate:
    """The risk of `y` in one row over that in the other; with `given`, Mantel-Haenszel's.

    Args:
        method: "score" (the default for one table of a simple sample) or "wald".
        event: the level of `y` at risk, and `exposed` that of `x`, as for `odds_ratio`.
    """
    return _risk("risk_ratio", lay_out(table, x, y, given), method, event, exposed, level)


def risk_difference(
    table: Table,
    x: str | None = None,
    y: str | None = None,
    *,
    given: Names = (),
    method: str | None = None,
    event: object = None,
    exposed: object = None,
    level: float = 0.95,
) -> Estimate:
    """The risk of `y` in one row less that in the other. The options are those of `risk_ratio`."""
    return _risk("risk_difference", lay_out(table, x, y, given), method, event, exposed, level)


def _risk(
    effect: str, layout: Layout, method: str | None, event: object, exposed: object, level: float
) -> Estimate:
    check_choice("method", method or "wald", ("score", "wald"))
    layout = layout.fourfold(f"a {effect.replace('_', ' ')}")
    return _effect(effect, layout, method, event, exposed, level)


def _effect(
    effect: str, layout: Layout, method: str | None, event: object, exposed: object, level: float
) -> Estimate:
    check_level(level)
    layout.complete(f"the {effect.replace('_', ' ')}")
    table, x, y = layout.table, layout.x, layout.y
    levels = table.levels
    usual_row, usual_column = default_comparison(levels[x], levels[y])
    row = level_code(levels, x, usual_row if exposed is None else exposed)
    column = level_code(levels, y, usual_column if event is None else event)
    turned = np.s_[:, :: 1 - 2 * row, :: 1 - 2 * column]
    strata = layout.strata[turned]
    name = f"{effect.replace('_', ' ').capitalize()} of {layout}"
    rows = levels[x]
    comparison = f"{y} = {levels[y][column]}, in {x} = {rows[row]} against {rows[1 - row]}"
    notes = (*layout.notes, comparison)
    if method in ("exact", "mid-p"):
        layout.exact("the conditional odds ratio")
        name = f"Conditional {name[0].lower()}{name[1:]}"
        return _conditional(name, strata[layout.informative], method, level, notes)
    simple = not layout.given and not table.weighted
    if method == "score" and not simple:
        raise UnsupportedError("a score interval needs one table of a simple sample; use 'wald'")
    cells = fourfold_cells(strata if layout.is_full else strata[strata.any(axis=(1, 2))])
    value, is_ratio = float(pooled_effect(effect, cells)), effect != "risk_difference"
    if layout.given:
        name = f"Mantel-Haenszel {name[0].lower()}{name[1:]}"
    if math.isnan(value):
        why = "undefined, as a row or column is empty" + " in every stratum" * bool(layout.given)
        return Estimate(name, value, value, (value, value), level, "none", (*notes, why))
    if is_ratio and value in (0, math.inf):
        se = math.nan
    elif table.weighted:
        se = standard_error(table, mantel_haenszel(strata / table.n, effect).gradient[turned])
    else:
        se = math.sqrt(max(_variance(effect, cells, value), 0))
    if simple and method != "wald":
        method, limits = "score", getattr(score_intervals, effect)(*strata.ravel().tolist(), level)
    else:
        method = _POOLED_VARIANCES[effect] if layout.given else "Wald"
        method = wald_method(table) if table.weighted else method
        limits = _wald_limits(value, se or math.nan, is_ratio, level, design_df(table))
        notes = notes if se > 0 else (*notes, NO_SPREAD)
    return Estimate(name, value, se, (float(limits[0]), float(limits[1])), level, method, notes)


def _wald_limits(value: float, se: float, is_ratio: bool, level: float, df: float | None) -> Floats:
    if not is_ratio:
        return np.clip(wald_interval(value, se, level, df), -1, 1)
    with np.errstate(over="ignore"):
        return value * np.exp(wald_interval(0.0, se / (value or math.nan), level, df))


def _variance(effect: str, cells: Cells, value: float) -> float:
    """Variances that hold for few large strata and for many small ones; Wald's for one table."""
    a, b, c, d = cells
    first, second = a + b, c + d
    n = first + second
    if effect == "odds_ratio":
        weighted = (a * d + value * b * c) * (a + d + value * (b + c)) / n**2
        return float(weighted.sum() / (2 * (b * c / n).sum() ** 2))
    if effect == "risk_ratio":
        spread = (a * d * first + b * c * second) / n**2
        return float(value * spread.sum() / (c * first / n).sum() ** 2)
    slope = (first**2 * (c - d) - second**2 * (a - b)) / (2 * n**2)
    spread = value * slope + (a * d + b * c) / (2 * n)
    return float(spread.sum() / (first * second / n).sum() ** 2)


def _conditional(
    name: str, strata: Floats, method: str, level: float, notes: tuple[str, ...]
) -> Estimate:
    if not len(strata):
        notes = (*notes, "undefined, as the margins fix every cell")
        return Estimate(name, math.nan, math.nan, (0, math.inf), level, method, notes)
    log_estimate, log_se, lower, upper = ConditionalSum(strata).estimate(level, method == "mid-p")
    value, limits = math.exp(log_estimate), (math.exp(lower), math.exp(upper))
    return Estimate(name, value, value * log_se, limits, level, method, notes)
