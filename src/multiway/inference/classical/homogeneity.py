"""Tests that 2×2 strata share one odds ratio."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial

import numpy as np

from multiway.arrays import Floats, Mask
from multiway.errors import LimitError, check_choice
from multiway.inference.delta import check_contrasts, wald_test
from multiway.inference.layout import Layout, Names, lay_out
from multiway.inference.p_values.monte_carlo import Simulation, run_simulation
from multiway.inference.p_values.reference import Null, Reference, untestable
from multiway.results.p_value import PValue
from multiway.results.test import Test
from multiway.solvers.exact.budget import BUDGETS
from multiway.solvers.exact.fourfold import SIGNS, Cells, departure, fourfold_cells, pooled_effect
from multiway.solvers.exact.given_sum import GivenSum
from multiway.solvers.exact.surprise import cell_surprise
from multiway.solvers.exact.zelen_network import log_conditional_probability, zelen_tail
from multiway.solvers.margins import ratio
from multiway.solvers.parallel import DEFAULT_SEED
from multiway.tables.table import Table

_FIXED = "the margins and the common odds ratio leave nothing to test"
_CACHED = 2**13  # cells whose temporaries stay in the cache

# When chi-squared holds its level; `benchmarks/studies/classical_level.py` checks the rule.
_LEAST_VARIANCE = 1.25  # that of a stratum with 5 in each cell
_LARGEST_SHIFT = 0.06  # in standard deviations: it moves a 5% test to about 5.7%
_BRESLOW_DAY_BIAS = 1 / 16
_WOOLF_BIAS = 1 / 8


def breslow_day(
    table: Table,
    x: str | None = None,
    y: str | None = None,
    *,
    given: Names | None = None,
    tarone: bool = True,
    method: str = "auto",
    samples: int | None = None,
    seed: int = DEFAULT_SEED,
    executor: Executor | None = None,
) -> Test:
    """The Breslow-Day test of equal odds ratios.

    Args:
        given: the variables that form the strata; by default all the others.
        tarone: whether to apply Tarone's adjustment, without which the statistic is too large.
        method: "auto", "chi-squared" or "simulate".
    """
    layout = _strata(table, x, y, given)
    name = f"Breslow-Day{'-Tarone' * tarone} test of equal odds ratios of {layout}"
    reference = Reference(layout.table, method, Simulation(samples, seed, executor))
    if layout.table.weighted:
        return _design_based(name, layout)
    cells = fourfold_cells(layout.informative_strata)
    if (fit := _common_fit(cells)) is None:
        return untestable(name, (*layout.notes, _FIXED))
    statistic, df = float(_breslow_day(tarone, *fit)), len(cells[0]) - 1
    draw = partial(_draw, GivenSum(cells), partial(_refitted_breslow_day, tarone))
    null = Null(statistic, df, _trusted(fit[1], _BRESLOW_DAY_BIAS), draw, _cost(cells))
    return reference.test(name, null, layout.notes)


def woolf(
    table: Table,
    x: str | None = None,
    y: str | None = None,
    *,
    given: Names | None = None,
    method: str = "auto",
    samples: int | None = None,
    seed: int = DEFAULT_SEED,
    executor: Executor | None = None,
) -> Test:
    """Woolf's test of equal odds ratios. A stratum with a zero cell has no weight in it.

    The options are those of `breslow_day`.
    """
    layout = _strata(table, x, y, given)
    name = f"Woolf's test of equal odds ratios of {layout}"
    reference = Reference(layout.table, method, Simulation(samples, seed, executor))
    if layout.table.weighted:
        return _design_based(name, layout)
    layout, weighed = _without_zeros(layout)
    cells, df = fourfold_cells(layout.informative_strata), np.count_nonzero(weighed) - 1
    if df < 1 or (fit := _common_fit(cells)) is None:
        return untestable(name, (*layout.notes, _FIXED))
    trusted, draw = _trusted(fit[1], _WOOLF_BIAS), partial(_draw, GivenSum(cells), _woolf)
    null = Null(float(_woolf(cells)), int(df), trusted, draw, _cost(cells))
    return reference.test(name, null, layout.notes)


def zelen(
    table: Table,
    x: str | None = None,
    y: str | None = None,
    *,
    given: Names | None = None,
    method: str = "auto",
    samples: int | None = None,
    seed: int = DEFAULT_SEED,
    executor: Executor | None = None,
) -> Test:
    """Zelen's exact test of equal odds ratios. The statistic is the probability of the table.

    Args:
        given: the variables that form the strata; by default all the others.
        method: "auto" simulates past a fixed budget of work; "exact" insists; or "simulate".
    """
    check_choice("method", method, ("auto", "exact", "simulate"))
    simulation = Simulation(samples, seed, executor)
    layout = _strata(table, x, y, given)
    strata, notes = layout.exact("Zelen's test").informative_strata, layout.notes
    name = f"Zelen's test of equal odds ratios of {layout}"
    cells = fourfold_cells(strata)
    if _common_fit(cells) is None:
        return Test(name, 1.0, None, PValue(1.0, "exact"), None, (*notes, _FIXED))
    sampler = GivenSum(cells)
    distribution = sampler.distribution
    tilt = distribution.log_odds_ratio
    surprise = -log_conditional_probability(distribution, strata, tilt)
    p = None
    if method != "simulate":
        try:
            p = PValue(zelen_tail(distribution, tilt, surprise, BUDGETS[method]), "exact")
        except LimitError:
            if method == "exact":
                raise
            notes = (*notes, "too much work to enumerate; method='exact' insists")
    if p is None:
        gaps, _ = departure(cells, math.exp(tilt))
        statistic = partial(_surprise, _moved(cells, -gaps))
        draw, observed = partial(_draw, sampler, statistic), float(statistic(cells))
        p = run_simulation(draw, observed, _cost(cells), simulation, Null.scheme)
    return Test(name, math.exp(-surprise), None, p, None, notes)


def _strata(table: Table, x: str | None, y: str | None, given: Names | None) -> Layout:
    method = "a test of equal odds ratios"
    return lay_out(table, x, y, given).fourfold(method).complete(method).noting_fixed_strata()


def _without_zeros(layout: Layout) -> tuple[Layout, Mask]:
    positive = np.asarray(layout.strata.all(axis=(1, 2)))
    if count := np.count_nonzero(layout.informative & ~positive):
        layout = layout.noting(f"{count:,} of the strata have a zero cell, and so no weight")
    return layout, positive


def _common_fit(cells: Cells) -> tuple[Floats, Floats] | None:
    """Each stratum's departure from the common odds ratio, if there is anything to test."""
    if len(cells[0]) < 2:
        return None
    common = float(pooled_effect("odds_ratio", cells))
    return departure(cells, common) if 0 < common < math.inf else None


def _trusted(variances: Floats, bias: float) -> bool:
    """Whether chi-squared holds. Each stratum moves the mean by up to `bias` over its variance."""
    df, inverses = len(variances) - 1, 1 / variances
    coarse = np.count_nonzero(variances < (_LEAST_VARIANCE if df > 2 else 2 * _LEAST_VARIANCE))
    return bool(coarse <= df / 10 and bias * inverses.sum() <= _LARGEST_SHIFT * math.sqrt(2 * df))


def _cost(cells: Cells) -> float:
    return len(cells[0]) * (1 + math.sqrt(len(cells[0])) / 16)


def _moved(cells: Cells, moves: Floats) -> Cells:
    a, b, c, d = cells
    return a + moves, b - moves, c - moves, d + moves


def _draw(
    sampler: GivenSum, statistic: Callable[[Cells], Floats], rng: np.random.Generator, size: int
) -> Floats:
    moves = sampler.moves(rng, size)
    parts = np.array_split(moves, min(moves.size // _CACHED + 1, size))
    return np.concatenate([statistic(_moved(sampler.cells, part)) for part in parts])


def _surprise(fitted: Cells, cells: Cells) -> Floats:
    # Any positive means order the tables alike, if their odds ratios are equal.
    return np.sum(
        [cell_surprise(*pair).sum(axis=-1) for pair in zip(cells, fitted, strict=True)], 0
    )


def _refitted_breslow_day(tarone: bool, cells: Cells) -> Floats:
    return _breslow_day(tarone, *departure(cells, pooled_effect("odds_ratio", cells)[:, None]))


def _breslow_day(tarone: bool, gaps: Floats, variances: Floats) -> Floats:
    if tarone:
        gaps = gaps - variances * (gaps.sum(axis=-1) / variances.sum(axis=-1))[..., None]
    return np.vecdot(gaps, gaps / variances)


def _log_odds_ratios(cells: Cells) -> tuple[Floats, Floats]:
    """The logarithms and their weights; both are 0 in a stratum with a zero cell."""
    a, b, c, d = cells
    direct, crossed = a * d, b * c
    product = direct * crossed
    lacking = product == 0
    weights = product / ((a + d) * crossed + (b + c) * direct + lacking)
    return np.log((direct + lacking) / (crossed + lacking)) * ~lacking, weights


def _woolf(cells: Cells) -> Floats:
    logs, weights = _log_odds_ratios(cells)
    mean = ratio(np.vecdot(weights, logs), weights.sum(axis=-1))
    return np.vecdot(weights, (logs - mean[..., None]) ** 2)


def _design_based(name: str, layout: Layout) -> Test:
    layout, positive = _without_zeros(layout)
    strata = layout.strata
    check_contrasts(len(strata), layout.table)
    differences = np.diff(np.eye(len(strata))[positive], axis=0)
    gradient = np.einsum("kab,lk->kabl", ratio(SIGNS, strata), differences)
    logs, _ = _log_odds_ratios(fourfold_cells(strata))
    return wald_test(name, layout.table, differences @ logs, gradient, layout.notes)
