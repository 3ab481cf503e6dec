"""Low-rank matrices in a standard form."""

import numpy as np

from multiway.arrays import Floats


def first_negative(columns: Floats) -> Floats:
    """For each column, the sign that makes negative its first entry that is clearly not zero."""
    sizes = np.abs(columns)
    first = (sizes > 1e-6 * sizes.max(axis=0, initial=0)).argmax(axis=0)
    return np.where(columns[first, np.arange(columns.shape[1])] > 0, -1.0, 1.0)
