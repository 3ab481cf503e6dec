"""G² taken apart: by variable, by stratum, by order of interaction and by term."""

import math
from collections.abc import Iterable
from itertools import combinations, pairwise, product
from typing import Any

from multiway.errors import InputError
from multiway.formula.model import Model
from multiway.inference.nesting import nested_test
from multiway.limits import check_limit
from multiway.models.fitting import as_model, fit
from multiway.progress import tracked
from multiway.results.fit import Fit
from multiway.results.test import Test, Tests
from multiway.tables.table import Table, check_table

MAX_TESTS = 2_000


def partition(table: Table, model: Any = "mutual", *, by: str | Iterable[str] = ()) -> Tests:
    """Split G² into parts that add up to the last row, named "total".

    Without `by`, mutual independence is split into the independence of each variable from those
    before it. With `by`, `model` is fitted to the other variables within each stratum.
    """
    check_table(table)
    strata = [table.variables[axis] for axis in table.axes(by)]
    if strata:
        return _by_stratum(table, model, strata)
    if as_model(model, table) != as_model("mutual", table) or len(table.variables) < 2:
        raise InputError("without by=, only the mutual independence of a table is partitioned")
    complete, names = table.complete(), table.variables
    models = [Model((names[:k], (names[k],))) for k in range(1, len(names))]
    if table.structural_zeros is None:
        tests = [_test(fit(complete, model), str(model)) for model in models]
    else:  # the margins then have lost the zeros, so each step is taken on the whole table
        steps = [fit(complete, [names[:k], *zip(names[k:])]) for k in range(1, len(names) + 1)]
        tests = [
            nested_test(*pair, str(m)) for pair, m in zip(pairwise(steps), models, strict=True)
        ]
    total = _test(fit(table, "mutual"), "total")
    return Tests("Sequential partition of G²", (*tests, total), table.notes)


def _by_stratum(table: Table, model: Any, strata: list[str]) -> Tests:
    others = [name for name in table.variables if name not in strata]
    if not others:
        raise InputError("by= names every variable, so there is nothing to fit in a stratum")
    within = as_model(model, table.margin(others))
    if within.terms:
        raise InputError("a partition by stratum takes a hierarchical model")
    whole = fit(table, [(*generator, *strata) for generator in within.generators])
    check_limit("strata", math.prod(len(table.levels[name]) for name in strata), MAX_TESTS)
    tests = []
    for labels in tracked(list(product(*(table.levels[name] for name in strata))), "Strata"):
        where = dict(zip(strata, labels, strict=True))
        stratum = whole.table.select(where)
        if stratum.n:
            tests.append(_test(fit(stratum, within), ", ".join(map("=".join, where.items()))))
    notes = list(whole.notes)
    if table.weighted:
        notes.append("each stratum's G² is on the scale of its own sample, so they need not add up")
    return Tests(f"G² of {within} by stratum", (*tests, _test(whole, "total")), tuple(notes))


def k_way_tests(table: Table) -> Tests:
    """For each order k from 2: that all terms of order k are zero, and of order k and above."""
    _check_variables(table)
    fits = [fit(table, f".^{order}") for order in range(1, len(table.variables) + 1)]
    orders = list(enumerate(pairwise(fits), start=2))
    exactly = [nested_test(*pair, f"{k}-way terms") for k, pair in tracked(orders, "Testing")]
    upwards = [_test(lower, f"{k}-way and higher terms") for k, (lower, _) in orders[:-1]]
    return Tests("Tests that all terms of an order are zero", (*exactly, *upwards), table.notes)


def partial_associations(table: Table, *, order: int | None = None) -> Tests:
    """Test each term against the model with all terms of its order; by default for every order."""
    _check_variables(table)
    names = table.variables
    orders = range(2, len(names) + 1)
    if order is not None and order not in orders:
        raise InputError(f"order must be from 2 to {len(names)}, not {order}")
    chosen = orders if order is None else [order]
    check_limit("terms", sum(math.comb(len(names), k) for k in chosen), MAX_TESTS, "give order=")
    tests = []
    for k in chosen:
        model = Model(tuple(combinations(names, k)))
        full = fit(table, model)
        for term in tracked(model.generators, f"Testing {k}-way terms"):
            tests.append(nested_test(fit(table, model.removing(term)), full, ":".join(term)))
    return Tests("Partial associations", tuple(tests), table.notes)


def _check_variables(table: Table) -> None:
    check_table(table)
    if len(table.variables) < 2:
        raise InputError("these tests need at least two variables")


def _test(fitted: Fit, name: str) -> Test:
    return Test(name, fitted.g2, fitted.df, fitted.p, fitted.asymptotic_p)
