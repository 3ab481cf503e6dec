"""The exact conditional test of a loglinear model."""

from concurrent.futures import Executor
from dataclasses import replace

from multiway.errors import InputError, UnsupportedError, check_choice
from multiway.inference.classical.divergence_test import statistic_name
from multiway.inference.p_values import conditional
from multiway.inference.p_values.calibration import fibre_of
from multiway.inference.p_values.monte_carlo import WORK, Simulation
from multiway.limits import check_array, check_limit
from multiway.results.fit import Fit
from multiway.results.p_value import PValue, chi_squared_tail
from multiway.results.test import Test
from multiway.solvers.divergence import power_of
from multiway.solvers.fibres.direct_draws import DirectSampler
from multiway.solvers.fibres.enumeration import enumerate_fibre
from multiway.solvers.fibres.fibre import MAX_LATTICE_CELLS, Fibre
from multiway.solvers.fibres.table_statistics import Divergence, Improbability, Statistic
from multiway.solvers.parallel import DEFAULT_SEED

MAX_WALKED_CELLS = 2**18
"""Cells with a positive fit on which a chain may be asked for."""

_METHODS = ("auto", "exact", "simulate", "chain", "4ti2")
_ENUMERATED_BY_DEFAULT = 2**23
_WORK = 5 * WORK
_SLOW = (
    "the chain reached few other tables, so the p-value is valid but may be much too large; "
    "ask for more samples"
)


def exact_test(
    fit: Fit,
    *,
    statistic: str | float = "lr",
    method: str = "auto",
    samples: int | None = None,
    seed: int = DEFAULT_SEED,
    executor: Executor | None = None,
) -> Test:
    """Test a loglinear model among all tables that have the same sufficient statistics.

    The p-value holds its level at any sample size, also where a chain mixes slowly.

    Args:
        statistic: what orders the tables: "lr", "pearson", another power divergence by name or
            by its power λ, or "probability" (as in Fisher's test; G² is then shown).
        method: "auto" lists the tables if they are few, and otherwise simulates. "exact" insists
            on listing. "simulate" draws independent tables for a decomposable model and runs a
            Markov chain for others. "chain" always runs the chain, and "4ti2" runs it on a full
            Markov basis from that program.
        samples: the number of simulated tables; by default 9,999, or fewer if they are costly.
    """
    check_choice("method", method, _METHODS)
    simulation = Simulation(samples, seed, executor)
    by_probability = statistic == "probability"
    power = 0.0 if by_probability else power_of(statistic)
    fibre = _checked_fibre(fit)
    ordering = Improbability(fibre) if by_probability else Divergence(fibre, power)
    p, notes = _p_value(fibre, ordering, method, simulation)
    order = "the probability of the table" if by_probability else statistic_name(power)
    value = fit.family.divergence(power)
    name = f"Exact conditional test of {fit.model}, by {order}"
    return Test(name, value, fit.df, p, chi_squared_tail(value, fit.df), (*fit.notes, *notes))


def _checked_fibre(fit: Fit) -> Fibre:
    if not isinstance(fit, Fit):
        raise InputError(f"exact_test needs the result of fit, not a {type(fit).__name__}")
    if not fit.family.loglinear:
        raise UnsupportedError(
            "an exact test needs a loglinear model, since others have no margins to condition on; "
            "the fit's own p_value is calibrated by the bootstrap"
        )
    fit.table.require_whole_counts("an exact test")
    check_array(fit.table.shape)
    fibre = fibre_of(fit.family)
    check_limit("records in an exact test", fibre.n, 2**53 - 1)
    return fibre


def _p_value(
    fibre: Fibre, statistic: Statistic, method: str, simulation: Simulation
) -> tuple[PValue, list[str]]:
    if fibre.df == 0:
        return conditional.enumerated_p(fibre, fibre.counts[None], statistic), []
    if method == "exact":
        return conditional.exact_p(fibre, statistic), []
    if method == "auto" and (tables := enumerate_fibre(fibre, _ENUMERATED_BY_DEFAULT)) is not None:
        return conditional.enumerated_p(fibre, tables, statistic), []
    if method in ("auto", "simulate") and conditional.has_direct_draws(fibre):
        sampler = DirectSampler(fibre)
        simulation = _in_full(simulation, sampler.cost + statistic.cost)
        return conditional.direct_p(fibre, sampler, statistic, simulation), []
    return _walked_p(fibre, statistic, method == "4ti2", simulation)


def _walked_p(
    fibre: Fibre, statistic: Statistic, full_basis: bool, simulation: Simulation
) -> tuple[PValue, list[str]]:
    from multiway.inference.p_values.chain_p import chain_p
    from multiway.solvers.fibres.chain import Chain
    from multiway.solvers.fibres.markov_basis import markov_basis

    check_limit("cells in a Markov chain", len(fibre.cells), MAX_WALKED_CELLS, "use fit.p_value")
    moves, notes = None, []
    if full_basis:
        check_limit("cells for a Markov basis", len(fibre.cells), MAX_LATTICE_CELLS)
        if fibre.matrix is None:
            raise UnsupportedError("a Markov basis needs whole-number scores and covariates")
        moves = markov_basis(fibre.matrix)
        notes.append(f"the Markov basis from 4ti2 has {len(moves):,} moves")
    chain = Chain(fibre, moves)
    if not chain.has_moves:
        raise UnsupportedError(
            "no other table with the same sufficient statistics could be found; "
            "use coarser scores, or the fit's own p_value"
        )
    simulation = _in_full(simulation, chain.sweep + statistic.cost)
    p, mixed = chain_p(chain, statistic, conditional.observed_value(fibre, statistic), simulation)
    return p, notes if mixed else [*notes, _SLOW]


def _in_full(simulation: Simulation, cost: float) -> Simulation:
    """A run that does not stop early, since here the value itself is wanted."""
    return replace(simulation, samples=simulation.size(cost, _WORK))
