"""A model fitted block by block, whose fitted counts are a product of clique tables."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np
from scipy.special import xlogy

from multiway.arrays import Axes, Floats, Integers, Mask
from multiway.errors import InputError, UnsupportedError, listing
from multiway.inference.sampling import design_effect
from multiway.limits import fits_in_array
from multiway.models.base import ModelFamily
from multiway.results.family import Family
from multiway.results.p_value import PValue
from multiway.solvers.graphs.factorisation import Factorisation
from multiway.solvers.graphs.junction import Product
from multiway.tables.cliques import Cliques
from multiway.tables.storage import Listed, code_type, row_keys
from multiway.tables.table import Table, check_complete

if TYPE_CHECKING:
    from multiway.tables.lazy import LazyStorage

Margins: TypeAlias = Callable[[Sequence[Axes]], list[Floats]]

FEWEST_WIDE_VARIABLES = 12
"""From this many variables on, a record with a gap is used and not dropped."""


def is_wide(table: Table) -> bool:
    """Whether a table is too large for an array, or has too many variables to drop records."""
    if not fits_in_array(table.shape):
        return True
    many = len(table.shape) >= FEWEST_WIDE_VARIABLES
    return many and table.structural_zeros is None and table.incomplete > 0


def usable(table: Table) -> Table:
    """A wide table with all its records; any other without the incomplete ones."""
    if is_wide(table):
        return table
    check_complete(table)
    return table.complete()


def answered(table: Table) -> tuple[float, float]:
    """The records with any answer, and what scales their weights to sum to that number."""
    if not table.incomplete:
        return table.n, table.n / table.total
    if table.storage.lazy:
        counts, repeats = _spectrum(table)
        return table.n + table.incomplete, (table.n + table.incomplete) / float(counts @ repeats)
    rows = table.storage.listed()
    used = rows.codes.max(axis=0) >= 0
    n = float(rows.frequencies[used].sum())
    return n, n / float(rows.amounts[used].sum() or 1)


def check_answered(table: Table, one_way_margins: Sequence[Floats]) -> None:
    """Refuse variables that no record answers."""
    margins = zip(table.variables, one_way_margins, strict=True)
    if silent := [name for name, counts in margins if not counts.any()]:
        raise InputError(f"no record answers {listing(silent)}")


def _spectrum(table: Table) -> tuple[Floats, Floats]:
    return cast("LazyStorage", table.storage).count_spectrum()


class ProductFamily(ModelFamily):
    """The fit of a factorisation. Records with gaps are used: they are taken as missing at random.

    Args:
        margins: a quicker way to the table's margins, if the caller has one.

    Attributes:
        counts: the observed counts of the cliques, each over the records that answer it.
    """

    fixed = ()

    def __init__(self, table: Table, plan: Factorisation, margins: Margins | None = None) -> None:
        self.table, self.plan = table, plan
        self._n, self.scale = answered(table)
        counted = (margins or table.storage.margins)(plan.tree.cliques)
        self.counts = [counts * self.scale for counts in counted]
        self._log_probabilities: Floats | None = None
        if table.incomplete:
            self.product, self.rank = self._solve_with_gaps()
        else:
            self.product, self.rank = plan.solve(self.counts)
        self.fitted = table.with_counts(Cliques(self.product, self._n))

    def _solve_with_gaps(self) -> tuple[Product, int]:
        """A lazy frame keeps its records, so there each clique uses those that answer it."""
        tree, plan, table = self.plan.tree, self.plan, self.table
        single = table.storage.margins([(axis,) for axis in range(len(table.shape))])
        check_answered(table, single)
        shares = Product.of_factors(tree, (((axis,), m) for axis, m in enumerate(single))).margins
        parts = list(zip(self.counts, shares, tree.cliques, tree.separators, strict=True))
        if table.storage.lazy:
            filled = [n + share * (tree.summed(n, *axes) == 0) for n, share, *axes in parts]
            return plan.solve([p * self.n for p in Product.of_margins(tree, filled).margins])

        from multiway.solvers.graphs.junction_em import fit_with_gaps

        # EM cannot leave a zero, and must start inside the model.
        smoothed = Product.of_margins(tree, [counts + share for counts, share, *_ in parts])
        start = plan.improve(Product.of_margins(tree, shares), smoothed.margins)
        rows = self.rows
        product, rank, self._log_probabilities = fit_with_gaps(
            plan, rows.codes, rows.amounts * self.scale, start
        )
        return product, rank

    @cached_property
    def rows(self) -> Listed:
        """The records that the fit uses."""
        if self.table.storage.lazy:
            raise UnsupportedError("this needs the records, and a lazy frame gives only margins")
        rows = self.table.storage.listed()
        used = rows.amounts > 0
        if self.table.incomplete:
            used &= rows.codes.max(axis=0) >= 0
        return rows if used.all() else rows.take(used)

    def refit(self, table: Table) -> "ProductFamily":
        return type(self)(table, self.plan)

    @property
    def n(self) -> float:
        return int(self._n) if self._n == int(self._n) else self._n

    @property
    def is_dense(self) -> bool:
        """Whether observed and expected counts can be set side by side, cell by cell."""
        return fits_in_array(self.table.shape) and not self.table.incomplete

    @cached_property
    def occupied(self) -> list[Mask]:
        """For each variable, the levels that occur."""
        return [self.product.margin((axis,)) > 0 for axis in range(len(self.table.shape))]

    @cached_property
    def n_parameters(self) -> int:  # type: ignore[override]
        """What AIC and BIC charge for."""
        return self.plan.n_parameters(tuple(int(seen.sum()) for seen in self.occupied))

    @cached_property
    def cells_in_face(self) -> int:
        """The cells with a positive fitted count."""
        return self.plan.tree.count_cells(self.product.support)

    @cached_property
    def df(self) -> int:  # type: ignore[override]
        """Cells in the facial set, less the rank of the design on them."""
        return self.cells_in_face - self.rank

    @property
    def expected(self) -> Floats:
        return self.fitted.counts.reshape(-1) * (self.table.n / self.n)

    @cached_property
    def loglik(self) -> float:
        if self._log_probabilities is not None:
            return float(self.rows.amounts @ self._log_probabilities) * self.scale
        counts = self.counts
        if self.table.incomplete:
            counts = [shares * self.n for shares in self.product.margins]
        flat = np.concatenate(counts, axis=None)
        return float(xlogy(flat, np.concatenate(self.product.conditionals, axis=None)).sum())

    @cached_property
    def _patterns(self) -> tuple[Integers, Floats, Floats]:
        """A row for each pattern of answers, its count, and the count of all with its gaps."""
        rows = self.rows
        keys = row_keys(rows.codes, rows.shape)
        _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
        counts = np.bincount(pattern, rows.amounts * self.scale).astype(float)
        if not self.table.incomplete:
            return first, counts, np.full(len(counts), self.n)
        gaps = row_keys((rows.codes < 0).view(np.int8), (2,) * len(rows.shape))[first]
        group = np.unique(gaps, return_inverse=True)[1]
        return first, counts, np.bincount(group, counts).astype(float)[group]

    @cached_property
    def _saturated_loglik(self) -> float:
        if self.table.storage.lazy:
            counts, repeats = _spectrum(self.table)
            return float(repeats @ xlogy(counts * self.scale, counts * self.scale / self.n))
        _, counts, totals = self._patterns
        return float(counts @ np.log(counts / totals))

    @cached_property
    def _log_expected(self) -> Floats:
        """For each pattern of answers. The expected counts themselves may underflow."""
        first, _, totals = self._patterns
        logs = self._log_probabilities
        if logs is None:
            logs = self.product.log_probability(self.rows.codes)
        return logs[first] + np.log(totals)

    @cached_property
    def pairs(self) -> tuple[Floats, Floats]:
        if self.is_dense:
            return self.observed, self.expected
        expected = np.exp(self._log_expected)
        return np.append(self._patterns[1], 0), np.append(expected, max(self.n - expected.sum(), 0))

    def divergence(self, power: float) -> float:
        if self.is_dense and self.table.size <= self.n:
            return super().divergence(power)  # it keeps more digits of large counts
        if power == 0:
            return max(2 * (self._saturated_loglik - self.loglik), 0.0)
        if self.table.storage.lazy and not self.is_dense:
            return math.nan
        if power <= -1 or self.is_dense:
            return super().divergence(power)
        counts = self._patterns[1]
        with np.errstate(over="ignore"):
            total = float(counts @ np.expm1(power * (np.log(counts) - self._log_expected)))
        return max(2 * total / (power * (power + 1)), 0.0)

    def records(self, size: int, rng: np.random.Generator) -> Integers:
        """Records drawn from the fit, as variables by records."""
        shape = self.table.shape
        return self.product.sample(np.empty((len(shape), size), dtype=code_type(shape)), rng)

    def simulate(self, rng: np.random.Generator) -> Table:
        if self.is_dense:
            return super().simulate(rng)
        size = round(self.n)
        return self.table.with_counts(
            Listed(self.records(size, rng), np.ones(size), self.table.shape)
        )

    def p_value(self, power: float) -> PValue:
        if self.is_dense:
            return super().p_value(power)
        return PValue(None, "the table is too wide for a test of overall fit; test its margins")

    def rank_beyond(self, smaller: Family) -> int | None:
        """The parameters that this model adds to a smaller one, on the latter's facial set."""
        if not isinstance(smaller, ProductFamily):
            return None
        margins = [smaller.product.margin(clique) * self.n for clique in self.plan.tree.cliques]
        return self.plan.solve(margins)[1] - smaller.rank

    def nested_p_value(self, larger: Family, df: int) -> PValue:
        if self.is_dense:
            return super().nested_p_value(larger, df)
        from multiway.inference.p_values.trust import trusts_chi_squared

        assert isinstance(larger, ProductFamily)
        added = set(larger.plan.generators) - set(self.plan.generators)
        margins = [self.product.margin(axes) * self.n for axes in sorted(added)]
        concerned = [self.table.variables[axis] for axis in sorted(set().union(*added))]
        effect = design_effect(self.table.margin(concerned) if concerned else self.table)
        if not all(trusts_chi_squared(m[m > 0] / effect, df, 0) for m in margins):
            return PValue(None, "the margins of the added terms are too sparse for chi-squared")
        return PValue.chi_squared(2 * (larger.loglik - self.loglik) / effect, df)
