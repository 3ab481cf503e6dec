"""The classical tests and measures that suit a table's shape."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from multiway.errors import InputError, LimitError, UnsupportedError, check_level
from multiway.inference.classical.fisher import fisher_exact
from multiway.inference.classical.goodness_of_fit import goodness_of_fit
from multiway.inference.classical.homogeneity import breslow_day, woolf, zelen
from multiway.inference.classical.independence import independence
from multiway.inference.classical.paired import bhapkar, cochran_q, mcnemar, stuart_maxwell
from multiway.inference.classical.stratified import cmh, cochran_armitage, linear_by_linear
from multiway.inference.classical.unconditional import barnard, boschloo
from multiway.inference.layout import Layout, Names, Scores, lay_out
from multiway.inference.measures.agreement import kappa
from multiway.inference.measures.association import measures
from multiway.inference.measures.two_by_two import odds_ratio, risk_difference, risk_ratio
from multiway.inference.p_values.monte_carlo import Simulation
from multiway.inference.p_values.trust import trusts_chi_squared
from multiway.limits import fits_in_array
from multiway.progress import tracked
from multiway.results.estimate import Estimate
from multiway.results.findings import Findings
from multiway.results.test import Test
from multiway.solvers.exact.surprise import independent_means
from multiway.solvers.parallel import DEFAULT_SEED
from multiway.tables.table import Table, check_table

_Plan = dict[str, Callable[[], Test | Estimate]]

# Past this size most exact tests cost time and add nothing to the large-sample ones.
_LARGE = 1_000

_IF_PAIRED = "the tests of paired data and kappa apply only if the variables measure the same thing"


def classical_tests(
    table: Table,
    x: str | None = None,
    y: str | None = None,
    *,
    given: Names | None = None,
    paired: bool | None = None,
    probabilities: Sequence[float] | None = None,
    scores: Scores = None,
    event: object = None,
    exposed: object = None,
    level: float = 0.95,
    samples: int | None = None,
    seed: int = DEFAULT_SEED,
) -> Findings[Test | Estimate]:
    """Every classical test and measure that suits the table, by name.

    Args:
        x: the rows, and `y` the columns and response; by default the last two variables.
        given: the variables that form strata; by default none if `y` is named, and otherwise
            all but the two.
        paired: whether the variables measure one thing repeatedly; by default those tests are
            added if the variables have the same levels.
        probabilities: for a single variable, those to test; by default equal ones.
        event: for 2×2 tables, as in `risk_ratio`; likewise `exposed`.
    """
    check_table(table)
    check_level(level)
    Simulation(samples, seed)
    chance: dict[str, Any] = {"samples": samples, "seed": seed}
    if len(table.variables) == 1 and y is None and not given:
        table.axes(x or ())
        test = partial(goodness_of_fit, table, probabilities, **chance)
        pearson, lr = test(statistic="pearson"), test(statistic="lr")
        title = f"Goodness of fit; {table.describe()}"
        return Findings(title, {"pearson": pearson, "lr": lr}, notes=table.notes)
    if probabilities is not None:
        raise InputError("probabilities are tested on a single variable; choose one")
    repeated: _Plan = {}
    if x is None and y is None and given is None and len(table.variables) > 2:
        if paired or (paired is None and _same_levels(table) and max(table.shape) == 2):
            repeated = {"cochran_q": partial(cochran_q, table, **chance)}
        if paired or (repeated and not fits_in_array(table.shape)):
            return Findings(
                table.describe(), {"cochran_q": repeated["cochran_q"]()}, notes=table.notes
            )
    given = () if given is None and y is not None else given
    held = table.axes(given or ())
    free = [v for axis, v in enumerate(table.variables) if axis not in held and v not in (x, y)]
    y = free.pop() if y is None and free else y
    x = free.pop() if x is None and free else x
    layout = lay_out(table, x, y, given)
    for variable in scores or ():
        layout.scored(variable, scores)
    plan = (_stratified if layout.given else _two_way)(layout, scores, chance)
    if layout.occupied().counts.shape == (2, 2):
        plan |= _effects(layout, event, exposed, level)
    elif event is not None or exposed is not None:
        raise InputError("an event and an exposed level apply only to 2×2 tables")
    if not layout.given and (paired or (paired is None and _same_levels(layout.table))):
        repeated = _paired(layout, level, chance)
    elif paired:
        raise InputError("paired tests take no strata; choose the variables to compare")
    notes = [*layout.notes, *[_IF_PAIRED] * bool(repeated and not paired)]
    found, omitted = _run(plan | repeated)
    if not layout.given:
        try:
            association = measures(layout.table, level=level)
            found, omitted = found | dict(association), omitted | dict(association.omitted)
        except LimitError as error:
            omitted["measures"] = str(error)
    title = f"Tests of {layout}; {layout.table.describe()}"
    return Findings(title, found, omitted, tuple(notes))


def _same_levels(table: Table) -> bool:
    """Whether one variable has all the levels that any has, and each has most of them."""
    scales = [set(labels) for labels in table.levels.values()]
    widest = max(table.shape)
    return 1 < widest == len(set().union(*scales)) and 2 * min(table.shape) >= widest


def _run(plan: _Plan) -> tuple[dict[str, Any], dict[str, str]]:
    found, omitted = {}, {}
    for name, compute in tracked(plan.items(), "Testing"):
        try:
            found[name] = compute()
        except (InputError, LimitError, UnsupportedError) as error:
            omitted[name] = str(error)
    return found, omitted


def _independence(layout: Layout, chance: dict[str, Any]) -> _Plan:
    test = partial(independence, layout.table, layout.x, layout.y, given=layout.given, **chance)
    return {name: partial(test, statistic=name) for name in ("pearson", "lr")}


def _two_way(layout: Layout, scores: Scores, chance: dict[str, Any]) -> _Plan:
    table, shape = layout.table, layout.occupied().counts.shape
    plan = _independence(layout, chance)
    large = table.n > _LARGE and trusts_chi_squared(
        independent_means(layout.counts), (shape[0] - 1) * (shape[1] - 1)
    )
    if not table.weighted and (shape == (2, 2) or not large):
        plan["fisher"] = partial(fisher_exact, table, **chance)
    if shape == (2, 2) and not table.weighted and table.n <= _LARGE:
        plan |= {"barnard": partial(barnard, table), "boschloo": partial(boschloo, table)}
    if max(shape) > 2:
        trend = cochran_armitage if min(shape) == 2 else linear_by_linear
        plan[trend.__name__] = partial(trend, table, scores=scores, **chance)
    return plan


def _stratified(layout: Layout, scores: Scores, chance: dict[str, Any]) -> _Plan:
    arguments, (rows, columns) = (layout.table, layout.x, layout.y), layout.occupied().counts.shape
    plan = _independence(layout, chance) | {"cmh": partial(cmh, *arguments, **chance)}
    scored = {"row-means": columns > 2, "column-means": rows > 2}
    for statistic, differs in (scored | {"correlation": all(scored.values())}).items():
        if differs:
            test = partial(cmh, *arguments, statistic=statistic, scores=scores, **chance)
            plan[f"cmh_{statistic.replace('-', '_')}"] = test
    if (rows, columns) == (2, 2):
        if not layout.table.weighted:
            plan["exact"] = partial(fisher_exact, *arguments, given=layout.given)
            plan["breslow_day_tarone"] = partial(breslow_day, *arguments, **chance)
        plan["woolf"] = partial(woolf, *arguments, **chance)
        if not layout.table.weighted and layout.table.n <= _LARGE:
            plan["zelen"] = partial(zelen, *arguments, **chance)
    return plan


def _effects(layout: Layout, event: object, exposed: object, level: float) -> _Plan:
    table, x, y = layout.table, layout.x, layout.y
    options: dict[str, Any] = {
        "given": layout.given,
        "event": event,
        "exposed": exposed,
        "level": level,
    }
    with suppress(UnsupportedError):
        odds_ratio(table, x, y, method="wald", **options)  # a wrong label is an error, not a note
    effects = (odds_ratio, risk_ratio, risk_difference)
    plan: _Plan = {effect.__name__: partial(effect, table, x, y, **options) for effect in effects}
    if not table.weighted:
        plan["conditional_odds_ratio"] = partial(odds_ratio, table, x, y, method="exact", **options)
    return plan


def _paired(layout: Layout, level: float, chance: dict[str, Any]) -> _Plan:
    table = layout.table
    agreement = partial(kappa, table, level=level)
    if max(table.shape) == 2:
        return {"mcnemar": partial(mcnemar, table, **chance), "kappa": agreement}
    tests = {"bowker": mcnemar, "stuart_maxwell": stuart_maxwell, "bhapkar": bhapkar}
    plan: _Plan = {name: partial(test, table, **chance) for name, test in tests.items()}
    weighted = {
        f"kappa_{kind}": partial(agreement, weights=kind) for kind in ("linear", "quadratic")
    }
    return plan | {"kappa": agreement} | weighted
