"""Generalized design effects: the eigenvalues of QV, for a test statistic that is about d'Qd.

Here d is the sampling error of the counts and V its design-based covariance. In a simple sample
each eigenvalue is 1. Q is known only by its product with a vector.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from multiway.arrays import Floats
from multiway.inference.surveys.survey_variance import CountVariance
from multiway.results.p_value import PValue
from multiway.solvers.margins import ratio
from multiway.text import number

Form = Callable[[Floats], Floats]

_MOST_DIRECTIONS = 500
_MOST_ENTRIES = 2**24
_FEWEST_DIRECTIONS = 32


class DesignEffects(NamedTuple):
    """The mean of the eigenvalues, and their mean square over their squared mean.

    Attributes:
        rank: how many there are.
        by_cell: each cell's residual variance, relative to a simple sample; 0 where unknown.
    """

    rank: float
    mean: float
    dispersion: float
    by_cell: Floats


def corrected_p(
    statistic: float,
    df: float,
    mean: float,
    dispersion: float,
    design_df: float | None,
    remark: str = "",
) -> PValue:
    """Rao and Scott's second-order F test, from the design effects' mean and dispersion."""
    if not mean > 1e-9:
        return PValue(None, "the design leaves no variance to test against")
    ratio_df = df / dispersion
    error_df = ratio_df * (design_df or 1)
    f = statistic / (df * mean)
    method = (
        f"Rao-Scott{remark}: F = {number(f)} on {number(ratio_df)} and {number(error_df)} df, "
        f"design effect {number(mean, 3)}"
    )
    return PValue(float(fdtrc(ratio_df, error_df, f)), method)


def design_effects(
    form: Form, df: int, weights: Floats, variance: CountVariance, *, unbiased: bool = False
) -> DesignEffects:
    """`form` applies Q, of rank at most `df`, for a model linearised at the counts `weights`.

    The result is exact when a basis of Q's range can be held. Otherwise the traces are estimated
    from random directions, with an error far below the spread of a statistic on so many df.

    The usual dispersion is far too large if the df are many for the clusters, as it pairs each
    cluster with itself too. `unbiased` leaves those pairs out, where there is a basis.
    """
    most = min(_MOST_DIRECTIONS, max(_MOST_ENTRIES // len(weights), _FEWEST_DIRECTIONS))
    rng = np.random.default_rng(0)
    count = df + 10 if df <= most else most // 2
    probes = rng.standard_normal((count, len(weights))) * np.sqrt(weights)
    images = np.array([form(probe) for probe in probes])
    if df <= most:
        return _from_basis(probes, images, variance, unbiased)
    return _from_probes(form, probes, images, variance)


def _from_basis(
    probes: Floats, images: Floats, variance: CountVariance, unbiased: bool
) -> DesignEffects:
    sizes, rotation = np.linalg.eigh(probes @ images.T)
    kept = sizes > 1e-6 * len(probes)
    if not kept.any():
        return DesignEffects(0, np.nan, np.nan, np.zeros(probes.shape[1]))
    basis = images.T @ (rotation[:, kept] / np.sqrt(sizes[kept]))  # Q = basis basis'
    effects = variance.along(basis)
    rank = len(effects)
    mean = float(np.trace(effects)) / rank
    own = variance.own_parts(basis) if unbiased else 0
    pairs = (rank * mean) ** 2 - own
    dispersion = rank * (float((effects**2).sum()) - own) / pairs if pairs > 0 else rank
    dispersion = min(max(dispersion, 1), rank)
    by_cell = ratio(((basis @ effects) * basis).sum(axis=1), (basis**2).sum(axis=1))
    return DesignEffects(rank, mean, dispersion, by_cell)


def _from_probes(
    form: Form, probes: Floats, images: Floats, variance: CountVariance
) -> DesignEffects:
    # Each image has covariance Q, so y'Vy estimates tr QV and y'VQVy estimates tr QVQV.
    products = np.array([variance.times(image) for image in images])
    again = np.array([form(product) for product in products])
    rank = float(np.vdot(probes, images)) / len(probes)
    mean = float(np.vdot(images, products)) / len(probes) / rank
    square = float(np.vdot(products, again)) / len(probes) / rank
    by_cell = ratio((images * again).sum(axis=0), (images**2).sum(axis=0))
    return DesignEffects(rank, mean, square / mean**2 if mean > 0 else np.nan, by_cell)
