"""The marks of a count, an id and a measurement in a column's name and values."""

import math
import re
from collections.abc import Sequence
from typing import Any

from multiway.errors import InputError, listing
from multiway.io.numerals import any_number
from multiway.io.options import Plan
from multiway.io.source import Declared
from multiway.io.spelling import folded, label_of
from multiway.limits import MAX_LEVELS

FEW_VALUES = 20
"""A column with more distinct numbers than this is a measurement, unless they are codes."""

REPEATS = "some rows have the same values in the other columns"

_MOST_CODES = 60
_COUNT_NAMES = {"count", "freq", "frequency", "n"}
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?id([\W_].*)?|unnamed.*|__index.*|index|row(name|id)?s?|name|(case|resp|subj)id"
    r"|subject|respondent|participant|patient|person|student|serial|obs)|.*[a-z](ID|Id)"
)
_COUNTS_NAME = re.compile(
    r"(?i)_?(counts?|freq\w*|people|cases|number( of .*)?|n_.*|anzahl|häufigkeit|effectifs?)"
)
_EVENTS_NAME = re.compile(r"(?i)cases|events|deaths|dead|died|killed|success(es)?|positives?|yes")
_SHARES_NAME = re.compile(r"(?i).*%.*|(.*[\W_])?(per ?cent\w*|pct|prop|proportion|share|prozent)")
_SHARE_MARK = re.compile(r" ?(%|\([\d.,% ]+\))$")
_WEIGHT_NAME = re.compile(r"(?i).*(weight|wgt|wt|gewicht|poids|peso).*|pw|w")


def is_count_name(name: str) -> bool:
    """Whether a column of this name may be the count without being named as such."""
    return folded(name) in _COUNT_NAMES


def is_id_name(name: str) -> bool:
    """Whether a column's name is one that ids have."""
    return bool(_ID_NAME.fullmatch(name))


def count_candidates(plan: Plan) -> list[str]:
    """The columns that may be the count by their name."""
    free = (name for name in plan.others if not plan.insists_on(name))
    return [name for name in free if plan.may_count and is_count_name(name)]


def only_candidate(numeric: Sequence[str]) -> str | None:
    """The one numeric column with a count's name, if there is any."""
    if len(numeric) > 1:
        raise InputError(f"{listing(numeric)} could each be the count; give count= (--count)")
    return numeric[0] if numeric else None


def could_be_counts(name: str, values: Sequence[Any]) -> bool:
    """Whether a column's distinct values are amounts: too large to be codes, or named as counts."""
    numbers = [any_number(_SHARE_MARK.sub("", v) if isinstance(v, str) else v) for v in values]
    counts = [n for n in numbers if n is not None and n >= 0]
    if not len(counts) == len(numbers) > 1:
        return False
    return max(counts) > (1 if sounds_like_counts(name) else max(len(counts), 5))


def sounds_like_counts(name: str) -> bool:
    """Whether a column's name suggests counts, though not so surely as to be taken for them."""
    return bool(_COUNTS_NAME.fullmatch(name))


def is_events_name(name: str) -> bool:
    """Whether a column's name is one that events out of a number of trials have."""
    return bool(_EVENTS_NAME.fullmatch(name))


def holds_shares(name: str, values: Sequence[Any], rows: float) -> bool:
    """Whether a column beside counts gives them again, as percentages or proportions."""
    marked = all(isinstance(value, str) and value.endswith("%") for value in values)
    numeric = all(any_number(str(value).rstrip("% ")) is not None for value in values)
    return numeric and 3 * len(values) > rows and (marked or bool(_SHARES_NAME.fullmatch(name)))


def count_note(name: str) -> str:
    """Say that a column was taken as the count by its name."""
    return f"column {name} was read as the count"


def two_readings(name: str, reason: str) -> InputError:
    """The error for a column that could be a count or a variable."""
    return InputError(
        f"{name} could be a count or a variable, since {reason}; give count={name!r} (--count) "
        "to add it up, or count=False (--no-count) to read a record from each row"
    )


def why_not_a_variable(
    name: str, values: Sequence[Any], rows: float, plan: Plan, declared: Declared | None
) -> str | None:
    """What a column is if it is no variable, given the values that occur in its filled `rows`."""
    if plan.insists_on(name) or (declared and declared.ordered and not declared.by_code):
        return None
    if len(values) <= FEW_VALUES / 2 and 2 * len(values) < rows:  # few values, and they repeat
        return None
    named = declared.labels if declared and declared.by_code else {}
    labels = {label_of(value) for value in values if value not in named}
    answers = [text for text in labels - plan.missing_in(name) if text is not None]
    distinct = len(answers)
    if is_id_name(name) and (distinct > FEW_VALUES or distinct == rows > 2):
        return "an id"
    numbers = [n for text in answers if (n := any_number(text.rstrip("%"))) is not None]
    if distinct and len(numbers) >= 0.8 * distinct:  # the rest may be marks such as NA
        if not all(number.is_integer() for number in numbers):
            varied = distinct > FEW_VALUES / 2 or (distinct > 3 and 2 * distinct > rows)
            return "continuous" if varied else None
        are_codes = min(numbers) in (0, 1) and max(numbers) <= min(len(numbers), _MOST_CODES)
        if distinct > FEW_VALUES and not are_codes:
            return "an id" if distinct == rows else "continuous"
    if distinct == rows >= 10 or (distinct > FEW_VALUES and 2 * distinct >= rows):
        return "an id"
    return "too many values" if is_crowded(distinct, rows) else None


def is_crowded(distinct: int, rows: float) -> bool:
    """Whether a column has too many values to be a variable, whatever they are."""
    most = min(MAX_LEVELS, max(200, math.sqrt(rows)))
    return distinct > most or (distinct > _MOST_CODES + 1 and 2 * distinct >= rows)


def left_out_note(reasons: dict[str, str], plan: Plan) -> list[str]:
    """Name the columns that were not tabulated."""
    if not reasons:
        return []
    named = listing(f"{name} ({reason})" for name, reason in reasons.items())
    note = f"not tabulated: {named}; name a column in variables= (--variables) to include it"
    weights = [name for name in reasons if _WEIGHT_NAME.fullmatch(name)]
    if weights and plan.weight is None:
        note += f"; if {weights[0]} holds sampling weights, give it as weight= (--weight)"
    return [note]
