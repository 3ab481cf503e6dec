"""From a source of rows to a table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from multiway.errors import InputError, listing
from multiway.io import cell_lists, roles
from multiway.io.levels import Variable, make_variable
from multiway.io.numerals import any_number, is_empty
from multiway.io.options import Options, Plan, make_plan
from multiway.io.sampling import make_survey, replicate_scale
from multiway.io.source import Declared, Source
from multiway.io.tally import Tally, checked_amounts, gather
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
    tally = _with_named_count(tally, source, plan, notes)
    reasons = {} if plan.variables else _not_variables(tally, source, plan)
    orders: dict[str, Declared] = {}
    if tally.counts is not None and tally.columns:
        labelled = _label_columns(tally, plan, reasons)
        tally = cell_lists.filled_down(tally, labelled, notes)
        tally = cell_lists.without_totals(tally, labelled, plan, notes)
        orders = cell_lists.listed_orders(tally, labelled, trusted=source.count is not None)
        reasons = _not_needed_for_cells(tally, reasons, source)
    elif plan.may_count and not plan.variables:
        _refuse_unnamed_counts(tally, plan)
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


def _with_named_count(tally: Tally, source: Source, plan: Plan, notes: list[str]) -> Tally:
    """Take a column as the count by its name, if it is numeric and the rows are distinct cells."""
    shares = {
        name: _numeric_share(tally, name)
        for name in roles.count_candidates(plan)
        if name in tally.columns
    }
    numeric = [
        name
        for name, share in shares.items()
        if share >= 0.5 or (share and name.casefold() == "count")
    ]
    if (name := roles.only_candidate(numeric)) is None:
        return tally
    others = [other for other in tally.columns if other != name]
    filled = np.zeros(tally.size, dtype=bool)
    for codes, values in tally.columns.values():
        filled |= np.array([*(not is_empty(value) for value in values), False])[codes]
    cells = tally.take(filled)
    if cell_lists.repeats(cell_lists.filled_down(cells, others, []), others):
        if shares[name] < 1 and name.casefold() != "count":
            return tally
        raise roles.two_readings(name, roles.REPEATS)
    counts = source.numerals.column(name, *cells.columns[name], cells.place)
    checked_amounts(cells, {name: counts}, plan)
    notes.append(roles.count_note(name))
    weights = None if cells.weights is None else cells.weights * counts
    return replace(cells.only(others), counts=counts, weights=weights)


def _present(tally: Tally, name: str) -> tuple[list[object], float]:
    """The values that occur in a column, and the rows that they fill."""
    pairs = zip(tally.columns[name].values, tally.uses(name).tolist(), strict=False)
    uses = {value: used for value, used in pairs if used and not is_empty(value)}
    return list(uses), sum(uses.values())


def _numeric_share(tally: Tally, name: str) -> float:
    values = tally.columns[name].values
    uses = tally.uses(name)[:-1] * [not is_empty(value) for value in values]
    numeric = [not isinstance(value, bool) and any_number(value) is not None for value in values]
    return float(uses[np.array(numeric, dtype=bool)].sum() / max(uses.sum(), 1))


def _not_variables(tally: Tally, source: Source, plan: Plan) -> dict[str, str]:
    reasons = {}
    for name in plan.others:
        if name not in tally.columns:
            if not (tally.counts is not None and name in roles.count_candidates(plan)):
                reasons[name] = "too many values"
        elif len(tally.columns[name].values) > 2 and (
            why := roles.why_not_a_variable(
                name, *_present(tally, name), plan, source.declared.get(name)
            )
        ):
            reasons[name] = why
    return reasons


def _label_columns(tally: Tally, plan: Plan, reasons: Mapping[str, str]) -> list[str]:
    """The columns that name the cells, as against row numbers and percentages beside them."""
    extras = set(reasons)
    if plan.variables:
        spare = (name for name in plan.others if name in tally.columns)
        extras = {n for n in spare if roles.why_not_a_variable(n, *_present(tally, n), plan, None)}
    plain = [name for name in tally.columns if name not in extras]
    return plain if plain and not cell_lists.repeats(tally, plain) else list(tally.columns)


def _not_needed_for_cells(tally: Tally, reasons: dict[str, str], source: Source) -> dict[str, str]:
    """In a list of cells, a column with many values is a variable if it tells the cells apart."""
    doubtful = [name for name in reasons if name in tally.columns]
    plain = [name for name in tally.columns if name not in reasons]
    if not doubtful or (plain and source.count is None and not cell_lists.repeats(tally, plain)):
        return reasons
    if plain and source.count is None:
        doubtful = [name for name in doubtful if cell_lists.repeats(tally, [name])]
    if cell_lists.repeats(tally, [*plain, *doubtful]):
        return reasons
    return {name: why for name, why in reasons.items() if name not in doubtful}


def _refuse_unnamed_counts(tally: Tally, plan: Plan) -> None:
    """Refuse rows that look like cells, whose counts stand under some other name."""
    names = [name for name in tally.columns if not name.startswith("unnamed ")]
    if (
        tally.rows is not None
        or plan.weight
        or len(names) > 20
        or any(map(roles.is_id_name, names))
    ):
        return
    values = {name: _present(tally, name)[0] for name in tally.columns}
    counts = [n for n in names if not plan.insists_on(n) and roles.could_be_counts(values[n])]
    labels = [name for name in names if name not in counts] or [n for n in values if n not in names]
    if not labels and len(counts) > 1:
        labels = [counts.pop(0)]
    cells = math.prod(max(len(values[name]), 1) for name in labels)
    if (
        not counts
        or not 1 < tally.size <= cells < 2 * tally.size
        or (len(labels) == 1 and cells > 60)
    ):
        return
    if cell_lists.repeats(tally, labels):
        return
    if len(counts) == 1:
        raise roles.two_readings(counts[0], "no two rows have the same values in the other columns")
    raise InputError(
        f"{listing(counts)} could hold counts; give the one to use as count= (--count), move the "
        "labels of a cross-table to its left, or give count=False (--no-count) for records"
    )
