"""Adding independent chi-squared tests up, and splitting one into independent parts."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.special import chdtr, chdtrc

from multiway.errors import InputError, check_choice
from multiway.inference.classical.independence import independence
from multiway.inference.layout import lay_out
from multiway.limits import check_limit
from multiway.results.fit import Fit
from multiway.results.p_value import PValue, chi_squared_tail
from multiway.results.test import Test, Tests
from multiway.solvers.parallel import DEFAULT_SEED
from multiway.tables.table import Table
from multiway.text import plural

MAX_COMPONENTS = 1_000


def sum_tests(tests: Iterable[Test | Fit | tuple[float, float]], *, tail: str = "upper") -> Test:
    """The sum of chi-squared statistics from independent data, on the sum of their df.

    If chi-squared is not to be trusted for some part, the parts' own p-values are combined by
    Fisher's method instead.

    Args:
        tests: tests, fits (for their G²), or pairs of a statistic and its df.
        tail: "upper", or "lower" to ask whether the fit is too good.
    """
    check_choice("tail", tail, ("upper", "lower"))
    if not isinstance(tests, Iterable):
        raise InputError("give the tests as a list")
    parts = [part for part in map(_component, tests) if part[1] > 0]
    if not parts:
        raise InputError("there is no test with degrees of freedom to add")
    statistic, df = sum(part[0] for part in parts), sum(part[1] for part in parts)
    name = f"Sum of {plural(len(parts), 'independent test')}"
    textbook = chi_squared_tail(statistic, df)
    if tail == "lower":
        name, textbook = f"{name}, lower tail", float(chdtr(df, statistic))
    values = [p.value for *_, p in parts]
    if all(p.method.startswith("chi-squared") for *_, p in parts):
        p = PValue(textbook, "chi-squared")
    elif tail == "lower" or None in values:
        p = PValue(None, "chi-squared is not to be trusted for every part")
    else:
        surprise = sum(-math.log(value) if value else math.inf for value in values)
        p = PValue(float(chdtrc(2 * len(parts), 2 * surprise)), "Fisher's combination of p-values")
    return Test(name, statistic, df, p, textbook)


def _component(test: Test | Fit | tuple[float, float]) -> tuple[float, float, PValue]:
    if isinstance(test, Fit):
        return test.g2, test.df, test.p
    if isinstance(test, Test):
        if test.df is None:
            raise InputError(f"{test.name} has no chi-squared statistic to add")
        return test.statistic, test.df, test.p
    try:
        statistic, df = map(float, test)
    except (TypeError, ValueError):
        statistic = df = math.nan
    if not (statistic >= 0 and 0 <= df < math.inf):
        raise InputError(f"expected a test, a fit or a pair (statistic, df), not {test!r}")
    return statistic, df, PValue.chi_squared(statistic, df)


def partition_chi_squared(
    table: Table, x: str | None = None, y: str | None = None, *, seed: int = DEFAULT_SEED
) -> Tests:
    """Lancaster's partition of a two-way table's G² into independent parts of 1 df each.

    Each part sets a row against the rows before it, and a column against the columns before it.
    The last test is the total.
    """
    layout = lay_out(table, x, y).complete("a partition of chi-squared").occupied()
    table, x, y = layout.table, layout.x, layout.y
    check_limit("parts", int(np.subtract(table.shape, 1).prod()), MAX_COMPONENTS, "merge levels")
    tests = []
    for row, column in product(*(range(1, size) for size in table.shape)):
        part, names = table, []
        for variable, place in (x, row), (y, column):
            *before, level = table.levels[variable][: place + 1]
            part = part.select({variable: [*before, level]}).merge(variable, {before[0]: before})
            names.append(f"{before[0]}{f' to {before[-1]}' * (place > 1)} | {level}")
        test = (
            independence(part, x, y, statistic="lr", seed=seed)
            if part.n
            else Test("", 0.0, 0, PValue.chi_squared(0, 0))
        )
        tests.append(replace(test, name="; ".join(names)))
    tests.append(replace(independence(table, x, y, statistic="lr", seed=seed), name="total"))
    return Tests(f"Partition of G² for {layout}", tuple(tests), layout.notes)
