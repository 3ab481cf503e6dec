"""`fit_marginal`: from a table and constraints to the family that solves them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from multiway.errors import (
    ConvergenceError,
    InputError,
    ModelError,
    UnsupportedError,
    check_choice,
    check_seed,
    check_whole,
    listing,
)
from multiway.inference.square import common_scale
from multiway.limits import check_array, check_limit, fits_in_array
from multiway.models.fitting import as_model, check_sampling, fit
from multiway.models.marginal.constraint import Constraint, Names
from multiway.models.marginal.estimators import ESTIMATORS
from multiway.models.marginal.family import MarginalFamily, SpreadFamily
from multiway.models.marginal.least_squares import LeastSquaresFamily, NeymanFamily
from multiway.models.marginal.ordered import OrderedFamily
from multiway.models.marginal.problem import Problem, Specification
from multiway.models.marginal.result import MarginalFit
from multiway.results.notes import summed_out_notes
from multiway.solvers.parallel import DEFAULT_SEED
from multiway.tables.storage import MISSING, Listed
from multiway.tables.table import Table, check_complete, check_table
from multiway.tables.validation import as_names

MAX_STARTS = 10_000

_MOST_CELLS_SPREAD = 2**20


def fit_marginal(
    table: Table,
    *constraints: Constraint | Iterable[Constraint],
    model: Any = None,
    sampling: str | None = None,
    fixed: Names = (),
    estimator: str = "ml",
    sandwich: bool = False,
    starts: int | None = None,
    seed: int = DEFAULT_SEED,
) -> MarginalFit:
    """Fit any number of constraints from `multiway.constraints` at once.

    Variables that no constraint names stay in the fit, and follow the others as in the data.

    Args:
        model: a loglinear working model within which the constraints hold, such as "two-way".
            By default there is none.
        sampling: "multinomial", "poisson" or "product-multinomial". The first two give the same
            results, as constraints concern probabilities.
        fixed: the variables whose joint margin the sampling fixed; the fit keeps that margin.
        estimator: "ml", "minimum-chi-squared", "neyman" or "gsk".
        sandwich: whether standard errors and Wald's test allow for a wrong working model.
        starts: the number of starting points; by default several if the constraints may hold on
            several branches, and otherwise one.
        seed: for random starts, and for the weights of chi-bar-squared.
    """
    check_table(table)
    check_choice("estimator", estimator, ESTIMATORS)
    if sampling is not None:
        check_sampling(sampling, bool(fixed))
    _check_starts(starts, seed)
    specification = Specification(_listed(constraints), as_names(fixed), starts=starts, seed=seed)
    for names in (specification.fixed, *(c.variables for c in specification.constraints)):
        table.axes(names or ())
    notes: list[str] = []
    for constraint in specification.constraints:
        for scale in constraint.scales:
            table = _on_common_scale(table, scale, notes)

    named = _named_variables(table, specification)
    if model is not None:
        margin, specification = _within(table, model, named, specification)
    else:
        margin = table.margin(*named)
    check_array(margin.shape)
    check_complete(margin)
    problem = Problem.of(margin, specification)
    notes += [note for part in problem.parts for note in part.notes]
    family: MarginalFamily | SpreadFamily = _solved(margin, problem, estimator, sandwich)
    if summed := summed_out_notes(table.variables, margin.variables):
        small = fits_in_array(table.shape) and table.size <= _MOST_CELLS_SPREAD
        if model is None and small and table.n == margin.n:
            family = SpreadFamily(table, family.core)
        notes += summed
    result = MarginalFit(specification, family, dict.fromkeys(notes))
    result.estimator = estimator
    return result


def _solved(table: Table, problem: Problem, estimator: str, sandwich: bool) -> MarginalFamily:
    kind = {"neyman": NeymanFamily, "gsk": LeastSquaresFamily}.get(estimator, MarginalFamily)
    if problem.has_inequalities:
        if kind is not MarginalFamily:
            raise UnsupportedError(f"estimator={estimator!r} takes no inequalities")
        kind = OrderedFamily
    if estimator == "gsk" and problem.specification.working:
        raise UnsupportedError("estimator='gsk' takes no working model")
    try:
        return kind(table, problem, power=ESTIMATORS[estimator][1], sandwich=sandwich)
    except ConvergenceError as error:
        raise problem.contradiction() or error from None


def _listed(constraints: Iterable[Any]) -> tuple[Constraint, ...]:
    groups = (each if isinstance(each, list | tuple) else [each] for each in constraints)
    listed = tuple(each for group in groups for each in group)
    for each in listed:
        if not isinstance(each, Constraint):
            raise InputError(
                f"expected constraints such as constraints.homogeneity('A', 'B'), not {each!r:.60}"
            )
    return listed


def _check_starts(starts: int | None, seed: int) -> None:
    check_seed(seed)
    if starts is not None:
        check_whole("starts", starts)
        check_limit("starts", starts, MAX_STARTS)


def _named_variables(table: Table, specification: Specification) -> list[str]:
    groups = [constraint.variables for constraint in specification.constraints]
    if not groups or None in groups:
        return list(table.variables)
    named = {name for group in (*groups, specification.fixed) for name in group or ()}
    return [name for name in table.variables if name in named]


def _within(
    table: Table, model: Any, named: Sequence[str], specification: Specification
) -> tuple[Table, Specification]:
    """The margin that the working model and the constraints name, and the model's design."""
    working = as_model(model, table)
    if missing := [name for name in named if name not in working.variables]:
        raise ModelError(f"the working model {working} leaves out {listing(missing)}")
    family = fit(table, working, fixed=specification.fixed).family
    if not family.loglinear:
        raise UnsupportedError(f"the working model must be loglinear, unlike {working}")
    return family.table, replace(specification, working=str(working), design=family.design)


def _on_common_scale(table: Table, scale: Sequence[str], notes: list[str]) -> Table:
    """Give variables that are compared the levels that only some of them have."""
    if len(scale) < 2:
        return table
    labels, places, ordered, _ = common_scale(table.margin(*scale))
    for name, place in zip(scale, places, strict=True):
        if len(place) == len(labels):
            continue
        added = [label for label in labels if label not in table.levels[name]]
        notes.append(f"{name} has no record of {listing(added)}")
        (axis,), rows = table.axes(name), table.storage.listed()
        levels = {**table.levels, name: labels}
        shape = tuple(map(len, levels.values()))
        codes = rows.codes.astype(np.int16)
        codes[axis] = np.append(place, MISSING)[codes[axis]]
        zeros = None
        if table.structural_zeros is not None:
            zeros = np.zeros(shape, dtype=bool)
            np.moveaxis(zeros, axis, 0)[place] = np.moveaxis(table.structural_zeros, axis, 0)
        unordered = {other for other in levels if other != name and not table.is_ordered(other)}
        table = Table.from_storage(
            Listed(codes, rows.frequencies, shape, rows.survey),
            levels,
            structural_zeros=zeros,
            unordered=unordered if ordered else unordered | {name},
            notes=table.notes[: -1 if table.incomplete else None],
        )
    return table
