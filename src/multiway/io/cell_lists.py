"""What is particular to a row per cell: repeats, totals, blank outer labels and nested order."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from multiway.arrays import Floats, Integers, Mask
from multiway.errors import InputError
from multiway.io.options import Plan
from multiway.io.source import Coded, Declared, coded_values
from multiway.io.spelling import case_may_matter, folded, is_total, label_of, may_be_total
from multiway.io.tally import Tally
from multiway.tables.storage import MISSING, row_keys
from multiway.text import number, plural


def by_label(column: Coded) -> Coded:
    """With one code for all spellings of a label, and empty values as nulls."""
    labels = [label_of(value) for value in column.values]
    keys = coded_values(t if t is None or case_may_matter(t) else folded(t) for t in labels)
    spelled = dict(zip(keys.codes.tolist(), labels, strict=True))
    codes = np.where([text is None for text in labels], MISSING, keys.codes)
    return column.recoded(codes, [spelled[code] for code in range(len(keys.values))])


def _keys(columns: Sequence[Coded], size: int) -> Integers:
    codes = np.array([column.codes for column in columns]).reshape(len(columns), size)
    return row_keys(codes, tuple(len(column.values) for column in columns))


def repeats(tally: Tally, names: Sequence[str]) -> bool:
    """Whether two rows have the same values in these columns."""
    if tally.row_count > tally.size:
        return True
    keys = np.sort(_keys([by_label(tally.columns[name]) for name in names], tally.size))
    return bool((keys[1:] == keys[:-1]).any())


def filled_down(tally: Tally, names: Sequence[str], notes: list[str]) -> Tally:
    """Repeat outer labels that are written only once, if that gives every cell in nested order."""
    filled = {}
    for name in names if tally.rows is None else ():
        written = by_label(tally.columns[name]).codes != MISSING
        if written[0] and not written.all():
            above = np.maximum.accumulate(np.where(written, np.arange(tally.size), 0))
            filled[name] = Coded(tally.columns[name].codes[above], tally.columns[name].values)
    whole = replace(tally, columns=tally.columns | filled)
    if not filled or not set(filled) <= set(_nested(whole, names)):
        return tally
    notes.append(f"blank labels of {', '.join(filled)} were read as the label above")
    return whole


def without_totals(
    tally: Tally, names: Sequence[str], plan: Plan, notes: list[str], crossed: bool
) -> Tally:
    """Leave out the rows that are labelled as totals and equal the sum of the rows they cover.

    In a `crossed` layout, a "Total" that exceeds the sum is a fault too, as in cases and total.
    """
    counts = tally.frequencies
    columns = {name: by_label(tally.columns[name]) for name in names}
    blank = np.array([column.codes == MISSING for column in columns.values()])
    marked, worded = (
        np.array([_marks(column, kind, plan.levels.get(n, ())) for n, column in columns.items()])
        for kind in (is_total, may_be_total)
    )
    if (worded := worded & ~marked).any():  # such a label is a total only if all its sums hold
        sums, terms = _covered(list(columns.values()), tally, marked | worded, blank)
        single = worded & ((marked | worded).sum(axis=0) == 1)
        failed = (single & ~np.isclose(counts, sums, rtol=1e-9)).any(axis=1)
        marked |= worded & ((single & (terms > 1) & (sums > 0)).any(axis=1) & ~failed)[:, None]
    if tally.size > 2 and blank[:, -1].all() and np.isclose(counts[-1], counts[:-1].sum()):
        marked[:, -1] = True
    while marked.any():
        sums, terms = _covered(list(columns.values()), tally, marked, blank)
        totals = np.asarray(marked.any(axis=0))
        near = np.isclose(counts, sums, rtol=0.1, atol=0) & (terms > 1)
        # "Total" may be a true level, as beside "Partial": then its counts are no sums.
        telling = near | (blank.any(axis=0) & (terms > 1)) | (crossed & (counts > sums))
        alone = marked & (marked.sum(axis=0) == 1)
        true_levels = [
            axis
            for axis, rows in enumerate(alone)
            if rows.any() and 2 * telling[rows].sum() < (rows & (sums > 0)).sum() + 1
        ]
        if true_levels:
            marked[true_levels] = False
            continue
        # Rounded fractional counts need not add up exactly.
        slack = 0 if (counts == np.round(counts)).all() else 0.05 * (terms + 1)
        wrong = totals & ~np.isclose(counts, sums, rtol=1e-9, atol=slack)
        if wrong.any():
            row = int(wrong.argmax())
            raise InputError(
                f"the total in {tally.place(row)} is {number(counts[row], 9)}, but its cells add "
                f"up to {number(sums[row], 9)}; correct it, or list it in levels= if it is a level"
            )
        notes.append(f"{plural(totals.sum(), 'total')} checked and left out")
        return tally.take(~totals)
    return tally


def _marks(column: Coded, kind: Callable[[str], bool], declared: Sequence[str]) -> Mask:
    marks = [kind(label) and label not in declared for label in column.values]
    return np.array([*marks, False])[column.codes]


def _covered(
    columns: Sequence[Coded], tally: Tally, marked: Mask, blank: Mask
) -> tuple[Floats, Floats]:
    """For each row marked as a total, the sum and the number of the plain rows that it covers."""
    plain = ~marked.any(axis=0)
    sums, terms = np.zeros((2, tally.size))
    summed_over = marked | blank
    for pattern in np.unique(summed_over[:, ~plain], axis=1).T:
        rows = ~plain & (summed_over == pattern[:, None]).all(axis=0)
        fixed = [column for column, summed in zip(columns, pattern, strict=True) if not summed]
        _, group = np.unique(_keys(fixed, tally.size), return_inverse=True)
        sums[rows] = np.bincount(group, tally.frequencies * plain)[group[rows]]
        terms[rows] = np.bincount(group, plain)[group[rows]]
    return sums, terms


def listed_orders(tally: Tally, names: Sequence[str], trusted: bool) -> dict[str, Declared]:
    """The order of each variable's labels, if the rows are the full grid in nested order.

    Unless the layout is `trusted`, rows that are sorted by their counts show no order.
    """
    if tally.rows is not None or len(_nested(tally, names)) < len(names):
        return {}
    steps = np.diff(tally.frequencies)
    by_count = steps.any() and ((steps <= 0).all() or (steps >= 0).all())
    orders = {}
    for name in names:
        codes, values = tally.columns[name]
        _, rows = np.unique(codes, return_index=True)
        seen = [values[code] for code in codes[np.sort(rows)] if code != MISSING]
        orders[name] = Declared(dict.fromkeys(seen), ordered=trusted or not by_count)
    return orders


def _nested(tally: Tally, names: Sequence[str]) -> list[str]:
    """The columns that together run through a full grid."""
    periodic = {}
    for name in names:
        codes = by_label(tally.columns[name]).codes
        stride = int((codes != codes[0]).argmax()) or tally.size
        cycle = codes[::stride]
        size = len(np.unique(cycle))
        turns, rest = divmod(tally.size, stride * size)
        if not rest and np.array_equal(codes, np.tile(np.repeat(cycle[:size], stride), turns)):
            periodic[name] = (stride, size)
    reached = {1}
    for stride, size in sorted(periodic.values()):
        if stride in reached:
            reached.add(stride * size)
    return list(periodic) if tally.size in reached else []
