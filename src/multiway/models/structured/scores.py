"""The scores that `Lin` gives to the levels of a variable."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from multiway.arrays import Floats
from multiway.errors import InputError, check_mapping, listing
from multiway.formula.model import Model
from multiway.models.cell_values import labelled_variables, numbers_by_cell
from multiway.tables.table import Table
from multiway.text import number

_FAR = 10  # standard deviations between a mean and zero
_RANGE = re.compile(r"(\d+\.?\d*)\s*(?:-|–|to)\s*(\d+\.?\d*)")


def level_scores(table: Table, name: str, given: Any) -> Floats:
    """`given` is None for 1, 2, ..., "labels", or numbers in the levels' order or by label."""
    labels, what = table.levels[name], f"the scores of {name}"
    if means_labels(given):
        given = [label_value(label) for label in labels]
        if None in given:
            odd = labels[given.index(None)]
            raise InputError(f"{what} cannot be its labels, as {odd!r} is no number or range")
    elif not (isinstance(given, Mapping) or labelled_variables(given)):
        table.require_order(name)
    if given is None:
        return np.arange(1.0, len(labels) + 1)
    return numbers_by_cell(table, [name], given, what)


def scored(model: Model) -> set[str]:
    """The variables that the model has in `Lin`."""
    return {f.variables[0] for term in model.terms for f in term if f.function == "Lin"}


def scores_by_variable(scores: Any, model: Model) -> Mapping[str, Any]:
    """The option `scores=` as a mapping; "labels" stands for those of each variable in `Lin`."""
    if means_labels(scores):
        return dict.fromkeys(scored(model), "labels")
    check_mapping("scores", scores, "{'Dose': [0, 5, 20]}, or 'labels'")
    return scores or {}


def scores_note(table: Table, name: str, scores: Floats) -> str:
    """Each level with its score."""
    pairs = zip(table.levels[name], scores, strict=True)
    return f"scores of {name}: {listing(f'{label} = {number(x, 6)}' for label, x in pairs)}"


def far_mean(values: Floats) -> float:
    """The mean of values such as years, which are all but collinear with a constant; else 0."""
    mean = float(values.mean())
    return mean if 0 < _FAR * values.std() < abs(mean) else 0.0


def label_value(label: str, *, ranges: bool = True) -> float | None:
    """The number that a label spells, or the middle of a range such as 20-24."""
    try:
        value = float(label)
    except ValueError:
        ends = _RANGE.fullmatch(label) if ranges else None
        return None if ends is None else (float(ends[1]) + float(ends[2])) / 2
    return value if math.isfinite(value) else None


def means_labels(scores: Any) -> bool:
    """Whether the scores asked for are the numbers in the labels."""
    return isinstance(scores, str | list) and scores in ("labels", ["labels"])
