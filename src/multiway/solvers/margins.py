"""Margins of a dense array."""

import math
from itertools import groupby

import numpy as np

from multiway.arrays import Axes, Floats, Shape

# Below this size one call of `sum` beats the set-up of the products.
_SMALL = 256


def margin(array: Floats, axes: Axes) -> Floats:
    """Sum out every axis but `axes`; the result has them in the order given."""
    kept = sorted(axes)
    summed = spread_margin(array, axes).reshape([array.shape[axis] for axis in kept])
    return summed.transpose([kept.index(axis) for axis in axes])


def spread_margin(array: Floats, axes: Axes) -> Floats:
    """Sum out every axis but `axes`, leaving axes of length one so that it broadcasts."""
    if array.size <= _SMALL:
        others = tuple(axis for axis in range(array.ndim) if axis not in axes)
        return np.asarray(np.add.reduce(array, others, keepdims=True))
    # `sum` crawls over short axes; a product with ones over each run of them does not.
    summed, before = array, 1
    for keep, run in groupby(range(array.ndim), lambda axis: axis in axes):
        length = math.prod(array.shape[axis] for axis in run)
        if keep:
            before *= length
        elif length > 1:
            summed = sum_middle(summed.reshape(before, length, -1))
    return summed.reshape(spread_shape(array.shape, axes))


def sum_middle(block: Floats) -> Floats:
    """Sum a three-way array over its middle axis."""
    ones = np.ones(block.shape[1])
    return block[:, :, 0] @ ones if block.shape[2] == 1 else ones @ block


def spread_shape(shape: Shape, axes: Axes) -> Shape:
    """The shape in which a margin on `axes` broadcasts against the table."""
    return tuple(size if axis in axes else 1 for axis, size in enumerate(shape))


def ratio(numerator: Floats, denominator: Floats) -> Floats:
    """Elementwise quotient that is zero wherever the denominator is."""
    return numerator / np.where(denominator == 0, np.inf, denominator)
