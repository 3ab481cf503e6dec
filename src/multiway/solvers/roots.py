"""Roots of monotone equations: many at once, or one that is costly to evaluate."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import cache
from itertools import pairwise

import numpy as np

from multiway.arrays import Floats, Mask
from multiway.errors import ConvergenceError

_MOST_STRIDES = 200
_GRID = 2**46


def bisect(inside: Callable[[Floats], Mask], start: Floats, end: Floats) -> Floats:
    """The points where `inside`, which holds at `start`, stops holding on the way to `end`."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        for _ in range(60):
            middle = (start + end) / 2
            holds = inside(middle)
            start, end = np.where(holds, middle, start), np.where(holds, end, middle)
    return (start + end) / 2


def bisect_one(outside: Callable[[float], bool], start: float, end: float) -> float:
    """The one point where `outside` begins to hold, to 14 digits of the way from `start` to `end`.

    For a cheap test this is done long before `scipy.optimize` could be imported.
    """
    step = (end - start) / _GRID
    return start + step * bisect_left(range(_GRID), True, key=lambda k: outside(start + step * k))


def first_root(
    excess: Callable[[float], float], places: Iterable[float], tolerance: float
) -> float | None:
    """Where `excess`, not positive at the first of `places`, turns positive; None if at none."""
    from scipy.optimize import brentq

    excess = cache(excess)
    for near, far in pairwise(places):
        if excess(far) > 0:
            return float(brentq(excess, near, far, xtol=tolerance))
    return None


def rising_root(function: Callable[[float], float], start: float, step: float) -> float:
    """The root of a rising function, sought from `start` in steps that grow from `step`."""
    function = cache(function)
    side = -1 if function(start) > 0 else 1
    places = (start + side * 2 * step * (1.5**k - 1) for k in range(_MOST_STRIDES))
    root = first_root(lambda place: side * function(place), places, 1e-10 * step)
    if root is None:
        raise ConvergenceError("the estimate or one of its limits could not be found")
    return root
