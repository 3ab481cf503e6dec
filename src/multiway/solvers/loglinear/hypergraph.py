"""The structure of a set of generators, each a tuple of axes."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple, TypeVar

from multiway.arrays import Axes, Shape
from multiway.limits import check_limit

MAX_TERMS = 2**20
"""Terms, lower ones included, in the part of a model that has no closed form."""

Item = TypeVar("Item")


class Leaf(NamedTuple):
    """A generator whose axes outside `separator` occur in nothing that is peeled after it."""

    axes: Axes
    separator: Axes


def peel(generators: Iterable[Axes]) -> tuple[list[Axes], list[Leaf]]:
    """Strip off the leaves (Graham's reduction), and return the core that is left with them.

    The fit is the core's fit times each leaf's observed conditional table. The core is empty
    exactly when the model is decomposable. No generator may contain another.
    """
    left = dict(enumerate(tuple(sorted(generator)) for generator in generators))
    holders: dict[int, set[int]] = defaultdict(set)
    for number, generator in left.items():
        for axis in generator:
            holders[axis].add(number)
    leaves = []
    waiting = [number for held in holders.values() if len(held) == 1 for number in held]
    while waiting:
        number = waiting.pop()
        shared = tuple(axis for axis in left.get(number, ()) if len(holders[axis]) > 1)
        if shared == left.get(number, ()):
            continue
        leaves.append(Leaf(left[number], shared))
        left[number] = shared
        if not shared or len(set.intersection(*(holders[axis] for axis in shared))) > 1:
            del left[number]
            for axis in shared:
                holders[axis].remove(number)
                if len(holders[axis]) == 1:
                    waiting += holders[axis]
    return list(left.values()), leaves


def is_decomposable(generators: Iterable[Axes]) -> bool:
    """Whether the model has a closed form."""
    return not peel(generators)[0]


def subsets(items: Sequence[Item], least: int = 0) -> list[tuple[Item, ...]]:
    """Every subset with `least` items or more, the smallest first."""
    return [part for size in range(least, len(items) + 1) for part in combinations(items, size)]


def terms(generators: Iterable[Axes]) -> list[Axes]:
    """Every subset of a generator, from the constant upwards."""
    found = {tuple(sorted(generator)) for generator in generators} | {()}
    waiting = list(found)
    while waiting:
        term = waiting.pop()
        lower = set(combinations(term, max(len(term) - 1, 0))) - found
        found |= lower
        waiting += lower
        check_limit("terms", len(found), MAX_TERMS, "use a smaller or a decomposable model")
    return sorted(found, key=lambda term: (len(term), term))


def count_parameters(shape: Shape, generators: Iterable[Axes]) -> int:
    """The dimension of the model on a full table, the constant included."""
    core, leaves = peel(generators)
    in_core = sum(math.prod(shape[axis] - 1 for axis in term) for term in terms(core))
    return in_core + sum(
        math.prod(shape[axis] for axis in axes) - math.prod(shape[axis] for axis in separator)
        for axes, separator in leaves
    )
