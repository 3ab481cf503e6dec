"""When a weighted table is too sparse for Rao and Scott's usual test.

A small cell seldom holds one of the large weights, so its design effect comes out too low. The
biases here are in standard deviations of the statistic, for a design effect of 1.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from multiway.arrays import Floats
from multiway.errors import LimitError, UnsupportedError
from multiway.inference.surveys.survey_variance import weighting_effect
from multiway.results.family import Family
from multiway.solvers.fibres.fibre import Fibre
from multiway.tables.table import Table

_MOST_BIAS = 0.12
_OWN_BIAS = 0.25  # what small cells add to G² or X² even if the weights are equal


def is_slight(bias: float, design_effect: float) -> bool:
    """Whether the bias leaves a 5% test below about 6%."""
    return not bias * max(design_effect, 1) > _MOST_BIAS


def bias_of_fit(
    table: Table, expected: Floats, df: int, power: float, leverage: Callable[[], Floats]
) -> float:
    """For a power divergence. Leverage is costly, so it is consulted only if it might matter."""
    unit, inverse = _unit(table, df, power), 1 / np.maximum(expected[expected > 0], 1)
    bias = unit * min(inverse.sum(), df * inverse.max())
    if unit * df * inverse.min() <= _MOST_BIAS < bias * 100:
        with suppress(LimitError, UnsupportedError):
            bias = unit * (1 - leverage()[expected > 0]) @ inverse
    return float(bias)


def bias_of_nested(smaller: Family, larger: Family, df: int) -> float:
    """For a fall in G², where what counts is how well the larger model's fit is determined."""
    unit, expected = _unit(smaller.table, df, 0), smaller.expected
    try:
        tangent = Fibre(smaller.table.shape, larger.design, expected, expected, df)
        gains = np.maximum(tangent.leverage - smaller.leverage()[smaller.face], 0)
        return unit * float(gains @ np.minimum(tangent.predictor_variance, 1))
    except (LimitError, UnsupportedError):
        return unit * df / max(float(expected[smaller.face].min()), 1)


def _unit(table: Table, df: int, power: float) -> float:
    """The bias that one df adds if it rests on a single record."""
    squared_variation = weighting_effect(table.storage.listed().complete()) - 1
    own = _OWN_BIAS * (1 if 0 <= power <= 1 else 2 + 4 * abs(power))
    return float((squared_variation + own) / np.sqrt(2 * df))
