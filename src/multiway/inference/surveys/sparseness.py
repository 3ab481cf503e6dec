"""How far a statistic is from chi-squared in a simple sample of a survey's effective size."""

from functools import partial

import numpy as np

from multiway.arrays import Floats
from multiway.errors import ConvergenceError, LimitError, UnsupportedError
from multiway.inference.p_values.bartlett import factor_from
from multiway.inference.p_values.bootstrap import refit_cost
from multiway.results.family import Family
from multiway.solvers.divergence import divergence_terms
from multiway.solvers.fibres.fibre import Fibre
from multiway.solvers.fibres.table_statistics import LikelihoodGain
from multiway.solvers.parallel import DEFAULT_SEED, replicate

_MOST_NOISE = 0.2
_MOST_DOUBT = 0.1  # in standard deviations of the statistic: as much as a simulation would leave
_TABLES_BY_DF = 4000  # the moments of a statistic on few df are slower to settle
_FEWEST_TABLES, _MOST_TABLES = 200, 1000
_MOST_CELLS = 2**22
_REFIT_WORK = 2 * 10**7
_MOST_JOINT_COST = 10**6  # keeps the dense basis of a joint fit within 150 MB
_SLOWDOWN = 4  # of a refit on a table with empty margins or a boundary


def fall(family: Family, larger: Family | None, power: float) -> float:
    """The power divergence of a fit, or the fall in G² to a larger model."""
    return family.divergence(power) if larger is None else max(family.g2 - larger.g2, 0.0)


def mild_factor(family: Family, larger: Family | None, df: int, effect: float) -> float | None:
    """Bartlett's factor for G² or its fall, where that is all the correction that it needs."""
    expected = family.expected / effect
    try:
        before = family.leverage()[family.face]
        after = np.ones(len(before))
        if larger is not None:
            after = Fibre(family.table.shape, larger.design, expected, expected, df).leverage
    except (LimitError, UnsupportedError):
        return None
    factor = factor_from(expected[family.face], before, after, df, _MOST_NOISE)
    is_sure = factor is not None and factor.doubt * np.sqrt(df / 2) <= _MOST_DOUBT
    return factor.value if factor and is_sure else None


def simulated_statistics(
    family: Family, larger: Family | None, df: int, power: float, size: int
) -> Floats:
    """The statistic's finite values in simple samples of `size` records from the fit."""
    times = int(np.clip(_TABLES_BY_DF // df, _FEWEST_TABLES, _MOST_TABLES))
    times = min(times, max(_MOST_CELLS // family.table.size, 20))
    models = [family] if larger is None else [family, larger]
    cost = sum(map(refit_cost, models))
    draws = _fitted_together(models, power, size, times, _SLOWDOWN * cost)
    if draws is None:
        times = min(times, max(int(_REFIT_WORK / cost), _FEWEST_TABLES))
        draws = np.array(replicate(partial(_refitted, family, larger, power, size), times))
    return draws[np.isfinite(draws)]


def _fitted_together(
    models: list[Family], power: float, size: int, times: int, most_cost: float
) -> Floats | None:
    """Loglinear models are fitted to all the tables at once, unless that is the slower way."""
    if not all(model.loglinear for model in models):
        return None
    null = models[0]
    expected = null.expected * size / null.expected.sum()
    fibre = Fibre(null.table.shape, null.design, expected, expected, null.df)
    gains = [LikelihoodGain(fibre, model.design, coarse=False) for model in models]
    if sum(gain.cost for gain in gains) > min(most_cost, _MOST_JOINT_COST):
        return None
    tables = np.random.default_rng(DEFAULT_SEED).multinomial(size, fibre.expected / size, times)
    own, fits = gains[0].climb(tables)
    if len(models) == 1:
        return divergence_terms(tables.astype(float), fits, power).sum(axis=1)
    return np.maximum(gains[1](tables) - own, 0)


def _refitted(
    family: Family, larger: Family | None, power: float, size: int, rng: np.random.Generator
) -> float:
    counts = rng.multinomial(size, family.expected / family.expected.sum())
    table = family.table.with_counts(counts.astype(float))
    try:
        return fall(family.refit(table), larger and larger.refit(table), power)
    except ConvergenceError:
        return np.nan
