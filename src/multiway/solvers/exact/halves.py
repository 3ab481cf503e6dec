"""The mass of the extreme tables of a small problem, by listing two halves and matching them.

A table takes one option from each of its parts, and the options' keys must add up to a target.
This needs no compiled code, which takes far longer to load than a small table takes to list.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from multiway.arrays import Floats, Integers

MOST_LISTED = 2**20
"""Values that a key may take, and entries in a half where the alternative is to compile."""

_COST_BITS = 42
_GRID = 2**32  # costs are compared in these steps, which leaves room for those up to 1,024


class Options(NamedTuple):
    """Keys that are not negative, each with a probability and a cost that is not negative."""

    keys: Integers
    costs: Floats
    masses: Floats


def listed_mass(parts: Sequence[Options], target: int, threshold: float, most: int) -> float | None:
    """The mass of the tables that cost at least `threshold`; None if a half has over `most`."""
    halves: tuple[list[Options], list[Options]] = [], []
    for part in sorted(parts, key=lambda part: -len(part.keys)):
        half = min(halves, key=_size)
        half.append(part)
        if _size(half) > most:
            return None
    if target >= MOST_LISTED or threshold >= 2**_COST_BITS / _GRID:
        return None
    one, other = map(_combined, halves)
    # An entry that is extreme even beside the cheapest partner is settled, and needs no order.
    cheapest = one.costs.min()
    one, settled = _split(one, threshold - other.costs.min(), target)
    other, other_settled = _split(other, threshold - cheapest, target)
    wanted = target - one.keys
    every_other = other_settled + np.bincount(other.keys, other.masses, target + 1)
    partners = other_settled[wanted] + _tails(other, wanted, threshold - one.costs)
    return float(settled[::-1] @ every_other + one.masses @ partners)


def _split(options: Options, bound: float, target: int) -> tuple[Options, Floats]:
    """The options that cost less than `bound`, and by key the mass of the others."""
    keys, costs, masses = options
    cheap = np.flatnonzero((costs < bound) & (keys <= target))
    settled = np.bincount(keys, masses * (costs >= bound), target + 1)[: target + 1]
    return Options(keys[cheap], costs[cheap], masses[cheap]), settled.astype(float, copy=False)


def _size(parts: Sequence[Options]) -> int:
    return math.prod(len(part.keys) for part in parts)


def _combined(parts: Sequence[Options]) -> Options:
    keys, costs, masses = np.zeros(1, dtype=np.int64), np.zeros(1), np.ones(1)
    for part in parts:
        keys, costs = np.add.outer(keys, part.keys), np.add.outer(costs, part.costs)
        keys, costs, masses = keys.ravel(), costs.ravel(), np.outer(masses, part.masses).ravel()
    return Options(keys, costs, masses)


def _tails(options: Options, keys: Integers, bounds: Floats) -> Floats:
    """For each key, the mass of its options that cost at least the bound."""

    def ranks(keys: Integers, costs: Floats) -> Integers:
        return (keys << _COST_BITS) + (costs * _GRID).astype(np.int64)

    held = ranks(options.keys, options.costs)
    order = held.argsort()
    groups, tails = np.append(options.keys[order], -1), np.append(options.masses[order], 0)
    # A running sum over all keys at once would drown the small tails in rounding.
    step = 1
    while (same := groups[step:] == groups[:-step]).any():
        tails[:-step] += tails[step:] * same
        step *= 2
    places = held[order].searchsorted(ranks(keys, bounds))
    return tails[places] * (groups[places] == keys)
