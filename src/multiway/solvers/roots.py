"""Roots of many monotone equations at once."""

from collections.abc import Callable

import numpy as np

from multiway.arrays import Floats, Mask


def bisect(inside: Callable[[Floats], Mask], start: Floats, end: Floats) -> Floats:
    """The points where `inside`, which holds at `start`, stops holding on the way to `end`."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        for _ in range(60):
            middle = (start + end) / 2
            holds = inside(middle)
            start, end = np.where(holds, middle, start), np.where(holds, end, middle)
    return (start + end) / 2
