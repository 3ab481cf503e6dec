"""Estimates and design-based tests of a regression's coefficients."""

from collections.abc import Sequence

import numpy as np

from multiway.arrays import Floats
from multiway.inference.surveys.design_effects import corrected_p
from multiway.results.estimate import Estimates
from multiway.results.p_value import PValue
from multiway.solvers.cholesky import Cholesky
from multiway.solvers.estimable import undetermined


def linear_estimates(
    names: Sequence[str],
    contrasts: Floats,
    parameters: Floats,
    covariance: Floats,
    null_space: Floats,
    level: float = 0.95,
    df: float | None = None,
) -> Estimates:
    """Linear functions of the parameters; NaN for those that change along `null_space`."""
    values = contrasts @ parameters
    errors = np.sqrt(np.maximum((contrasts @ covariance * contrasts).sum(axis=1), 0))
    lost = undetermined(contrasts, null_space)
    values[lost] = errors[lost] = np.nan
    return Estimates.wald("Coefficients", names, values, errors, level, df)


def design_based_p(
    statistic: float, naive: Floats, robust: Floats, design_df: float | None
) -> PValue:
    """Rao and Scott's second-order F test for a statistic that is about d' naive⁻¹ d.

    `robust` is the design-based covariance of d, and `naive` that of a simple sample.
    """
    factor = Cholesky(naive)
    effects = factor.solve(robust)
    total = float(np.trace(effects))
    rank = max(factor.rank, 1)
    dispersion = rank * float((effects * effects.T).sum()) / total**2 if total else 1.0
    return corrected_p(statistic, rank, total / rank, dispersion, design_df)
