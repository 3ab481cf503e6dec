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
from multiway.inference.measures.measure_functions import mantel_haenszel
from multiway.inference.p_values.monte_carlo import Simulation, run_simulation
from multiway.inference.p_values.reference import Null, Reference, untestable
from multiway.inference.p_values.trust import trusts_chi_squared
from multiway.results.p_value import PValue
from multiway.results.test import Test
from multiway.solvers.exact.fourfold import SIGNS, departure, fitted_fourfold, informative
from multiway.solvers.exact.noncentral import ConditionalSum
from multiway.solvers.exact.surprise import table_surprise
from multiway.solvers.margins import ratio
from multiway.solvers.parallel import DEFAULT_SEED
from multiway.tables.table import Table

_FIXED = "the margins and the common odds ratio leave nothing to test"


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
    layout, used = _strata(table, x, y, given)
    name = f"Breslow-Day{'-Tarone' * tarone} test of equal odds ratios of {layout}"
    reference = Reference(layout.table, method, Simulation(samples, seed, executor))
    if layout.table.weighted:
        return _design_based(name, layout, used)
    return _test(name, layout, used, used, partial(_breslow_day, tarone), reference)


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
    layout, used = _strata(table, x, y, given)
    name = f"Woolf's test of equal odds ratios of {layout}"
    reference = Reference(layout.table, method, Simulation(samples, seed, executor))
    if layout.table.weighted:
        return _design_based(name, layout, used)
    layout, weighed = _without_zeros(layout, used)
    return _test(name, layout, used, weighed, _woolf, reference)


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
    from multiway.solvers.exact.paths import BUDGETS
    from multiway.solvers.exact.zelen_network import log_conditional_probability, zelen_tail

    check_choice("method", method, ("auto", "exact", "simulate"))
    simulation = Simulation(samples, seed, executor)
    layout, used = _strata(table, x, y, given)
    strata, notes = layout.exact("Zelen's test").strata[used], layout.notes
    name = f"Zelen's test of equal odds ratios of {layout}"
    if not 0 < _common_odds_ratio(strata) < math.inf or len(strata) < 2:
        return Test(name, 1.0, None, PValue(1.0, "exact"), None, (*notes, _FIXED))
    distribution = ConditionalSum(strata)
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
        statistic = partial(_surprise, fitted_fourfold(strata, math.exp(tilt)))
        draw = partial(_draw, distribution, statistic)
        observed = float(statistic(strata))
        p = run_simulation(draw, observed, _cost(strata), simulation, Null.scheme)
    return Test(name, math.exp(-surprise), None, p, None, notes)


def _strata(table: Table, x: str | None, y: str | None, given: Names | None) -> tuple[Layout, Mask]:
    method = "a test of equal odds ratios"
    layout = lay_out(table, x, y, given).fourfold(method).complete(method).noting_fixed_strata()
    return layout, informative(layout.strata)


def _without_zeros(layout: Layout, used: Mask) -> tuple[Layout, Mask]:
    positive = np.asarray(layout.strata.all(axis=(1, 2)))
    if count := np.count_nonzero(used & ~positive):
        layout = layout.noting(f"{count:,} of the strata have a zero cell, and so no weight")
    return layout, positive


def _common_odds_ratio(strata: Floats) -> Floats:
    return mantel_haenszel(strata, "odds_ratio").value


def _cost(strata: Floats) -> float:
    return len(strata) * (4 + math.sqrt(len(strata)) / 4)


def _test(
    name: str,
    layout: Layout,
    used: Mask,
    weighed: Mask,
    statistic: Callable[[Floats], Floats],
    reference: Reference,
) -> Test:
    strata, df = layout.strata[used], int(weighed.sum()) - 1
    if df < 1 or not 0 < (common := float(_common_odds_ratio(strata))) < math.inf:
        return untestable(name, (*layout.notes, _FIXED))
    trusted = trusts_chi_squared(fitted_fourfold(strata, common), df)
    draw = partial(_draw, ConditionalSum(strata), statistic)
    null = Null(float(statistic(strata)), df, trusted, draw, _cost(strata))
    return reference.test(name, null, layout.notes)


def _draw(
    distribution: ConditionalSum,
    statistic: Callable[[Floats], Floats],
    rng: np.random.Generator,
    size: int,
) -> Floats:
    return statistic(distribution.draw_given_sum(rng, size))


def _surprise(fitted: Floats, strata: Floats) -> Floats:
    return table_surprise(strata, fitted).sum(axis=-1)


def _breslow_day(tarone: bool, strata: Floats) -> Floats:
    fitted = fitted_fourfold(strata, _common_odds_ratio(strata)[..., None])
    gaps, variances = departure(strata, fitted), 1 / (1 / fitted).sum(axis=(-2, -1))
    if tarone:
        gaps -= variances * gaps.sum(axis=-1, keepdims=True) / variances.sum(-1, keepdims=True)
    return (gaps**2 / variances).sum(axis=-1)


def _log_odds_ratios(strata: Floats) -> Floats:
    return (np.log(np.where(strata > 0, strata, 1)) * SIGNS).sum(axis=(-2, -1))


def _woolf(strata: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        weights = 1 / (1 / strata).sum(axis=(-2, -1))
    logs = _log_odds_ratios(strata)
    mean = ratio((weights * logs).sum(axis=-1), weights.sum(axis=-1))
    return (weights * (logs - mean[..., None]) ** 2).sum(axis=-1)


def _design_based(name: str, layout: Layout, used: Mask) -> Test:
    layout, positive = _without_zeros(layout, used)
    strata = layout.strata
    check_contrasts(len(strata), layout.table)
    differences = np.diff(np.eye(len(strata))[positive], axis=0)
    gradient = np.einsum("kab,lk->kabl", ratio(SIGNS, strata), differences)
    return wald_test(
        name, layout.table, differences @ _log_odds_ratios(strata), gradient, layout.notes
    )
