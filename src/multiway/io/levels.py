"""From the values of a column to a variable's levels and their order."""

import datetime
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from multiway.errors import InputError, listing, unknown_name
from multiway.io.numerals import any_number, parse
from multiway.io.options import Plan
from multiway.io.source import Declared
from multiway.io.spelling import case_may_matter, folded, label_of, loosely, natural_key
from multiway.limits import MAX_LEVELS, check_limit
from multiway.tables.storage import MISSING

MISSING_LEVEL = "(missing)"

_NO_ANSWER = {"na", "n/a", "#n/a", "nan", "null", ".", "?"}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_OTHER_DATE = re.compile(
    r"\d\d?([./-])\d\d?\1\d{2,4}\b|\d\d?\.?[ -][^\W\d]{3,9}\.?[ -](19|20)\d\d\b"
)
_LEADING_NUMBER = re.compile(r"[+\-−]?(?:\d{1,3}(?:[,. ]\d{3})+(?!\d)|\d+(?:[.,]\d+)?|\.\d+)")


@dataclass
class Variable:
    """A column's levels.

    Attributes:
        codes: the level of each of the column's values, and last the level of a null.
    """

    labels: list[str]
    codes: list[int]
    ordered: bool
    notes: list[str] = field(default_factory=list)


def make_variable(
    name: str,
    values: Sequence[Any],
    uses: Sequence[float],
    plan: Plan,
    declared: Declared | None = None,
    listed: Declared | None = None,
) -> Variable:
    """Settle a column's levels.

    Args:
        name: the column.
        values: its distinct values.
        uses: the rows that hold each value, and last the rows that hold a null.
        plan: the user's levels and missing labels.
        declared: the levels that the source declares.
        listed: the order of the labels in a file that lists every cell.
    """
    present = [value for value, used in zip(values, uses, strict=False) if used]
    label = _labels(name, present, plan, declared)
    rows: Counter[str] = Counter()
    for value, used in zip(values, uses, strict=False):
        if value in label:
            rows[label[value]] += int(used)
    notes: list[str] = []
    if name in plan.levels:
        labels, ordered = list(plan.levels[name]), True
        level = _match_declared(name, label, rows, labels)
    elif declared is not None and declared.ordered:
        labels, ordered = list(dict.fromkeys(label.values())), True
        level = {text: text for text in labels}
    else:
        level = _merge_spellings(name, rows, [*label.values()], notes)
        given = declared or listed
        hint = [level.get(label_of(v) or "") for v in given.labels] if given else []
        labels, ordered = _arrange({level[text]: v for v, text in label.items()}, hint, given)
        notes += _doubts(name, labels)
    check_limit(f"levels of {name}", len(labels), MAX_LEVELS, "group its values first")
    position = {text: code for code, text in enumerate(labels)}
    codes = [position.get(level.get(label.get(value, ""), ""), MISSING) for value in values]
    codes.append(MISSING)
    gaps = any(used and code == MISSING for code, used in zip(codes, uses, strict=True))
    if gaps and plan.options.keep_missing:
        if MISSING_LEVEL not in position:
            labels.append(MISSING_LEVEL)
        codes = [labels.index(MISSING_LEVEL) if code == MISSING else code for code in codes]
        ordered = False
    return Variable(labels, codes, ordered, notes)


def _labels(
    name: str, present: Sequence[Any], plan: Plan, declared: Declared | None
) -> dict[Any, str]:
    """Each value that is an answer with its label, the declared ones in their order."""
    named = dict(declared.labels) if declared else {}
    named |= {value: value for value in present if value not in named}
    absent = {loosely(text) for text in plan.missing_in(name)}
    labels = {}
    for value, given in named.items():
        code, text = label_of(value), label_of(given)
        if code and text and not (absent and {loosely(code), loosely(text)} & absent):
            labels[value] = text
    if declared is not None and declared.by_code:
        shared = Counter(labels.values())
        return {
            value: f"{labels[value]} ({label_of(value)})"
            if shared[labels[value]] > 1
            else labels[value]
            for value in sorted(labels)
        }
    return labels


def matching_level(levels: Sequence[str]) -> Callable[[str], str | None]:
    """Finds the level that a label is, or else the only one that it is another spelling of."""
    exact, spellings = set(levels), Counter(map(loosely, levels))
    alike = {loosely(level): level for level in levels if spellings[loosely(level)] == 1}
    return lambda label: label if label in exact else alike.get(loosely(label))


def _match_declared(
    name: str, label: Mapping[Any, str], rows: Mapping[str, int], levels: Sequence[str]
) -> dict[str, str]:
    """The level, among the user's, of each label that occurs. A value's code may stand for it."""
    match, matched = matching_level(levels), {}
    for value, text in label.items():
        if level := match(text) or match(label_of(value) or ""):
            matched[text] = level
        elif rows.get(text):
            problem = unknown_name(f"{name} level", text, levels)
            raise InputError(f"the data hold an {problem} (add it to levels= or to missing=)")
    return matched


def _merge_spellings(
    name: str, rows: Mapping[str, int], labels: Sequence[str], notes: list[str]
) -> dict[str, str]:
    """The commonest spelling of each label."""
    groups = defaultdict(list)
    for text in sorted(set(labels), key=lambda text: (-rows.get(text, 0), text)):
        groups[folded(text)].append(text)
    merged = [group for group in groups.values() if len(group) > 1]
    for group in merged:
        if case_may_matter(group[0]):
            raise InputError(
                f"{name} has labels that differ only in letter case: {listing(map(repr, group))}; "
                "in levels= (--levels) list each to keep them apart, or one to merge them"
            )
    if merged:
        changes = (f"{other!r} as {group[0]!r}" for group in merged for other in group[1:])
        notes.append(f"in {name}, read {listing(changes)}; levels= can keep them apart")
    return {text: group[0] for group in groups.values() for text in group}


def _doubts(name: str, labels: Sequence[str]) -> list[str]:
    """Notes on labels among numbers that stay levels, but may not be meant as such."""
    numbers = {text: parse(text) for text in labels}
    spellings = Counter(numbers.values())
    words = [text for text, number in numbers.items() if number is None]
    if len(words) == 1 < len(labels) and words[0].casefold() in _NO_ANSWER:
        return [f"{words[0]!r} is a level of {name}; missing= (--missing) makes it no answer"]
    twins = [t for t, n in numbers.items() if n is not None and "." in t and spellings[n] > 1]
    return [f"{name} spells {twin} in two ways, which stay two levels" for twin in twins[:1]]


def _arrange(
    values: Mapping[str, Any], hint: Sequence[str | None], given: Declared | None
) -> tuple[list[str], bool]:
    """The labels in order, and whether that order has a meaning."""
    alphabetical = sorted(values, key=natural_key)
    kinds = set(map(type, values.values()))
    if len(kinds) == 1 and issubclass(*kinds, datetime.date | datetime.time | datetime.timedelta):  # type: ignore[call-arg]
        return sorted(values, key=values.__getitem__), True
    if (numbers := _numbers(alphabetical)) is not None:
        return sorted(alphabetical, key=numbers.__getitem__), True
    if given is None:
        return alphabetical, False
    labels = list(dict.fromkeys([*(text for text in hint if text is not None), *alphabetical]))
    by_alphabet = labels in (alphabetical, sorted(labels), sorted(labels, key=str.casefold))
    return labels, given.ordered and not by_alphabet


def _numbers(labels: Sequence[str]) -> dict[str, float] | None:
    """The number that each label is, or that each starts with if those are distinct."""
    for mark in ".,":
        whole = {text: number for text in labels if (number := parse(text, mark)) is not None}
        if len(whole) == len(labels):
            return whole
    if all(map(_ISO_DATE.match, labels)):
        return {text: place for place, text in enumerate(sorted(labels))}
    if any(map(_OTHER_DATE.match, labels)):  # it starts with a day or month, not with its rank
        return None
    starts = {text: _LEADING_NUMBER.match(text) for text in labels}
    leading = {text: any_number(start[0]) or 0.0 for text, start in starts.items() if start}
    return leading if len(set(leading.values())) == len(labels) else None
