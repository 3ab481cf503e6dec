"""Variables coded 1/0, yes/no or true/false, in any letter case."""

from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np

from multiway.arrays import Integers
from multiway.errors import InputError, listing
from multiway.tables.storage import MISSING
from multiway.tables.table import Table

_TRUTH = {
    **dict.fromkeys(("1", "1.0", "yes", "true"), True),
    **dict.fromkeys(("0", "0.0", "no", "false"), False),
}


def truth(label: str) -> bool | None:
    """Whether a label says yes or no; None if it says neither."""
    return _TRUTH.get(label.strip().casefold())


def affirmative(labels: Iterable[str]) -> str | None:
    """The level called yes, true or 1, if there is one."""
    return next((label for label in labels if truth(label)), None)


def default_event(labels: Sequence[str]) -> str:
    """The level that a model of a binary response is about: yes, true or 1, else the last."""
    return affirmative(labels) or labels[-1]


def default_comparison(rows: Sequence[str], columns: Sequence[str]) -> tuple[str, str]:
    """The exposed row and the event's column of a 2×2 table.

    Each is the level that says yes. A variable without one follows the other's place, so that the
    odds ratio is still ad/bc, as in a logit model. If neither has one, both are the first.
    """
    exposed = affirmative(rows) if None not in map(truth, rows) else None  # groups 1, 2 say nothing
    event = affirmative(columns)
    place = columns.index(event) if event else rows.index(exposed) if exposed else 0
    return exposed or rows[place], columns[place]


def without_spare_levels(table: Table, variables: Iterable[str]) -> Table:
    """For methods of binary variables: one with more than two levels loses the empty ones."""
    for variable in variables:
        labels = table.levels[variable]
        if len(labels) > 2 and 0 < (seen := table.margin(variable).counts > 0).sum() <= 2:
            kept = labels[seen.argmax()]
            # Merging, unlike selecting, keeps the records that have a gap here.
            table = table.merge(variable, {kept: [kept, *compress(labels, ~seen)]})
    return table


def binary_values(table: Table, variable: str, kind: str, advice: str = "") -> Integers:
    """1 or 0 for each level, then `MISSING`, so that indexing by level codes keeps the gaps.

    `kind` names the variable's role in the error, such as "list" or "item".
    """
    labels = table.levels[variable]
    values = [truth(label) for label in labels]
    if None in values or len(set(values)) < len(values):
        raise InputError(
            f"the {kind} {variable} must be coded 1/0, yes/no or true/false, but has the levels "
            f"{listing(labels, 6)}{advice and '; '}{advice}"
        )
    return np.array([*values, MISSING], dtype=np.int8)


def binary_labels(labels: Iterable[str]) -> tuple[str, str]:
    """The labels for no and yes, supplying the one that a one-level variable lacks."""
    found = {truth(label): label for label in labels}
    return found.get(False, "0"), found.get(True, "1")
