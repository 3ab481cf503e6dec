"""Exact tests of a 2×2 table that fix only the row totals."""

import math

import numpy as np

from multiway.arrays import Floats, Integers
from multiway.errors import InputError, check_choice
from multiway.inference.layout import Layout, lay_out
from multiway.inference.p_values.reference import ALTERNATIVES
from multiway.limits import check_limit
from multiway.results.p_value import PValue
from multiway.results.test import Test
from multiway.solvers.exact.noncentral import ConditionalSum
from multiway.solvers.exact.two_binomials import Ordering, unconditional_p
from multiway.tables.table import Table

MAX_UNCONDITIONAL_TOTAL = 20_000


def barnard(
    table: Table, x: str | None = None, y: str | None = None, *, alternative: str = "two-sided"
) -> Test:
    """Barnard's test, ordering tables by the pooled z. Each level of `x` is a binomial sample.

    Args:
        alternative: "two-sided", "less" or "greater", said of the odds ratio.
    """
    layout = _two_samples(table, x, y, "Barnard's test", alternative)
    first, second = layout.counts.sum(axis=1)

    def pooled_z(events: Integers, total: int) -> Floats:
        n = first + second
        variance = first * second * total * (n - total) / n
        return (events * n - first * total) / math.sqrt(variance or math.inf)

    def ordering(events: Integers, total: int, _: Floats) -> Floats:
        z = pooled_z(events, total)
        return z if alternative == "greater" else -z if alternative == "less" else np.abs(z)

    statistic = float(pooled_z(layout.counts[0, 0], int(layout.counts[:, 0].sum())))
    return _result("Barnard's test", layout, alternative, statistic, _p_value(layout, ordering))


def boschloo(
    table: Table, x: str | None = None, y: str | None = None, *, alternative: str = "two-sided"
) -> Test:
    """Boschloo's test, whose statistic is Fisher's one-sided p-value. It is never less powerful.

    Each level of `x` is a binomial sample. The two-sided p-value is twice the smaller one-sided.
    """
    layout = _two_samples(table, x, y, "Boschloo's test", alternative)
    (a, b), (c, d) = layout.counts
    side = alternative if alternative != "two-sided" else "greater" if a * d > b * c else "less"

    def ordering(events: Integers, total: int, logs: Floats) -> Floats:
        step = 1 if side == "less" else -1
        return -np.logaddexp.accumulate(logs[::step])[::step]

    p = _p_value(layout, ordering)
    fisher = ConditionalSum(layout.strata).p_value(side, False) if layout.is_full else 1.0
    p = min(2 * p, 1.0) if alternative == "two-sided" else p
    return _result("Boschloo's test", layout, alternative, fisher, p)


def _two_samples(table: Table, x: str | None, y: str | None, test: str, alternative: str) -> Layout:
    check_choice("alternative", alternative, ALTERNATIVES)
    layout = lay_out(table, x, y).fourfold(test).exact(test)
    advice = "use Fisher's exact test"
    check_limit(f"records in {test}", int(layout.table.n), MAX_UNCONDITIONAL_TOTAL, advice)
    if not layout.counts.any(axis=1).all():
        raise InputError(f"{test} needs records in both levels of {layout.x}")
    return layout


def _p_value(layout: Layout, ordering: Ordering) -> float:
    (a, b), (c, d) = layout.counts.astype(int).tolist()
    return unconditional_p((a + b, c + d), (a, c), ordering)


def _result(test: str, layout: Layout, alternative: str, statistic: float, p: float) -> Test:
    against = "" if alternative == "two-sided" else f", against an odds ratio {alternative} than 1"
    notes = (*layout.notes, f"each level of {layout.x} is taken as a sample of fixed size")
    exact = PValue(p, "exact, unconditional")
    return Test(f"{test} of {layout}{against}", statistic, None, exact, None, notes)
