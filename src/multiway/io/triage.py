"""Sorting a tally's columns into the count, the variables and the rest."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from multiway.arrays import Floats
from multiway.errors import InputError, listing
from multiway.io import cell_lists, roles
from multiway.io.numerals import any_number, is_empty
from multiway.io.options import Plan
from multiway.io.source import Source
from multiway.io.tally import Tally, checked_amounts


def with_named_count(tally: Tally, source: Source, plan: Plan, notes: list[str]) -> Tally:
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
    _refuse_trials(cells, name, counts, plan)
    notes.append(roles.count_note(name))
    weights = None if cells.weights is None else cells.weights * counts
    return replace(cells.only(others), counts=counts, weights=weights)


def _refuse_trials(cells: Tally, count: str, counts: Floats, plan: Plan) -> None:
    """Refuse a row per group with its events and its size, which is no list of cells."""
    for name in filter(roles.is_events_name, cells.columns):
        groups = [other for other in cells.columns if other not in (name, count)]
        if plan.insists_on(name) or not groups or cell_lists.repeats(cells, groups):
            continue
        codes, values = cells.columns[name]
        events = np.array([*map(any_number, values), None], dtype=float)[codes]
        if (events <= counts).all() and events.max() > 1:
            raise InputError(
                f"{name} looks like a count out of {count}; in place of {count} give a column of "
                f"the rest, or give count={count!r} (--count) if {name} is a variable"
            )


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


def not_variables(tally: Tally, source: Source, plan: Plan) -> dict[str, str]:
    """The columns that are ids or measurements, each with what it is."""
    reasons = {}
    for name in plan.others:
        if name not in tally.columns:
            if not (tally.counts is not None and name in roles.count_candidates(plan)):
                reasons[name] = "too many values"
        elif (
            tally.counts is not None
            and not plan.insists_on(name)
            and roles.holds_shares(name, *_present(tally, name))
        ):
            reasons[name] = "a share"
        elif len(tally.columns[name].values) > 2 and (
            why := roles.why_not_a_variable(
                name, *_present(tally, name), plan, source.declared.get(name)
            )
        ):
            reasons[name] = why
    return reasons


def label_columns(tally: Tally, plan: Plan, reasons: Mapping[str, str]) -> list[str]:
    """The columns that name the cells, as against row numbers and percentages beside them."""
    extras = set(reasons)
    if plan.variables:
        spare = (name for name in plan.others if name in tally.columns)
        extras = {n for n in spare if roles.why_not_a_variable(n, *_present(tally, n), plan, None)}
    plain = [name for name in tally.columns if name not in extras]
    return plain if plain and not cell_lists.repeats(tally, plain) else list(tally.columns)


def not_needed_for_cells(tally: Tally, reasons: dict[str, str], source: Source) -> dict[str, str]:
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


def _numbers_rows(values: Sequence[object]) -> bool:
    return [*map(any_number, values)] == [*range(1, len(values) + 1)]


def refuse_unnamed_counts(tally: Tally, plan: Plan) -> None:
    """Refuse rows that look like cells, whose counts stand under some other name."""
    names = [name for name in tally.columns if not name.startswith("unnamed ")]
    if (
        tally.rows is not None
        or plan.weight
        or len(names) > 20
        or any(map(roles.is_id_name, names))
        or tally.size > math.prod(len(values) for _, values in tally.columns.values())
    ):
        return
    values = {name: _present(tally, name)[0] for name in tally.columns}
    counts = [n for n in names if not plan.insists_on(n) and roles.could_be_counts(n, values[n])]
    labels = [name for name in names if name not in counts] or [n for n in values if n not in names]
    if not labels and len(counts) > 1:
        labels = [counts.pop(0)]
    cells = math.prod(max(len(values[name]), 1) for name in labels)
    grid = 1 < tally.size <= cells < 2 * tally.size and not (len(labels) == 1 and cells > 60)
    # Rows that count 1, 2, 3, ... are numbered, whatever the column is called.
    named = [n for n in counts if roles.sounds_like_counts(n) and not _numbers_rows(values[n])]
    if not (labels and (named or (counts and grid))):
        return
    if cell_lists.repeats(tally, labels):
        return
    if len(counts) == 1:
        raise roles.two_readings(counts[0], "no two rows have the same values in the other columns")
    raise InputError(
        f"{listing(counts)} could hold counts; give the one to use as count= (--count), move the "
        "labels of a cross-table to its left, or give count=False (--no-count) for records"
    )
