"""Tests of independence, marginal or conditional."""

from collections.abc import Iterable
from concurrent.futures import Executor

import numpy as np

from multiway.arrays import Floats, Mask
from multiway.inference.classical.divergence_test import divergence_test
from multiway.inference.layout import lay_out
from multiway.inference.p_values.monte_carlo import Simulation
from multiway.inference.p_values.reference import Reference
from multiway.limits import check_array
from multiway.results.notes import empty_level_notes, occupied_levels
from multiway.results.test import Test
from multiway.solvers.designs.corner import CornerDesign
from multiway.solvers.divergence import power_of
from multiway.solvers.fibres.fibre import Fibre
from multiway.solvers.loglinear.hierarchical import fit_hierarchical
from multiway.solvers.parallel import DEFAULT_SEED
from multiway.tables.storage import row_keys
from multiway.tables.table import Table

_ALL_STRATA_UP_TO = 2**16  # cells; in a larger table only the strata that occur are held


def independence(
    table: Table,
    x: str | None = None,
    y: str | None = None,
    *,
    given: str | Iterable[str] = (),
    statistic: str | float = "pearson",
    method: str = "auto",
    samples: int | None = None,
    seed: int = DEFAULT_SEED,
    executor: Executor | None = None,
) -> Test:
    """Test whether `x` and `y` are independent, overall or within the levels of `given`.

    Other variables are summed out. No continuity correction is made, and empty levels add no df.
    With structural zeros this tests quasi-independence, and for a weighted sample it is the
    Rao-Scott test.

    Args:
        x: the row variable. `x` and `y` default to the only two variables that are not given.
        statistic: "pearson", "lr", "cressie-read", "freeman-tukey", "modified-lr", "neyman", or
            the power λ of a Cressie-Read divergence.
        method: "auto" uses the chi-squared tail only where it holds its level; "chi-squared",
            "exact" and "simulate" insist on one way.
        samples: the number of tables if they are simulated; by default, until the answer is clear.
    """
    layout, power = lay_out(table, x, y, given), power_of(statistic)
    margin = layout.table
    reference = Reference(margin, method, Simulation(samples, seed, executor))
    impossible = margin.structural_zeros
    plain = impossible is None and not margin.weighted
    compact = plain and layout.given and margin.size > _ALL_STRATA_UP_TO
    counts = _occupied_strata(margin) if compact else margin.sample_counts

    fibre = independence_fibre(counts, None if impossible is None else ~impossible)
    full = len(fibre.cells) == counts.size
    empty = [] if full else empty_level_notes(margin.levels, occupied_levels(margin))
    notes = (*layout.notes, *empty)
    name = f"{'Independence' if impossible is None else 'Quasi-independence'} of {layout}"
    return divergence_test(name, fibre, power, reference, notes)


def independence_fibre(counts: Floats, possible: Mask | None = None) -> Fibre:
    """The fit under which the last two axes are independent given the others."""
    *strata, row, column = range(counts.ndim)
    generators = [(*strata, row), (*strata, column)]
    solution = fit_hierarchical(counts, generators, possible)
    expected = solution.expected.reshape(-1)
    df = int(np.count_nonzero(expected)) - solution.rank
    design = CornerDesign(counts.shape, generators)
    return Fibre(counts.shape, design, counts.reshape(-1), expected, df)


def _occupied_strata(table: Table) -> Floats:
    """The counts as strata by rows by columns, without the strata that no record has."""
    codes, counts = table.cells()
    keys, strata = np.unique(row_keys(codes[:-2], table.shape[:-2]), return_inverse=True)
    shape = (len(keys), *table.shape[-2:])
    check_array(shape)
    dense = np.zeros(shape)
    dense[strata, codes[-2], codes[-1]] = counts
    return dense
