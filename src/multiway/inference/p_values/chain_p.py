"""P-values from a Markov chain that are valid however badly it mixes (Besag and Clifford).

The data take a uniformly random place in the sequence, and the reversible chain runs from them
both ways. Under the model the whole sequence is then stationary and the place is independent of
it, so the rank of the data is uniform. Slow mixing costs power and never the level.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from multiway.arrays import Floats, Integers, Mask
from multiway.inference.p_values.monte_carlo import (
    FEWEST_SAMPLES,
    FIRST_RUN,
    Simulation,
    counted_p,
    out_of_reach,
    with_ties,
)
from multiway.limits import check_limit
from multiway.results.p_value import PValue
from multiway.solvers.fibres.chain import Chain
from multiway.solvers.fibres.table_statistics import Statistic

MAX_PROPOSALS = 3 * 10**7
"""Proposals in a run of the default length."""

MAX_CHAIN_SAMPLES = 10**7
"""Tables that a chain may be asked for; their statistics are kept, to judge the mixing."""

_PROPOSAL_COST = 0.6
_CHEAP_THINNING = 200
_SHORTEST_TRIAL = 59
_CLEARLY_FITS = 0.2
_FEWEST_RENEWALS = 20


class Run(NamedTuple):
    """The statistics along a chain, without the data's, and whether the tables were renewed."""

    statistics: Floats
    mixed: bool


def chain_p(
    chain: Chain, statistic: Statistic, observed: float, simulation: Simulation
) -> tuple[PValue, bool]:
    """The p-value, and whether the chain moved enough for a large one to mean something."""
    size = simulation.size(min(chain.sweep, MAX_PROPOSALS) * _PROPOSAL_COST + statistic.cost)
    check_limit("tables from a chain", size, MAX_CHAIN_SAMPLES)
    threshold, rng = with_ties(observed), np.random.default_rng(simulation.seed)
    trial = max((size + 1) // 5 - 1, _SHORTEST_TRIAL)
    # Accepting a trial run only for a large p-value leaves every smaller level as it is.
    tries = simulation.samples is None and trial <= simulation.most // 5
    for length in [trial, size] if tries else [size]:
        run = run_chain(chain, statistic, length, rng, simulation)
        reached = run.statistics >= threshold
        if run.mixed and reached.mean() > _CLEARLY_FITS:
            break
        if length >= FIRST_RUN and out_of_reach(run.statistics, threshold):
            break
    method = "simulated given the margins by a Markov chain"
    p = counted_p(int(reached.sum()), len(reached), simulation.seed, method, _inflation(reached))
    return p, run.mixed


def run_chain(
    chain: Chain, statistic: Statistic, size: int, rng: np.random.Generator, simulation: Simulation
) -> Run:
    """`size` tables around the data, which take a random place among them."""
    # Where proposals are cheap, more of them bring the tables close to independence.
    wanted = max(chain.sweep, min(5 * chain.sweep, max(_CHEAP_THINNING, statistic.cost / 4)))
    thinning = max(int(min(wanted, MAX_PROPOSALS / FEWEST_SAMPLES)), 1)
    before = int(rng.integers(size + 1))
    side = partial(_one_side, chain, statistic, thinning)
    apply = map if simulation.executor is None else simulation.executor.map
    earlier, later = apply(side, (before, size - before), rng.spawn(2))
    statistics, trace = np.hstack([earlier[:, ::-1], later])
    return Run(statistics, _renewals(trace) >= _FEWEST_RENEWALS)


def _one_side(
    chain: Chain, statistic: Statistic, thinning: int, size: int, rng: np.random.Generator
) -> Floats:
    """Two rows: each table's statistic, and a fixed projection that shows the table move."""
    blocks = [np.empty((2, 0))]
    for tables in chain.run(size, thinning, rng):
        blocks.append(np.array([statistic(tables), _trace(tables, chain)]))
    return np.hstack(blocks)


def _trace(tables: Integers, chain: Chain) -> Floats:
    scales = np.sqrt(chain.expected + 1)
    return tables @ (np.random.default_rng(0).normal(size=len(scales)) / scales)


def _renewals(trace: Floats) -> float:
    """About how many independent tables the run is worth."""
    distinct = len(np.unique(np.round(trace, 8)))
    if distinct < 3:
        return 0
    return min(distinct, len(trace) * np.mean(np.diff(trace) ** 2) / (4 * trace.var()))


def _inflation(reached: Mask) -> float:
    """The factor by which dependence raises the variance of a mean, from the means of batches."""
    length = int(np.sqrt(len(reached)))
    if length < 2 or reached.all() or not reached.any():
        return 1.0
    means = reached[: len(reached) // length * length].reshape(-1, length).mean(axis=1)
    return max(length * means.var(ddof=1) / reached.var(), 1.0)
