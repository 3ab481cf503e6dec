"""Standard errors, intervals and Wald tests from gradients, for simple and weighted samples."""

import math

import numpy as np

from multiway.arrays import Floats
from multiway.errors import check_level
from multiway.inference.measures.measure_functions import Graded
from multiway.inference.p_values.reference import untestable
from multiway.inference.sampling import covariance, design_df, multinomial_covariance
from multiway.limits import check_limit
from multiway.results.estimate import Estimate, wald_interval
from multiway.results.p_value import PValue, chi_squared_tail
from multiway.results.test import Test
from multiway.tables.table import Table

MAX_CONTRASTS = 2_500
"""Contrasts whose covariance matrix is formed."""

MAX_GRADIENT = 2**25
"""Cells times contrasts, for a weighted table."""

NO_SPREAD = "the sample lies on a boundary, where the large-sample error and interval do not hold"


def wald_method(table: Table) -> str:
    """What a symmetric interval is called for this table."""
    return "design-based Wald" if table.weighted else "Wald"


def standard_error(table: Table, gradient: Floats) -> float:
    """The error of a function of the cell probabilities, from its gradient by them."""
    counts, gradient = table.sample_counts.reshape(-1), gradient.reshape(-1)
    gradient = np.where(counts > 0, gradient, 0)
    if not np.isfinite(gradient).all():
        return math.nan
    seen = gradient[counts > 0]
    if np.ptp(seen) <= 1e-13 * max(np.abs(seen).max(), 1):
        return 0.0
    by_counts = (gradient - counts @ gradient / table.n) / table.n
    return math.sqrt(max(float(covariance(table, by_counts)[0, 0]), 0))


def delta_estimate(
    name: str,
    table: Table,
    measure: Graded,
    level: float,
    notes: tuple[str, ...],
    *,
    undefined: str,
    bounds: tuple[float, float] = (-1, 1),
) -> Estimate:
    """A measure with its Wald interval, cut at `bounds`. `undefined` says why it may be NaN."""
    check_level(level)
    value = float(measure.value)
    se = standard_error(table, measure.gradient) if math.isfinite(value) else math.nan
    if math.isnan(value):
        notes = (*notes, f"undefined, as {undefined}")
    elif not se > 0:
        notes = (*notes, NO_SPREAD)
    value = float(np.clip(value, *bounds))
    limits = wald_interval(value, se or math.nan, level, design_df(table))
    lower, upper = np.clip(limits, *bounds).tolist()
    return Estimate(name, value, se, (lower, upper), level, wald_method(table), notes)


def check_contrasts(count: int, table: Table) -> None:
    """Refuse more contrasts than can be handled together."""
    advice = "merge levels"
    check_limit("contrasts", count, MAX_CONTRASTS, advice)
    if table.weighted:
        check_limit("cells times contrasts", count * table.size, MAX_GRADIENT, advice)


def whitener(variance: Floats) -> Floats:
    """A matrix, contrasts by rank, that makes contrasts of this covariance standard."""
    scale = np.sqrt(np.maximum(variance.diagonal(), 0))
    scale = np.where(scale > 0, scale, np.inf)
    values, vectors = np.linalg.eigh(variance / scale / scale[:, None])
    kept = values > 1e-13 * len(values) * values.max(initial=0)
    return vectors[:, kept] / np.sqrt(values[kept]) / scale[:, None]


def wald_test(
    name: str, table: Table, contrasts: Floats, gradient: Floats, notes: tuple[str, ...]
) -> Test:
    """The design-based test that some contrasts are zero; `gradient` is by the sample counts.

    Inverting a covariance that few clusters estimate rejects too often. So the statistic is
    that of a simple sample over the mean design effect, with Rao and Scott's second-order F.
    For one contrast this is the usual Wald test.
    """
    from multiway.inference.surveys.design_effects import corrected_p

    name = f"{name}, in its design-based Wald form"
    simple = multinomial_covariance(table, gradient) if contrasts.size else np.empty((0, 0))
    root = whitener(simple)
    standard, df = contrasts @ root, root.shape[1]
    if not df:
        return untestable(name, notes)
    effects = root.T @ covariance(table, gradient) @ root
    total, design = float(effects.trace()), design_df(table)
    if not design or not total > 1e-9 * df:
        p = PValue(None, "the design leaves no variance to test against")
        return Test(name, math.nan, df, p, None, notes)
    mean, dispersion = total / df, df * float(np.square(effects).sum()) / total**2
    simple_statistic = float(standard @ standard)
    p = corrected_p(simple_statistic, df, mean, dispersion, design)
    statistic = simple_statistic / mean
    return Test(name, statistic, df, p, chi_squared_tail(statistic, df), notes)
