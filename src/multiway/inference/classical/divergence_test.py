"""A power-divergence test of a closed-form model, in the way that the user asks for."""

from multiway.inference.p_values import conditional
from multiway.inference.p_values.reference import Reference
from multiway.results.p_value import PValue, chi_squared_tail
from multiway.results.test import Test
from multiway.solvers.divergence import divergence
from multiway.solvers.fibres.fibre import Fibre
from multiway.solvers.fibres.table_statistics import Divergence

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
    if reference.table.weighted:
        from multiway.inference.surveys.design_based import rao_scott

        expected = fibre.spread(fibre.expected)
        span = fibre.design.span(expected > 0)
        return rao_scott(reference.table, span, expected, value, fibre.df)
    if reference.method == "chi-squared":
        return PValue.chi_squared(value, fibre.df)
    if reference.method == "exact":
        return conditional.exact_p(fibre, Divergence(fibre, power))
    if reference.method == "simulate":
        return conditional.sampled_p(fibre, Divergence(fibre, power), reference.simulation)
    return conditional.divergence_p(fibre, value, power, reference.simulation)
