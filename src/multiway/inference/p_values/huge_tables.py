"""The p-values that need only a pass or two over a table of millions of cells."""

from multiway.inference.p_values.tail_bounds import multinomial_bound
from multiway.inference.p_values.trust import trusts_any_nested, trusts_chi_squared
from multiway.limits import MAX_CALIBRATED_CELLS, MAX_DESIGN_BASED_CELLS
from multiway.results.family import Family
from multiway.results.p_value import PValue

_TOO_LARGE = PValue(
    None, f"chi-squared is unreliable here, and other methods take {MAX_CALIBRATED_CELLS:,} cells"
)
_WEIGHTED = PValue(None, f"a design-based test takes at most {MAX_DESIGN_BASED_CELLS:,} cells")


def fit_p_value(family: Family, power: float) -> PValue:
    """The p-value of a power divergence."""
    if family.table.weighted:
        return _WEIGHTED
    statistic = family.divergence(power)
    if trusts_chi_squared(family.expected, family.df, power):
        return PValue.chi_squared(statistic, family.df)
    return _bounded(family, statistic) if power == 0 else _TOO_LARGE


def nested_p_value(smaller: Family, larger: Family, df: int) -> PValue:
    """The p-value of the fall in G²."""
    if smaller.table.weighted:
        return _WEIGHTED
    fall = max(smaller.g2 - larger.g2, 0)
    if smaller.is_regular_within(larger) and trusts_any_nested(smaller.expected, df):
        return PValue.chi_squared(fall, df)
    return _bounded(smaller, fall)


def _bounded(family: Family, g2: float) -> PValue:
    whole = not (family.observed % 1).any() and (family.loglinear or not family.table.incomplete)
    return (multinomial_bound(g2, family.table.size) if whole else None) or _TOO_LARGE
