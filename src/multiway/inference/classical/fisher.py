"""Fisher's exact test for 2×2 and r×c tables, and for 2×2 strata."""

import math
from concurrent.futures import Executor
from functools import partial

import numpy as np

from multiway.arrays import Floats
from multiway.errors import InputError, LimitError, check_choice
from multiway.inference.classical.independence import independence_fibre
from multiway.inference.layout import Names, lay_out
from multiway.inference.p_values.monte_carlo import (
    TOO_LARGE,
    Simulation,
    UpperBound,
    run_simulation,
    with_ties,
)
from multiway.inference.p_values.reference import ALTERNATIVES, Null
from multiway.limits import check_limit
from multiway.results.p_value import PValue
from multiway.results.test import Test
from multiway.solvers.exact.budget import BUDGETS
from multiway.solvers.exact.far_tail import far_tail
from multiway.solvers.exact.fisher_tail import fisher_tail, log_tail_bound
from multiway.solvers.exact.noncentral import TIES, ConditionalSum
from multiway.solvers.exact.surprise import cell_surprise, hypergeometric_surprise
from multiway.solvers.fibres.direct_draws import DirectSampler
from multiway.solvers.parallel import DEFAULT_SEED
from multiway.tables.table import Table

MAX_EXACT_TOTAL = 2**53
"""Records that an exact test can count."""

_SAMPLES = 99_999
_ROUGH = 0.2  # the relative error past which importance sampling takes over


def fisher_exact(
    table: Table,
    x: str | None = None,
    y: str | None = None,
    *,
    given: Names = (),
    alternative: str = "two-sided",
    mid_p: bool = False,
    method: str = "auto",
    samples: int | None = None,
    seed: int = DEFAULT_SEED,
    executor: Executor | None = None,
) -> Test:
    """Fisher's exact test of independence. The statistic is the probability of the table.

    The two-sided p-value sums the tables that are no more probable than the observed one.

    Args:
        given: variables that form 2×2 strata, for the exact test of their common odds ratio.
            The sum of their first cells then takes the place of the table.
        alternative: for 2×2 tables also "less" or "greater", said of the odds ratio.
        mid_p: whether tables as extreme as the observed one count half.
        method: "auto" simulates past a fixed budget of work; "exact" insists; or "simulate".
    """
    check_choice("alternative", alternative, ALTERNATIVES)
    check_choice("method", method, ("auto", "exact", "simulate"))
    simulation = Simulation(samples, seed, executor, _SAMPLES)
    layout = lay_out(table, x, y, given).exact("Fisher's exact test").occupied()
    check_limit("records in an exact test", int(layout.table.n), MAX_EXACT_TOTAL)
    name = f"Exact test of {layout}" if layout.given else f"Fisher's exact test of {layout}"
    if alternative != "two-sided":
        name += f", against an odds ratio {alternative} than 1"
    strata, notes = layout.informative_strata, layout.noting_fixed_strata().notes
    exact = "exact mid-p" if mid_p else "exact"
    if not len(strata):
        notes = (*notes, "the margins fix every cell")
        return Test(name, 1.0, None, PValue(0.5 if mid_p else 1.0, exact), None, notes)
    if layout.given or alternative != "two-sided":
        layout.fourfold("a stratified exact test" if layout.given else "a one-sided test")
        if method == "simulate":
            raise InputError("a stratified or one-sided test is always exact; leave out method")
    if strata.shape[1:] == (2, 2) and method != "simulate":
        distribution = ConditionalSum(strata)
        p = PValue(distribution.p_value(alternative, mid_p), exact)
        return Test(name, distribution.probability(), None, p, None, notes)
    (counts,) = strata
    surprise = float(hypergeometric_surprise(counts))
    if method != "simulate":
        margins = [-TIES, TIES] if mid_p else [-TIES]
        try:
            tails = [fisher_tail(counts, margin, BUDGETS[method]) for margin in margins]
            p = PValue(sum(tails) / len(tails), exact)
            return Test(name, math.exp(-surprise), None, p, None, notes)
        except LimitError:
            if method == "exact":
                raise
            notes = (*notes, "too much work to enumerate; method='exact' insists")
    p = _estimated(counts, surprise, mid_p, simulation)
    return Test(name, math.exp(-surprise), None, p, None, notes)


def _estimated(counts: Floats, surprise: float, mid_p: bool, simulation: Simulation) -> PValue:
    """By simulation, or by default in a way that reaches further if the p-value is tiny."""
    default, seed = simulation.samples is None, simulation.seed
    if default and (bound := log_tail_bound(counts)) < -math.log(_SAMPLES):
        return _far_tail(counts, surprise, seed) or UpperBound(math.exp(bound), "upper bound")
    if not simulation.affords(counts.size):
        return TOO_LARGE
    fibre = independence_fibre(counts)
    sampler, observed = DirectSampler(fibre), cell_surprise(fibre.observed, fibre.expected).sum()
    sampler.prepare(simulation.size(counts.size))
    draw = partial(_draw, sampler, fibre.expected, observed if mid_p else None)
    p = run_simulation(draw, observed, counts.size, simulation, Null.scheme + ", mid-p" * mid_p)
    if default and (p.error or 0) > _ROUGH * (p.value or 0):
        return _far_tail(counts, surprise, seed) or p
    return p


def _far_tail(counts: Floats, surprise: float, seed: int) -> PValue | None:
    """A p-value too small for plain simulation, if importance sampling can be trusted with it."""
    found = far_tail(counts.astype(np.int64), surprise - TIES, np.random.default_rng(seed))
    if found is None:
        return None
    value, error, size = found
    return PValue(value, f"simulated by importance sampling, {size:,} tables", error, size, seed)


def _draw(
    sampler: DirectSampler, means: Floats, halved: float | None, rng: np.random.Generator, size: int
) -> Floats:
    """The surprises of random tables; half of those equal to `halved` are made to fall short."""
    surprises = cell_surprise(sampler(rng, size).astype(float), means).sum(axis=1)
    if halved is not None:
        tied = np.abs(surprises - halved) <= halved - with_ties(halved)
        surprises[tied & (rng.random(size) < 0.5)] -= 1
    return surprises
