"""Requests to select, merge or order levels, turned into new labels and a code for each old one."""

from collections.abc import Iterable, Mapping

import numpy as np

from multiway.arrays import Integers
from multiway.errors import InputError, listing
from multiway.tables.storage import DROPPED
from multiway.tables.validation import Levels, check_distinct, level_code

Recoding = tuple[tuple[str, ...], Integers]


def selection(levels: Levels, variable: str, wanted: Iterable[object]) -> Recoding:
    """Keep some levels, in the order that they already have."""
    kept = sorted(_codes(levels, variable, wanted))
    return _arranged(levels[variable], kept)


def ordering(levels: Levels, variable: str, order: Iterable[object]) -> Recoding:
    """Put all the levels in a new order."""
    codes = _codes(levels, variable, order)
    given = set(codes)
    left_out = [repr(label) for code, label in enumerate(levels[variable]) if code not in given]
    if left_out:
        raise InputError(f"the order of {variable} leaves out {listing(left_out)}")
    return _arranged(levels[variable], codes)


def merger(levels: Levels, variable: str, groups: Mapping[str, Iterable[object]]) -> Recoding:
    """Give each group one level, in the place of its first member."""
    if not isinstance(groups, Mapping):
        raise InputError("groups must map each new level to old ones, as in {'Low': ['1', '2']}")
    old = levels[variable]
    members = {str(name): _codes(levels, variable, group) for name, group in groups.items()}
    check_distinct(f"{variable} level", [old[code] for codes in members.values() for code in codes])
    renamed = {code: name for name, codes in members.items() for code in codes}
    for code, label in enumerate(old):
        if label in members and code not in renamed:
            raise InputError(f"{variable} already has a level {label!r}; add it to the group")
    names = [renamed.get(code, label) for code, label in enumerate(old)]
    places = {name: place for place, name in enumerate(dict.fromkeys(names))}
    return tuple(places), np.array([places[name] for name in names])


def _codes(levels: Levels, variable: str, labels: Iterable[object]) -> list[int]:
    labels = [labels] if isinstance(labels, str) or not isinstance(labels, Iterable) else [*labels]
    if not labels:
        raise InputError(f"no level of {variable} is given")
    check_distinct(f"{variable} level", [str(label) for label in labels])
    codes = {label: code for code, label in enumerate(levels.get(variable, ()))}
    return [
        codes[str(label)] if str(label) in codes else level_code(levels, variable, label)
        for label in labels
    ]


def _arranged(labels: tuple[str, ...], kept: list[int]) -> Recoding:
    new_codes = np.full(len(labels), DROPPED)
    new_codes[kept] = np.arange(len(kept))
    return tuple(labels[code] for code in kept), new_codes
