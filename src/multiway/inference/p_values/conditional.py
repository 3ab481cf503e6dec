"""The distribution of a statistic given a loglinear model's sufficient statistics."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from multiway.arrays import Floats, Integers
from multiway.errors import LimitError
from multiway.inference.p_values.large_sparse import large_sparse_p
from multiway.inference.p_values.monte_carlo import (
    TOO_LARGE,
    WORK,
    Simulation,
    run_simulation,
    with_ties,
)
from multiway.inference.p_values.tail_bounds import fibre_bound, multinomial_bound
from multiway.inference.p_values.trust import trusts_fit
from multiway.results.p_value import PValue
from multiway.solvers.fibres.direct_draws import DirectSampler
from multiway.solvers.fibres.enumeration import enumerate_fibre
from multiway.solvers.fibres.fibre import MAX_LATTICE_CELLS, Fibre
from multiway.solvers.fibres.table_statistics import Divergence, Statistic

if TYPE_CHECKING:
    from multiway.solvers.fibres.chain import Chain

MAX_ENUMERATED = 2**25
"""Counts, tables times cells, that an enumeration may hold."""

MAX_CHAIN_CELLS = 20_000
"""Cells with a positive fit on which a chain is tried by default."""

SLOW_CHAIN_CELLS = 1_000
"""Cells from which an approximation that holds its level is preferred to a chain."""

FRACTIONAL = PValue(
    None, "chi-squared is unreliable here, and fractional counts cannot be simulated"
)
STUCK = PValue(None, "too sparse for chi-squared, and simulation finds too few other tables")

_QUICK_ENUMERATION = 2**18
_MOST_ENUMERATED_DF = 24
_SLOW_DIRECT_CELLS = 10_000
_FEWEST_SWEEPS = 20


def divergence_p(fibre: Fibre, observed: float, power: float, simulation: Simulation) -> PValue:
    """The p-value of a power divergence, by the quickest way that holds its level."""
    if trusts_fit(fibre, power):
        return PValue.chi_squared(observed, fibre.df)
    if not fibre.whole:
        return FRACTIONAL
    statistic = Divergence(fibre, power)
    if p := settled_p(fibre, statistic, observed if power == 0 else None):
        return p
    approximation = partial(large_sparse_p, fibre, observed, power)
    if simulation.samples is None and _is_slow(fibre):
        return approximation() or sampled_p(fibre, statistic, simulation)
    p = sampled_p(fibre, statistic, simulation)
    return p if p.value is not None else approximation() or p


def settled_p(fibre: Fibre, statistic: Statistic, g2: float | None) -> PValue | None:
    """An answer without simulation: exact on a small fibre, or a bound for a large `g2`."""
    if (tables := small_fibre(fibre, statistic)) is not None:
        return enumerated_p(fibre, tables, statistic)
    return None if g2 is None else g2_bound(fibre, g2)


def g2_bound(fibre: Fibre, g2: float) -> PValue | None:
    """The sharper of the two bounds on the chance of so large a G², if either is decisive."""
    bounds = [multinomial_bound(g2, fibre.design.n_cells)]
    if bounds[0] is None or (bounds[0].value or 0) > 1e-12:
        bounds.append(fibre_bound(fibre, g2))
    return min(filter(None, bounds), key=lambda bound: bound.value or 0, default=None)


def sampled_p(fibre: Fibre, statistic: Statistic, simulation: Simulation) -> PValue:
    """By independent draws or a chain; without a value if neither serves within the budget."""
    if has_direct_draws(fibre):
        sampler = DirectSampler(fibre)
        if simulation.affords(sampler.cost + statistic.cost):
            return direct_p(fibre, sampler, statistic, simulation)
        return TOO_LARGE
    if len(fibre.cells) > MAX_CHAIN_CELLS or not simulation.affords(statistic.cost):
        return TOO_LARGE
    if (chain := moving_chain(fibre)) is None:
        return STUCK
    from multiway.inference.p_values.chain_p import chain_p

    p, mixed = chain_p(chain, statistic, observed_value(fibre, statistic), simulation)
    return p if mixed or (p.value or 0) <= 0.05 else STUCK


def small_fibre(fibre: Fibre, statistic: Statistic) -> Integers | None:
    """All tables of the fibre, if listing them is quicker than simulating."""
    if fibre.df > _MOST_ENUMERATED_DF:
        return None
    affordable = int(WORK / statistic.cost) * len(fibre.cells)
    return enumerate_fibre(fibre, min(_QUICK_ENUMERATION, affordable))


def has_direct_draws(fibre: Fibre) -> bool:
    """Whether tables can be drawn independently."""
    return fibre.is_multinomial or fibre.leaves is not None


def moving_chain(fibre: Fibre) -> "Chain | None":
    """A chain, if it can be expected to renew the table often enough."""
    from multiway.inference.p_values.chain_p import MAX_PROPOSALS
    from multiway.solvers.fibres.chain import Chain

    chain = Chain(fibre)
    return chain if chain.sweep * _FEWEST_SWEEPS <= MAX_PROPOSALS else None


def exact_p(fibre: Fibre, statistic: Statistic) -> PValue:
    """By enumeration, or a refusal."""
    tables = enumerate_fibre(fibre, MAX_ENUMERATED)
    if tables is None:
        raise LimitError(
            f"listing the tables with these margins is past the limit of {MAX_ENUMERATED:,} "
            f"counts, in tables of at most {MAX_LATTICE_CELLS} cells; use method='simulate'"
        )
    return enumerated_p(fibre, tables, statistic)


def observed_value(fibre: Fibre, statistic: Statistic) -> float:
    """The statistic of the data, computed just as it is for other tables."""
    return float(statistic(fibre.counts[None])[0])


def chances(fibre: Fibre, tables: Integers) -> Floats:
    """The probability of each table, if these are all of the fibre."""
    logs = fibre.log_weights(tables)
    weights = np.exp(logs - logs.max())
    return weights / weights.sum()


def enumerated_p(fibre: Fibre, tables: Integers, statistic: Statistic) -> PValue:
    """The exact p-value, from every table of the fibre."""
    blocks = np.array_split(tables, tables.size // _QUICK_ENUMERATION + 1)
    statistics = np.concatenate([statistic(block) for block in blocks])
    reached = statistics >= with_ties(observed_value(fibre, statistic))
    value = 1.0 if reached.all() else min(float(chances(fibre, tables)[reached].sum()), 1.0)
    count = f"{len(tables):,} table{'s' * (len(tables) != 1)}"
    return PValue(value, f"exact given the {_given(fibre)}, {count}")


def direct_p(
    fibre: Fibre, sampler: DirectSampler, statistic: Statistic, simulation: Simulation
) -> PValue:
    """The p-value from independent draws."""
    cost = sampler.cost + statistic.cost
    sampler.prepare(simulation.size(cost))
    draw = partial(_statistics_of_draws, sampler, statistic)
    observed, method = observed_value(fibre, statistic), f"simulated given the {_given(fibre)}"
    return run_simulation(draw, observed, cost, simulation, method, width=len(fibre.cells))


def _statistics_of_draws(
    sampler: DirectSampler, statistic: Statistic, rng: np.random.Generator, size: int
) -> Floats:
    return statistic(sampler(rng, size))


def _given(fibre: Fibre) -> str:
    return "total" if fibre.is_multinomial else "margins"


def _is_slow(fibre: Fibre) -> bool:
    if has_direct_draws(fibre):
        return len(fibre.cells) >= _SLOW_DIRECT_CELLS
    return len(fibre.cells) >= SLOW_CHAIN_CELLS
