"""Inference for fits to weighted samples: Rao and Scott's second-order corrections.

This module and `calibration` offer the same functions to a family.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import stdtr

from multiway.arrays import Floats
from multiway.errors import LimitError, UnsupportedError
from multiway.inference.p_values.trust import keeps_level, trusts_chi_squared
from multiway.inference.sampling import design_df
from multiway.inference.surveys.design_effects import (
    DesignEffects,
    Form,
    corrected_p,
    design_effects,
)
from multiway.inference.surveys.sparseness import fall, mild_factor, simulated_statistics
from multiway.inference.surveys.survey_variance import CountVariance
from multiway.limits import fits_in_array
from multiway.results.family import Family
from multiway.results.p_value import PValue
from multiway.results.residuals import residuals
from multiway.solvers.designs.corner import CornerDesign
from multiway.solvers.designs.design import Design, Span
from multiway.solvers.margins import ratio
from multiway.tables.storage import Storage
from multiway.tables.table import Table

_MOST_PAIRS = 12
_STEADY_CELL = 30  # a cell with fewer records gives a design effect too noisy to go below the mean
_LEAST_SPREAD = 0.05  # below this the model fits every simulated table, but for stopping short
_SPARSE = " for a sparse table"

_table_effects: WeakKeyDictionary[Storage, float] = WeakKeyDictionary()
_fit_effects: WeakKeyDictionary[Family, DesignEffects] = WeakKeyDictionary()


def rao_scott(table: Table, span: Span, expected: Floats, statistic: float, df: int) -> PValue:
    """The p-value of a statistic of fit for the loglinear model of `span`."""
    if df == 0:
        return PValue.chi_squared(statistic, df)
    return _corrected(table, _design_effects(table, span.design, expected, df), statistic, df)


def fit_p_value(family: Family, power: float) -> PValue:
    """The p-value of a power divergence."""
    return _tested(family, None, family.df, power)


def nested_p_value(smaller: Family, larger: Family, df: int) -> PValue:
    """The p-value of the fall in G²."""
    if not smaller.is_regular_within(larger):
        return PValue(None, "these models have no design-based test; compare them by BIC")
    return _tested(smaller, larger, df, 0)


def residual_variance(family: Family) -> Floats:
    """The design-based variance of each Pearson residual."""
    free = 1 - family.leverage()
    if family.df == 0:
        return free
    effects = _effects_of_fit(family)
    rows = family.table.storage.listed().complete()
    steady = np.bincount(rows.cell_numbers(), rows.frequencies, len(free)) >= _STEADY_CELL
    steady &= effects.by_cell > 0
    return free * np.where(steady, effects.by_cell, np.fmax(effects.by_cell, effects.mean))


def cell_p_values(family: Family) -> Floats:
    """Bonferroni's bound on Student's tail of each design-based residual."""
    # In a small cell the deviance residual overstates a low count, and Pearson's a high one.
    sizes = np.abs([residuals(family, kind) for kind in ("adjusted", "standardized_deviance")])
    tails = 2 * stdtr(design_df(family.table), -sizes.min(axis=0))
    return np.minimum(tails * np.count_nonzero(family.face), 1)


def parameter_covariance(family: Family) -> Floats:
    """The sandwich covariance of the parameters of the family's design."""
    bread = family.information.inverse()
    filling = CountVariance(family.table).along(family.design.rows(np.arange(family.table.size)))
    return bread @ filling @ bread


def design_effect(table: Table) -> float:
    """One design effect for all models of a table: the mean over tests of pairs of variables.

    At most twelve pairs are used, spread evenly over the variables in order of name.
    """
    if table.storage not in _table_effects:
        names = sorted(table.variables)
        if len(names) > 5:
            firsts = np.unique(np.linspace(0, len(names), _MOST_PAIRS, endpoint=False, dtype=int))
            pairs = [(names[i - 1], names[i]) for i in firsts]
        else:
            pairs = list(combinations(names, 2))
        margins = [table.margin(pair) for pair in pairs] or [table]
        means = [_mean_effect(margin) for margin in margins if margin.n]
        _table_effects[table.storage] = float(np.mean([m for m in means if m > 1e-9] or 1))
    return _table_effects[table.storage]


def _mean_effect(table: Table) -> float:
    """Of the test of independence or, for one variable, of equal shares."""
    design = CornerDesign(table.shape, [(0,), (1,)] if len(table.shape) == 2 else [])
    counts = table.sample_counts.reshape(-1)
    return _design_effects(table, design, counts, table.size - design.n_parameters).mean


def _tested(family: Family, larger: Family | None, df: int, power: float) -> PValue:
    table = family.table
    if not fits_in_array(table.shape):
        return PValue(None, "a weighted table this wide has no design-based test of fit")
    try:
        effects = _effects_of_fit(family) if larger is None else _nested_effects(family, larger, df)
    except (LimitError, UnsupportedError) as error:
        return PValue(None, str(error))
    statistic = fall(family, larger, power)
    if not effects.mean > 1e-9 or trusts_chi_squared(family.expected / effects.mean, df, power):
        return _corrected(table, effects, statistic, df)
    if power == 0 and (factor := mild_factor(family, larger, df, effects.mean)):
        if keeps_level(df, factor * df, 2 * factor**2 * df):
            return _corrected(table, effects, statistic, df)
        return _corrected(table, effects, statistic / factor, df, _SPARSE)
    # In a sparser table the statistic's own mean and variance, in a simple sample of the
    # effective size, take the place of df and 2 df.
    size = max(round(table.n / effects.mean), 1)
    draws = simulated_statistics(family, larger, df, power, size)
    if len(draws) < 10 or draws.std() < _LEAST_SPREAD:
        return PValue(None, "the weighted table is too sparse for a design-based test")
    shape = 2 * draws.mean() ** 2 / draws.var(ddof=1)
    # X² has the right mean, so it needs no more unless its spread is clearly too large.
    if power == 1 and df / shape < 1 + 2 * np.sqrt((2 + 12 / df) / len(draws)):
        return _corrected(table, effects, statistic, df)
    scaled = statistic * shape / draws.mean()
    return _corrected(table, effects, scaled, shape, _SPARSE)


def _corrected(
    table: Table, effects: DesignEffects, statistic: float, df: float, remark: str = ""
) -> PValue:
    return corrected_p(statistic, df, effects.mean, effects.dispersion, design_df(table), remark)


def _effects_of_fit(family: Family) -> DesignEffects:
    if family not in _fit_effects:
        table, expected = family.table, family.expected
        if (design := _design_of(family)) is not None:
            effects = _design_effects(table, design, expected, family.df)
        else:
            form = _residual_form(family.project, expected)
            effects = design_effects(form, family.df, expected, CountVariance(table))
        _fit_effects[family] = effects
    return _fit_effects[family]


def _design_effects(table: Table, design: Design, expected: Floats, df: int) -> DesignEffects:
    """At the observed counts, as Stata and R have it; at the fitted ones if those leave no df."""
    variance = CountVariance(table)
    for weights in table.sample_counts.reshape(-1), expected:
        form = _residual_form(_projection(design, weights), weights)
        effects = design_effects(form, df, weights, variance)
        if effects.rank > 0.5:
            break
    return effects


def _nested_effects(smaller: Family, larger: Family, df: int) -> DesignEffects:
    small, large = _design_of(smaller), _design_of(larger)
    if small is not None and large is not None and smaller.loglinear and larger.loglinear:
        for weights in larger.expected, smaller.expected:
            projections = _projection(small, weights), _projection(large, weights)
            form = partial(_form_between, *projections, weights)
            effects = design_effects(form, df, weights, CountVariance(smaller.table))
            if effects.rank > 0.5:
                break
        return effects
    # Without a common linearisation, the two tests of fit give the mean by their difference.
    effects = _effects_of_fit(smaller)
    rest = larger.df * _effects_of_fit(larger).mean if larger.df else 0
    mean = (smaller.df * effects.mean - rest) / df
    dispersion = min(effects.dispersion, df)
    return effects._replace(mean=mean if mean > 0 else effects.mean, dispersion=dispersion)


def _design_of(family: Family) -> Design | None:
    try:
        return family.design
    except UnsupportedError:
        return None


def _projection(design: Design, weights: Floats) -> Callable[[Floats], Floats]:
    return design.span(weights > 0).information(weights).project


def _residual_form(project: Form, weights: Floats) -> Form:
    return partial(_form_between, project, lambda change: change, weights)


def _form_between(smaller: Form, larger: Form, weights: Floats, change: Floats) -> Floats:
    change = np.where(weights > 0, change, 0.0)
    return ratio(larger(change) - smaller(change), weights)
