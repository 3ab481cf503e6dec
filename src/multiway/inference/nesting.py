"""Whether one fitted model lies within another, and the test between them."""

import numpy as np

from multiway.errors import ConvergenceError
from multiway.limits import fits_in_array
from multiway.results.family import Family
from multiway.results.fit import Fit
from multiway.results.p_value import PValue, chi_squared_tail
from multiway.results.test import Test

_PERFECT_FIT = 1e-8  # G² per record


def is_nested(smaller: Family, larger: Family) -> bool:
    """Whether `larger` holds every table that `smaller` does; both are fits of one table."""
    if (known := larger.contains(smaller)) is not None:
        return known
    table = smaller.table
    if smaller.n_parameters > larger.n_parameters or not fits_in_array(table.shape):
        return False
    # A member of the smaller model in general position: the data themselves might be special.
    jitter = np.random.default_rng(0).uniform(0.5, 1.5, table.size)
    counts = (smaller.observed + table.n / table.size) * jitter
    if table.structural_zeros is not None:
        counts[table.structural_zeros.reshape(-1)] = 0
    try:
        member = smaller.refit(table.with_counts(counts)).fitted
        return larger.refit(member).g2 <= _PERFECT_FIT * member.n
    except ConvergenceError:
        return False


def nested_df(smaller: Family, larger: Family) -> int:
    """The difference of the two ranks on the smaller model's facial set."""
    if (rank := larger.rank_beyond(smaller)) is not None:
        return rank
    has_faces = smaller.loglinear and larger.loglinear and fits_in_array(smaller.table.shape)
    if has_faces and not np.array_equal(smaller.face, larger.face):
        larger = larger.refit(smaller.fitted)
    return max(smaller.df - larger.df, 0)


def nested_test(smaller: Fit, larger: Fit, name: str = "") -> Test:
    """The likelihood-ratio test of a model against one in which it is nested."""
    df = nested_df(smaller.family, larger.family)
    fall = max(smaller.g2 - larger.g2, 0.0)
    if df == 0 and smaller.family.is_regular_within(larger.family):
        p = PValue.chi_squared(fall, df)
    elif larger.df == 0 and larger.family.loglinear:  # the larger model reproduces the table
        p = smaller.p
    else:
        p = smaller.family.nested_p_value(larger.family, df)
    name = name or f"{smaller.model} against {larger.model}"
    return Test(name, fall, df, p, chi_squared_tail(fall, df))
