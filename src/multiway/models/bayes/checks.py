"""What every Bayesian method asks of its input."""

from multiway.errors import InputError, UnsupportedError, check_seed, check_whole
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


def check_draws(samples: int, seed: int) -> None:
    """Refuse a bad seed, and too few draws to give an interval."""
    check_whole("samples", samples, 100)
    check_seed(seed)
