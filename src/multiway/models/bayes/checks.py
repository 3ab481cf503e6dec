"""What every Bayesian method asks of its input."""

import math

from multiway.errors import InputError, UnsupportedError
from multiway.tables.table import Table, check_table


def check_sample(table: Table, *, structural_zeros: bool = True) -> None:
    """Refuse a table that has no multinomial likelihood."""
    check_table(table)
    if table.weighted:
        raise UnsupportedError(
            "a Bayesian analysis needs a likelihood, and a table with sampling weights has none"
        )
    if not table.n:
        raise InputError("no record is complete on these variables; choose fewer")
    if not structural_zeros and table.structural_zeros is not None:
        raise UnsupportedError("these marginal likelihoods do not allow for structural zeros")


def check_positive(name: str, value: float) -> None:
    """Refuse a prior setting that is not a positive number."""
    if not (isinstance(value, int | float) and 0 < value < math.inf):
        raise InputError(f"{name} must be a positive number, not {value!r}")


def check_samples(samples: int) -> None:
    """Refuse too few draws to give an interval."""
    if not isinstance(samples, int) or samples < 100:
        raise InputError(f"samples must be a whole number from 100, not {samples!r}")
