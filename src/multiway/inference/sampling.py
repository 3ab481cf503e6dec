"""The sampling covariance of anything that is estimated from a table's counts."""

import numpy as np

from multiway.arrays import Floats
from multiway.tables.table import Table


def covariance(table: Table, gradient: Floats) -> Floats:
    """The delta-method covariance of k estimates: multinomial, or design-based if weighted.

    `gradient` is cells by k (or one vector): the derivatives by the flat `sample_counts`.
    """
    gradient = gradient.reshape(table.size, -1)
    if table.weighted:
        from multiway.inference.survey_variance import CountVariance

        return CountVariance.of_cells(table).along(gradient)
    counts = table.counts.reshape(-1)
    seen = counts > 0
    centred = gradient[seen] - counts[seen] @ gradient[seen] / table.n
    return np.asarray(centred.T * counts[seen] @ centred)
