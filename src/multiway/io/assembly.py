"""From a source of rows to a table."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from multiway.errors import InputError, listing
from multiway.io import cell_lists, roles, triage
from multiway.io.levels import Variable, make_variable
from multiway.io.options import Options, Plan, make_plan
from multiway.io.sampling import make_survey, replicate_scale
from multiway.io.source import Declared, Source
from multiway.io.tally import Tally, gather
from multiway.limits import MAX_VARIABLES, check_limit, fits_in_array
from multiway.tables.storage import Dense, Listed, Storage, code_type
from multiway.tables.table import Table


def assemble(source: Source, options: Options) -> Table:
    """Read a source as the options ask."""
    plan = make_plan(options, source.names, source.count)
    replicate_scale(plan)  # a slip in the options should not wait for the reading
    check_limit("variables", len(plan.variables or plan.others), MAX_VARIABLES)
    candidates = roles.count_candidates(plan)
    counted = plan.count is not None or bool(candidates)
    needed = [*(plan.variables or plan.levels), *plan.design, *candidates]
    # Whether rows are cells, and in what order, shows only in all their columns together.
    optional = plan.others if counted or plan.variables is None else []
    return table_of(gather(source, plan, needed, optional, in_order=counted), source, plan)


def table_of(
    tally: Tally, source: Source, plan: Plan, left_out: Mapping[str, str] | None = None
) -> Table:
    """The table of a tally. `left_out` gives the reason for each column that it lacks."""
    notes = list(source.notes)
    tally = triage.with_named_count(tally, source, plan, notes)
    reasons = {} if plan.variables else triage.not_variables(tally, source, plan)
    orders: dict[str, Declared] = {}
    if tally.counts is not None and tally.columns:
        crossed = source.count is not None
        labelled = triage.label_columns(tally, plan, reasons)
        tally = cell_lists.filled_down(tally, labelled, notes)
        tally = cell_lists.without_totals(tally, labelled, plan, notes, crossed)
        orders = cell_lists.listed_orders(tally, labelled, trusted=crossed)
        reasons = triage.not_needed_for_cells(tally, reasons, source)
    elif plan.may_count and not plan.variables:
        triage.refuse_unnamed_counts(tally, plan)
    reasons |= left_out or {}
    names = [
        *(plan.variables or (n for n in plan.others if n in tally.columns and n not in reasons))
    ]
    variables = {
        name: make_variable(
            name,
            tally.columns[name].values,
            tally.uses(name).tolist(),
            plan,
            source.declared.get(name),
            orders.get(name),
        )
        for name in names
    }
    variables = answered(variables, reasons, plan, notes)
    rows = listed_rows(tally, variables, plan)
    if not len(rows.frequencies):
        raise InputError("the table is empty: every count is zero")
    return finished(_compact(rows), variables, plan, notes)


def answered(
    variables: dict[str, Variable], reasons: dict[str, str], plan: Plan, notes: list[str]
) -> dict[str, Variable]:
    """The variables that anyone answered; the notes then name every column that is left out."""
    empty = [name for name, variable in variables.items() if max(variable.codes) < 0]
    if empty and plan.variables:
        raise InputError(f"{empty[0]} has no values")
    reasons = reasons | dict.fromkeys(empty, "empty")
    if len(empty) == len(variables):
        found = listing(f"{name} ({reason})" for name, reason in reasons.items())
        advice = f": {found}; name the columns to tabulate in variables= (--variables)"
        raise InputError(f"no column holds categories{advice if reasons else ''}")
    notes += roles.left_out_note(reasons, plan)
    return {name: variable for name, variable in variables.items() if name not in empty}


def listed_rows(tally: Tally, variables: Mapping[str, Variable], plan: Plan) -> Listed:
    """The entries that have records, coded by level."""
    tally = tally.take(tally.frequencies > 0)
    shape = tuple(len(variable.labels) for variable in variables.values())
    codes = np.empty((len(shape), tally.size), dtype=code_type(shape))
    for row, (name, variable) in zip(codes, variables.items(), strict=True):
        lookup = np.array(variable.codes, dtype=codes.dtype)
        lookup.take(tally.columns[name].codes, out=row, mode="wrap")
    return Listed(codes, tally.frequencies, shape, make_survey(tally, plan) if tally.size else None)


def finished(
    storage: Storage, variables: Mapping[str, Variable], plan: Plan, notes: Sequence[str]
) -> Table:
    """The table, with its variables spelled as the user spelled them."""
    named = {(plan.variables or {}).get(name, name): v for name, v in variables.items()}
    return Table.from_storage(
        storage,
        {name: tuple(variable.labels) for name, variable in named.items()},
        unordered=(name for name, variable in named.items() if not variable.ordered),
        notes=[*notes, *(note for variable in named.values() for note in variable.notes)],
    )


def _compact(rows: Listed) -> Storage:
    """An array where that loses nothing and is not much larger than the list."""
    small = fits_in_array(rows.shape) and math.prod(rows.shape) <= 2**16 + 4 * len(rows.frequencies)
    return Dense(rows.dense()) if small and not rows.weighted and not rows.incomplete else rows
