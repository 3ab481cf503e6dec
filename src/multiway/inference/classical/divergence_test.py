"""A power-divergence test of a closed-form model, in the way that the user asks for."""

from functools import partial

from multiway.inference.p_values import conditional
from multiway.inference.p_values.monte_carlo import TOO_LARGE, with_ties
from multiway.inference.p_values.reference import Reference
from multiway.inference.p_values.trust import trusts_chi_squared
from multiway.limits import MAX_CALIBRATED_CELLS, MAX_DESIGN_BASED_CELLS, check_limit
from multiway.results.p_value import PValue, chi_squared_tail
from multiway.results.test import Test
from multiway.solvers.divergence import divergence, divergence_terms
from multiway.solvers.exact.halves import MOST_LISTED
from multiway.solvers.exact.two_way_listing import listed_tail
from multiway.solvers.fibres.fibre import Fibre
from multiway.solvers.fibres.table_statistics import Divergence

_QUICKLY_LISTED = 2**18  # entries that take about as long as a simulation
_NAMES = {1.0: "Pearson's X²", 0.0: "the likelihood ratio G²"}


def statistic_name(power: float) -> str:
    """What a power divergence is called."""
    return _NAMES.get(power, f"the power divergence with λ = {power:.3g}")


def divergence_test(
    name: str, fibre: Fibre, power: float, reference: Reference, notes: tuple[str, ...]
) -> Test:
    """The test of the fibre's model on `reference.table`."""
    value = divergence(fibre.observed, fibre.expected, power)
    p = _p_value(fibre, value, power, reference)
    title = f"{name}, by {statistic_name(power)}"
    return Test(title, value, fibre.df, p, chi_squared_tail(value, fibre.df), notes)


def _p_value(fibre: Fibre, value: float, power: float, reference: Reference) -> PValue:
    if fibre.df == 0:
        return PValue.chi_squared(0, 0)
    cells = fibre.design.n_cells
    if reference.table.weighted:
        check_limit("cells in a design-based test", cells, MAX_DESIGN_BASED_CELLS, "merge levels")
        from multiway.inference.surveys.design_based import rao_scott

        expected = fibre.spread(fibre.expected)
        span = fibre.design.span(expected > 0)
        return rao_scott(reference.table, span, expected, value, fibre.df, power)
    if reference.method == "chi-squared":
        return PValue.chi_squared(value, fibre.df)
    if reference.method == "auto" and trusts_chi_squared(fibre.expected, fibre.df, power):
        return PValue.chi_squared(value, fibre.df)
    if reference.method == "auto" and cells > MAX_CALIBRATED_CELLS:
        return TOO_LARGE
    check_limit("cells to simulate or list", cells, MAX_CALIBRATED_CELLS, "merge levels")
    if reference.method == "simulate":
        return conditional.sampled_p(fibre, Divergence(fibre, power), reference.simulation)
    if reference.method == "exact":
        listed = _listed_p(fibre, value, power, MOST_LISTED)
        return listed or conditional.exact_p(fibre, Divergence(fibre, power))
    listed = _listed_p(fibre, value, power, _QUICKLY_LISTED)
    return listed or conditional.divergence_p(fibre, value, power, reference.simulation)


def _listed_p(fibre: Fibre, value: float, power: float, most: int) -> PValue | None:
    """The exact p-value, if this is independence in a small two-way table."""
    if len(fibre.shape) != 2 or power < 0 or not fibre.whole:
        return None
    counts = fibre.spread(fibre.observed).reshape(fibre.shape)
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    if fibre.is_multinomial or counts.size != len(fibre.cells):
        return None
    terms = partial(divergence_terms, power=power)
    tail = listed_tail(counts, terms, value - with_ties(value), most)
    return None if tail is None else PValue(tail, "exact given the margins")
