"""Inference for fits to weighted samples: Rao and Scott's second-order corrections.

This module and `calibration` offer the same functions to a family. In a sparse table the design
effects at the observed counts are too small, and G² is no multiple of chi-squared. The test is
then Rao's score test, a quadratic form whose mean the effects at the fitted counts give exactly.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import stdtr

from multiway.arrays import Floats
from multiway.errors import LimitError, UnsupportedError
from multiway.inference.sampling import design_df
from multiway.inference.surveys.design_effects import (
    DesignEffects,
    Form,
    corrected_p,
    design_effects,
)
from multiway.inference.surveys.sparseness import bias_of_fit, bias_of_nested, is_slight
from multiway.inference.surveys.survey_variance import CountVariance, weighting_effect
from multiway.limits import fits_in_array
from multiway.results.family import Family
from multiway.results.p_value import PValue
from multiway.results.residuals import residuals
from multiway.solvers.designs.corner import CornerDesign
from multiway.solvers.designs.design import Design, Span
from multiway.solvers.divergence import divergence
from multiway.solvers.margins import ratio
from multiway.tables.storage import Storage
from multiway.tables.table import Table

_MOST_PAIRS = 12
_STEADY_CELL = 30  # records of equal weight: with fewer, a cell keeps at least the mean effect

_table_effects: WeakKeyDictionary[Storage, float] = WeakKeyDictionary()
_fit_effects: WeakKeyDictionary[Family, dict[float, tuple[DesignEffects, bool]]] = (
    WeakKeyDictionary()
)


def rao_scott(
    table: Table, span: Span, expected: Floats, statistic: float, df: int, power: float
) -> PValue:
    """The p-value of a power divergence from the fit of the loglinear model of `span`."""
    if df == 0:
        return PValue.chi_squared(statistic, df)
    bias = bias_of_fit(table, expected, df, power, lambda: span.information(expected).leverage())
    effects, dense = _effects(table, partial(_residual_form, span.design), expected, df, bias)
    if not dense:
        statistic = divergence(table.sample_counts.reshape(-1), expected, 1)
    return _corrected(table, effects, statistic, df, dense)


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
    effects = _effects_of_fit(family)[0]
    rows = family.table.storage.listed().complete()
    enough = _STEADY_CELL * weighting_effect(rows) ** 2
    steady = np.bincount(rows.cell_numbers(), rows.frequencies, len(free)) >= enough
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
    counts, df = table.sample_counts.reshape(-1), table.size - design.n_parameters
    return design_effects(_residual_form(design, counts), df, counts, CountVariance(table)).mean


def _tested(family: Family, larger: Family | None, df: int, power: float) -> PValue:
    if not fits_in_array(family.table.shape):
        return PValue(None, "a weighted table this wide has no design-based test of fit")
    try:
        if larger is not None:
            return _nested_p(family, larger, df)
        effects, dense = _effects_of_fit(family, power)
    except (LimitError, UnsupportedError) as error:
        return PValue(None, str(error))
    return _corrected(family.table, effects, family.divergence(power if dense else 1), df, dense)


def _nested_p(smaller: Family, larger: Family, df: int) -> PValue:
    table, expected = smaller.table, smaller.expected
    bias = bias_of_nested(smaller, larger, df)
    small, large = _design_of(smaller), _design_of(larger)
    if small is not None and large is not None and smaller.loglinear and larger.loglinear:
        form_at = partial(_nested_form, small, large)
        effects, dense = _effects(table, form_at, expected, df, bias, larger.expected)
        misfit = smaller.observed - expected
        score = 0.0 if dense else float(misfit @ form_at(expected)(misfit))
    else:
        # Without a common linearisation, the two tests of fit give the mean by their difference.
        effects = _effects_of_fit(smaller)[0]
        rest = larger.df * _effects_of_fit(larger)[0].mean if larger.df else 0
        mean = (smaller.df * effects.mean - rest) / df
        dispersion = min(effects.dispersion, df)
        effects = effects._replace(mean=mean if mean > 0 else effects.mean, dispersion=dispersion)
        dense = is_slight(bias, effects.mean)
        score = float(ratio((larger.expected - expected) ** 2, expected).sum())
    return _corrected(table, effects, max(smaller.g2 - larger.g2, 0) if dense else score, df, dense)


def _corrected(
    table: Table, effects: DesignEffects, statistic: float, df: float, dense: bool
) -> PValue:
    remark = "" if dense else " score test for a sparse table"
    return corrected_p(statistic, df, effects.mean, effects.dispersion, design_df(table), remark)


def _effects_of_fit(family: Family, power: float = 0) -> tuple[DesignEffects, bool]:
    known, power = _fit_effects.setdefault(family, {}), 0 if 0 <= power <= 1 else power
    if power not in known:
        table, expected, df = family.table, family.expected, family.df
        bias = bias_of_fit(table, expected, df, power, family.leverage)
        if (design := _design_of(family)) is not None:
            known[power] = _effects(table, partial(_residual_form, design), expected, df, bias)
        else:
            form = partial(_form_between, family.project, _unchanged, expected)
            effects = design_effects(form, df, expected, CountVariance(table))
            known[power] = effects, is_slight(bias, effects.mean)
    return known[power]


def _effects(
    table: Table,
    form_at: Callable[[Floats], Form],
    expected: Floats,
    df: int,
    bias: float,
    counts: Floats | None = None,
) -> tuple[DesignEffects, bool]:
    """The design effects, and whether the table is dense.

    If it is, they are taken at `counts` or the observed ones, as Stata and R have it.
    """
    variance = CountVariance(table)
    if is_slight(bias, 1):
        counts = table.sample_counts.reshape(-1) if counts is None else counts
        effects = design_effects(form_at(counts), df, counts, variance)
        if effects.rank > 0.5 and is_slight(bias, effects.mean):
            return effects, True
    return design_effects(form_at(expected), df, expected, variance, unbiased=True), False


def _design_of(family: Family) -> Design | None:
    try:
        return family.design
    except UnsupportedError:
        return None


def _projection(design: Design, weights: Floats) -> Callable[[Floats], Floats]:
    return design.span(weights > 0).information(weights).project


def _residual_form(design: Design, weights: Floats) -> Form:
    return partial(_form_between, _projection(design, weights), _unchanged, weights)


def _nested_form(smaller: Design, larger: Design, weights: Floats) -> Form:
    projections = _projection(smaller, weights), _projection(larger, weights)
    return partial(_form_between, *projections, weights)


def _unchanged(change: Floats) -> Floats:
    return change


def _form_between(smaller: Form, larger: Form, weights: Floats, change: Floats) -> Floats:
    change = np.where(weights > 0, change, 0.0)
    return ratio(larger(change) - smaller(change), weights)
