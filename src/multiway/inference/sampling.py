"""The sampling covariance of anything that is estimated from a table's counts."""

import numpy as np

from multiway.arrays import Floats
from multiway.tables.storage import Listed
from multiway.tables.table import Table


def covariance(table: Table, gradient: Floats) -> Floats:
    """The delta-method covariance of k estimates: multinomial, or design-based if weighted.

    `gradient` is cells by k (or one vector): the derivatives by the flat `sample_counts`.
    """
    gradient = gradient.reshape(table.size, -1)
    if table.weighted:
        from multiway.inference.surveys.survey_variance import CountVariance

        return CountVariance(table).along(gradient)
    return multinomial_covariance(table, gradient)


def multinomial_covariance(table: Table, gradient: Floats) -> Floats:
    """`covariance` as it would be in a simple sample of the same size and shares."""
    counts, gradient = table.sample_counts.reshape(-1), gradient.reshape(table.size, -1)
    seen = counts > 0
    centred = gradient[seen] - counts[seen] @ gradient[seen] / table.n
    return np.asarray(centred.T * counts[seen] @ centred)


def total_covariance(rows: Listed, values: Floats) -> Floats:
    """The design-based covariance of Σ weight × values over weighted rows; values is rows by k."""
    from multiway.inference.surveys.survey_variance import TotalVariance, survey_of

    return TotalVariance(survey_of(rows), np.arange(len(values)), len(values)).along(values)


def design_df(table: Table) -> int | None:
    """The degrees of freedom of a survey's variance estimates; None for a simple sample."""
    if not table.weighted:
        return None
    from multiway.inference.surveys.survey_variance import degrees_of_freedom

    rows = table.storage.listed()
    return degrees_of_freedom(rows.complete() if table.n else rows)


def design_effect(table: Table) -> float:
    """The table's mean design effect: 1 for a simple sample."""
    if not table.weighted:
        return 1.0
    from multiway.inference.surveys import design_based

    return design_based.design_effect(table)
