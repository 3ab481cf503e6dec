"""The test of a table against given probabilities."""

import math
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

import numpy as np

from multiway.arrays import Floats
from multiway.errors import InputError, listing
from multiway.inference.classical.divergence_test import divergence_test, statistic_name
from multiway.inference.layout import check_cells
from multiway.inference.p_values.monte_carlo import Simulation
from multiway.inference.p_values.reference import Reference
from multiway.results.p_value import PValue
from multiway.results.test import Test
from multiway.solvers.designs.corner import CornerDesign
from multiway.solvers.divergence import power_of
from multiway.solvers.fibres.fibre import Fibre
from multiway.solvers.parallel import DEFAULT_SEED
from multiway.tables.table import Table, check_table
from multiway.tables.validation import cell_name, level_code
from multiway.text import in_words, number

_ROUNDING = 0.0101  # probabilities typed to two places may miss a total of 1 by this much


def goodness_of_fit(
    table: Table,
    probabilities: Any = None,
    *,
    statistic: str | float = "pearson",
    method: str = "auto",
    samples: int | None = None,
    seed: int = DEFAULT_SEED,
    executor: Executor | None = None,
) -> Test:
    """Test whether the cells have given probabilities, fixed without looking at these data.

    For a weighted sample this is the Rao-Scott test.

    Args:
        probabilities: equal by default. Otherwise a mapping or series by level (by tuple of
            levels for several variables), a `Table`, or an array in the order of the cells.
            Ratios such as 9, 3, 3, 1, percentages and counts are scaled to sum to 1.
        statistic: a name or a power λ, as for `independence`.
        method: "auto", "chi-squared", "exact" or "simulate", as for `independence`.
        samples: the number of tables if they are simulated; by default, until the answer is clear.
    """
    check_table(table)
    check_cells(table.size)
    power = power_of(statistic)
    reference = Reference(table, method, Simulation(samples, seed, executor))
    if not table.n:
        raise InputError("the table has no complete record")
    shares, scaling = _shares(table, probabilities)
    counts, notes = table.sample_counts.reshape(-1), (*table.notes, *scaling)
    kind = "equal" if probabilities is None else "the given"
    name = f"Fit of {in_words(table.variables)} to {kind} probabilities"
    df = int(np.count_nonzero(shares)) - 1
    if counts[shares == 0].any():
        cell = _name(table, int(((counts > 0) & (shares == 0)).argmax()))
        notes = (*notes, f"{cell} occurs, though its probability is given as 0")
        return Test(
            f"{name}, by {statistic_name(power)}", math.inf, df, PValue(0.0, "exact"), 0.0, notes
        )
    offset = np.log(shares, np.zeros(table.size), where=shares > 0)
    fibre = Fibre(table.shape, CornerDesign(table.shape, ()), counts, table.n * shares, df, offset)
    return divergence_test(name, fibre, power, reference, notes)


def _shares(table: Table, probabilities: Any) -> tuple[Floats, list[str]]:
    """Flat probabilities that sum to 1, and a note if they had to be scaled."""
    zeros = table.structural_zeros
    possible = np.ones(table.counts.size, dtype=bool) if zeros is None else ~zeros.reshape(-1)
    if probabilities is None:
        return possible / possible.sum(), []
    values = _by_cell(table, probabilities)
    values = np.where(np.isnan(values) & ~possible, 0.0, values)
    if np.isnan(values).any():
        missing = [_name(table, cell) for cell in np.flatnonzero(np.isnan(values))[:13]]
        raise InputError(f"no probability is given for {listing(missing, separator='; ')}")
    total = values.sum()
    if (values < 0).any() or not 0 < total < math.inf:
        raise InputError("probabilities must be finite and not negative, and some must be positive")
    if values[~possible].any():
        raise InputError("a structural zero is given a probability above 0")
    if values.max() < 1 and abs(total - 1) > _ROUNDING:
        raise InputError(f"the probabilities sum to {number(total)}, not to 1")
    scaled = abs(total - 1) > 1e-9
    return values / total, [f"probabilities scaled from a total of {number(total)}"] * bool(scaled)


def _by_cell(table: Table, probabilities: Any) -> Floats:
    """The values in the order of the table's cells; NaN where a mapping has none."""
    if isinstance(probabilities, Table):
        source = probabilities.margin(*table.variables)
        cells = np.ndindex(source.shape)
        labels = (tuple(map(tuple.__getitem__, source.levels.values(), cell)) for cell in cells)
        probabilities = dict(zip(labels, source.counts.flat, strict=True))
    if not (isinstance(probabilities, Mapping) or hasattr(probabilities, "items")):
        values = _numbers(probabilities)
        if values.shape not in (table.shape, (table.size,)):
            shape = " × ".join(map(str, table.shape))
            raise InputError(f"give {shape} probabilities, one for each cell, not {values.size}")
        return values.reshape(-1)
    values = np.full(table.shape, np.nan)
    for key, value in probabilities.items():
        named = key if isinstance(key, tuple) else (key,)
        if len(named) != len(table.shape) or _numbers(value).ndim:
            raise InputError(
                f"give one probability for each combination of {in_words(table.variables)}, "
                "or take a margin first"
            )
        place = tuple(
            level_code(table.levels, *pair) for pair in zip(table.variables, named, strict=True)
        )
        values[place] = _numbers(value)
    return values.reshape(-1)


def _numbers(values: Any) -> Floats:
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError("probabilities must be numbers") from None


def _name(table: Table, cell: int) -> str:
    return cell_name(dict(table.levels), map(int, np.unravel_index(cell, table.shape)))
