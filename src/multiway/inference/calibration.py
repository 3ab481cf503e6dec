"""P-values of fits to simple samples."""

import numpy as np
from scipy.special import ndtr

from multiway.arrays import Floats
from multiway.results.family import Family
from multiway.results.p_value import PValue
from multiway.results.residuals import residuals


def fit_p_value(family: Family, power: float) -> PValue:
    """The p-value of a power divergence."""
    return PValue.chi_squared(family.divergence(power), family.df)


def nested_p_value(smaller: Family, larger: Family, df: int) -> PValue:
    """The p-value of the fall in G²."""
    return PValue.chi_squared(smaller.g2 - larger.g2, df)


def cell_p_values(family: Family) -> Floats:
    """Each cell's p-value, adjusted for multiplicity."""
    tails = 2 * ndtr(-np.abs(residuals(family, "adjusted")))
    return np.minimum(tails * family.face.sum(), 1)
