"""Cochran-Mantel-Haenszel tests, and the trend tests that are special cases of them."""

import math
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from multiway.arrays import Floats
from multiway.errors import InputError, UnsupportedError, check_choice
from multiway.inference.delta import check_contrasts, wald_test, whitener
from multiway.inference.layout import Layout, Names, Scores, lay_out
from multiway.inference.p_values.monte_carlo import Simulation
from multiway.inference.p_values.reference import Null, Reference, untestable
from multiway.inference.p_values.trust import trusts_chi_squared
from multiway.limits import check_array
from multiway.results.test import Test
from multiway.solvers.exact.fourfold import departure, fitted_fourfold, informative
from multiway.solvers.exact.noncentral import ConditionalSum
from multiway.solvers.fibres.random_tables import random_tables
from multiway.solvers.margins import ratio
from multiway.solvers.parallel import DEFAULT_SEED
from multiway.tables.table import Table
from multiway.text import number

# Each alternative, and whether it scores the rows and the columns.
_ALTERNATIVES = {
    "general": ("general association", False, False),
    "row-means": ("differing row mean scores", False, True),
    "column-means": ("differing column mean scores", True, False),
    "correlation": ("correlation", True, True),
}


def cmh(
    table: Table,
    x: str | None = None,
    y: str | None = None,
    *,
    given: Names | None = None,
    statistic: str = "general",
    scores: Scores = None,
    correction: bool = False,
    method: str = "auto",
    samples: int | None = None,
    seed: int = DEFAULT_SEED,
    executor: Executor | None = None,
) -> Test:
    """The Cochran-Mantel-Haenszel test that `x` and `y` are independent in every stratum.

    Args:
        given: the variables that form the strata; by default all the others.
        statistic: "general"; "row-means", which scores `y`; "column-means", which scores `x`;
            or "correlation", which scores both.
        scores: by variable, a number for each level; by default 1, 2, ...
        correction: whether to correct for continuity, for 2×2 strata.
        method: "auto", "chi-squared", "simulate", or for 2×2 strata "exact".
    """
    check_choice("statistic", statistic, _ALTERNATIVES)
    layout = lay_out(table, x, y, given)
    alternative, *scored = _ALTERNATIVES[statistic]
    if scores and not any(scored):
        raise InputError("the general statistic uses no scores; choose another statistic")
    name = f"Cochran-Mantel-Haenszel test of {layout}, against {alternative}"
    reference = Reference(layout.table, method, Simulation(samples, seed, executor))
    return _test(name, layout, scored, scores, reference, correction=correction)


def linear_by_linear(
    table: Table,
    x: str | None = None,
    y: str | None = None,
    *,
    given: Names = (),
    scores: Scores = None,
    method: str = "auto",
    samples: int | None = None,
    seed: int = DEFAULT_SEED,
    executor: Executor | None = None,
) -> Test:
    """The test of a linear trend between ordered variables, M² = (n − 1) r².

    The options are those of `cmh`.
    """
    layout = lay_out(table, x, y, given)
    name = f"Linear-by-linear test of {layout}" + ("" if layout.given else ", (n − 1) r²")
    reference = Reference(layout.table, method, Simulation(samples, seed, executor))
    return _test(name, layout, [True, True], scores, reference)


def cochran_armitage(
    table: Table,
    x: str | None = None,
    y: str | None = None,
    *,
    scores: Scores = None,
    method: str = "auto",
    samples: int | None = None,
    seed: int = DEFAULT_SEED,
    executor: Executor | None = None,
) -> Test:
    """The test of a trend in a proportion over ordered levels, n r². Either variable is binary.

    The options are those of `cmh`.
    """
    layout = lay_out(table, x, y)
    if min(layout.occupied().counts.shape) > 2:
        raise InputError(f"one of {layout} must have two levels; otherwise use linear_by_linear")
    reference = Reference(layout.table, method, Simulation(samples, seed, executor))
    name = f"Cochran-Armitage trend test of {layout}, n r²"
    return _test(name, layout, [True, True], scores, reference, lost=0)


@dataclass(frozen=True)
class _Side:
    """The rows or the columns of the strata.

    Attributes:
        shares: strata by levels.
        contrasts: contrasts by levels.
        centred: strata by contrasts by levels, with mean zero in each stratum.
    """

    shares: Floats
    contrasts: Floats
    centred: Floats

    @classmethod
    def of(cls, totals: Floats, scores: Floats | None) -> "_Side":
        shares = ratio(totals, totals.sum(axis=1, keepdims=True))
        if scores is None:
            check_array((*totals.shape, totals.shape[1]))
            contrasts = np.delete(np.eye(totals.shape[1]), totals.sum(axis=0).argmax(), axis=0)
        else:
            contrasts = (scores - scores.min())[None] / (np.ptp(scores) or 1)
        # Measuring from the commonest level gives exact zeros where a contrast does not vary.
        shifted = contrasts - contrasts.T[totals.argmax(axis=1), :, None]
        return cls(shares, contrasts, shifted - shifted @ shares[:, :, None])

    @property
    def variances(self) -> Floats:
        return (self.centred * self.shares[:, None]) @ self.centred.transpose(0, 2, 1)

    def spreads(self, sizes: Floats) -> Floats:
        """Strata by groups: what turns a stratum's size into the counts that a statistic rests on.

        A single contrast counts as two groups, as uneven as its kurtosis implies.
        """
        if len(self.contrasts) > 1:
            return ratio(self.shares * (1 - self.shares), 1 - sizes @ self.shares / sizes.sum())
        second, fourth = ((self.centred[:, 0] ** k * self.shares).sum(axis=1) for k in (2, 4))
        spread = ratio(second**2, fourth + 3 * second**2)
        gap = math.sqrt(max(0.25 - sizes @ spread / sizes.sum(), 0))
        return ratio(spread[:, None], np.array([0.5 + gap, 0.5 - gap]))


def _test(
    name: str,
    layout: Layout,
    scored: list[bool],
    scores: Scores,
    reference: Reference,
    *,
    lost: int = 1,
    correction: bool = False,
) -> Test:
    """`lost` is taken from each stratum's size in the denominator of its variance."""
    layout = layout.complete("a test of independence").noting_fixed_strata()
    table, strata, notes = layout.table, layout.strata, list(layout.notes)
    values: list[Floats | None] = [None, None]
    for side, variable in enumerate((layout.x, layout.y)):
        if scored[side]:
            values[side], order = layout.scored(variable, scores)
            notes += order
    used = informative(strata) & (table.weighted | (strata.sum(axis=(1, 2)) > lost))
    if not table.weighted:
        strata = strata[used]
    fourfold = layout.occupied().counts.shape == (2, 2)
    if correction and (table.weighted or not fourfold):
        raise UnsupportedError("the continuity correction needs 2×2 strata of a simple sample")
    if not used.any():
        return untestable(name, (*notes, "the margins fix every cell"))
    sizes = strata.sum(axis=(1, 2))
    check_contrasts(int(np.where(scored, 1, np.subtract(strata.shape[1:], 1)).prod()), table)
    rows, columns = _Side.of(strata.sum(axis=2), values[0]), _Side.of(strata.sum(axis=1), values[1])
    excess = (rows.centred @ strata @ columns.centred.transpose(0, 2, 1)).sum(axis=0).ravel()
    if all(scored):
        notes += _direction(excess, rows, columns, sizes, layout)
    if table.weighted:
        gradient = np.einsum("kia,kjb->kabij", rows.centred, columns.centred)
        return wald_test(name, table, excess, gradient, tuple(notes))
    scaled = rows.variances * (sizes**2 / (sizes - lost))[:, None, None]
    variance = np.tensordot(scaled, columns.variances, (0, 0)).transpose(0, 2, 1, 3)
    standardise = whitener(variance.reshape(len(excess), -1))
    df, statistic = standardise.shape[1], float(np.square(excess @ standardise).sum())
    effective = rows.spreads(sizes).T * sizes @ columns.spreads(sizes)
    draw = partial(_draw, strata, rows.contrasts, columns.contrasts, excess, standardise)
    null = Null(statistic, df, trusts_chi_squared(effective, df), draw, strata.size + df * df / 100)
    if not fourfold or not df:
        return reference.test(name, null, tuple(notes))
    strata = layout.occupied().strata[used]
    null = replace(null, exact=lambda: ConditionalSum(strata).p_value("two-sided", mid_p=False))
    if correction:
        gap = abs(departure(strata, fitted_fourfold(strata, 1.0)).sum())
        statistic *= (1 - 0.5 / max(gap, 0.5)) ** 2
        notes.append("corrected for continuity")
    return reference.test(name, null, tuple(notes), statistic)


def _direction(
    excess: Floats, rows: _Side, columns: _Side, sizes: Floats, layout: Layout
) -> list[str]:
    spread = math.sqrt(sizes @ rows.variances[:, 0, 0] * (sizes @ columns.variances[:, 0, 0]))
    within = " within strata" if layout.given else ""
    return [f"correlation of the scores{within}: {number(excess[0] / spread)}"] if spread else []


def _draw(
    strata: Floats,
    rows: Floats,
    columns: Floats,
    excess: Floats,
    standardise: Floats,
    rng: np.random.Generator,
    size: int,
) -> Floats:
    tables = random_tables(strata.sum(axis=2), strata.sum(axis=1), size, rng)
    change = rows @ (tables.sum(axis=1) - strata.sum(axis=0)) @ columns.T
    return np.square((excess + change.reshape(size, -1)) @ standardise).sum(axis=1)
