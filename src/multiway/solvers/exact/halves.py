"""The mass of the improbable tables of a small problem, by listing two halves and matching them.

A table takes one option from each of its parts, and the options' keys must add up to a target.
This needs no compiled code, which takes far longer to load than a small table takes to list.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from multiway.arrays import Floats, Integers

MOST_LISTED = 2**20
"""Entries in the list of a half, and values that a key may take."""

_COST_BITS = 42
_GRID = 2**32  # costs are compared in these steps, which leaves room for those up to 1,024


class Options(NamedTuple):
    """Keys that are not negative, each with a cost: minus the log of its probability."""

    keys: Integers
    costs: Floats


def listed_mass(parts: Sequence[Options], target: int, threshold: float) -> float | None:
    """The mass of the tables that cost at least `threshold`; None if there are too many to list."""
    halves: tuple[list[Options], list[Options]] = [], []
    for part in sorted(parts, key=lambda part: -len(part.keys)):
        half = min(halves, key=_size)
        half.append(part)
        if _size(half) > MOST_LISTED:
            return None
    if target >= MOST_LISTED or threshold >= 2**_COST_BITS / _GRID:
        return None
    (keys, costs), (other_keys, other_costs) = (_combined(half, target) for half in halves)
    wanted, masses, other_masses = target - keys, np.exp(-costs), np.exp(-other_costs)
    # An entry that is improbable even beside the cheapest partner needs no order.
    open_, other_open = costs < threshold - other_costs.min(), other_costs < threshold - costs.min()
    settled, unsettled = (
        np.bincount(other_keys, other_masses * chosen, target + 1)
        for chosen in (~other_open, other_open)
    )
    mass = masses @ (settled[wanted] + unsettled[wanted] * ~open_)
    partners = Options(other_keys[other_open], other_costs[other_open])
    return float(mass + masses[open_] @ _tails(partners, wanted[open_], threshold - costs[open_]))


def _size(parts: Sequence[Options]) -> int:
    return math.prod(len(part.keys) for part in parts)


def _combined(parts: Sequence[Options], target: int) -> Options:
    keys, costs = np.zeros(1, dtype=np.int64), np.zeros(1)
    for part in parts:
        keys, costs = np.add.outer(keys, part.keys).ravel(), np.add.outer(costs, part.costs).ravel()
    return Options(keys[keys <= target], costs[keys <= target])


def _tails(options: Options, keys: Integers, bounds: Floats) -> Floats:
    """For each key, the mass of its options that cost at least the bound."""

    def ranks(keys: Integers, costs: Floats) -> Integers:
        return (keys << _COST_BITS) + (costs * _GRID).astype(np.int64)

    held = ranks(*options)
    order = held.argsort()
    groups, tails = np.append(options.keys[order], -1), np.append(np.exp(-options.costs[order]), 0)
    # A running sum over all keys at once would drown the small tails in rounding.
    step = 1
    while (same := groups[step:] == groups[:-step]).any():
        tails[:-step] += tails[step:] * same
        step *= 2
    places = held[order].searchsorted(ranks(keys, bounds))
    return tails[places] * (groups[places] == keys)
