"""Bartlett's factor: the mean of the fall in G² between nested models, over its df.

Its exact first-order term needs every pair of cells. With leverages alone it is known in two
extreme cases, and the larger is taken. Both use the exact mean of a Poisson count's G², so that
they stay right for small counts.
"""

from typing import NamedTuple

import numpy as np

from multiway.arrays import Floats
from multiway.solvers.fibres.fibre import Fibre
from multiway.solvers.fibres.poisson_moments import term_moments

SMOOTH_FROM_DF = 10
"""The df from which a fall in G² takes so many values that ties do not matter."""

_MOST_NOISE = 0.3
_DOUBTED_SHARE = 0.15  # of the term's order of size: the most that simulations of its error show


class Factor(NamedTuple):
    """The factor, and by how much it may be off."""

    value: float
    doubt: float


def bartlett_factor(smaller: Fibre, larger: Fibre, df: int) -> Factor | None:
    """For both models at the smaller one's fit; None if the added parameters rest on too little."""
    expected = smaller.expected
    before, after = (np.maximum(fibre.leverage, 1e-12) for fibre in (smaller, larger))
    gains = np.maximum(after - before, 0) / df
    # The variance of the larger model's log fitted counts, where it adds leverage. On few df,
    # parameters that rest on small counts make the statistic coarse as well.
    noise = gains * np.minimum(after / expected, 1)
    if noise.sum() > _MOST_NOISE * min(df / SMOOTH_FROM_DF, 1):
        return None
    # The larger model may fit a margin, whose counts are the inverses of those variances.
    pooled = float(gains @ _excess(expected / after))
    # Or it may tie each cell loosely to many others: a cell of leverage h then adds h³/6m.
    loose = (
        float(after @ _excess(expected / after**2) - before @ _excess(expected / before**2)) / df
    )
    doubt = max(abs(loose - pooled), _DOUBTED_SHARE * float(noise @ after))
    return Factor(1 + max(pooled, loose), doubt)


def _excess(means: Floats) -> Floats:
    """By how much the mean G² of a Poisson count exceeds 1: about 1/6m for a large mean m."""
    return term_moments(means, 0).mean - 1
