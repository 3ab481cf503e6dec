"""P-values of fits to simple samples, for every model family.

The chi-squared tail is used where it can be trusted. Otherwise a loglinear model is tested given
its sufficient statistics, and any other by the parametric bootstrap. A family may say what a
refit costs with an attribute `refit_cost`.
"""

from contextlib import suppress

import numpy as np

from multiway.arrays import Floats, Integers
from multiway.errors import ConvergenceError, LimitError, UnsupportedError
from multiway.inference.p_values import cell_tests, conditional
from multiway.inference.p_values.bartlett import SMOOTH_FROM_DF
from multiway.inference.p_values.bootstrap import (
    MAX_REFIT_COST,
    bootstrap_cost,
    bootstrap_p,
    refit_cost,
)
from multiway.inference.p_values.large_sparse import FEWEST_DF, large_sparse_p, nested_sparse_p
from multiway.inference.p_values.monte_carlo import TOO_LARGE, WORK, Simulation
from multiway.inference.p_values.tail_bounds import multinomial_bound
from multiway.inference.p_values.trust import (
    has_leverage,
    trusts_any_nested,
    trusts_chi_squared,
    trusts_fit,
    trusts_nested,
)
from multiway.limits import fits_in_array
from multiway.results.family import Family
from multiway.results.p_value import PValue
from multiway.solvers.designs.corner import CornerDesign
from multiway.solvers.fibres.fibre import MAX_LATTICE_CELLS, Fibre
from multiway.solvers.fibres.table_statistics import Divergence, LikelihoodGain, Statistic

_DEFAULT = Simulation()
_FINEST_SCORE = 50
_SLOW_GAIN = WORK / 1_000  # leaves a default simulation under 1,000 tables


def fit_p_value(family: Family, power: float, simulation: Simulation = _DEFAULT) -> PValue:
    """The p-value of a power divergence."""
    observed = family.divergence(power)
    fibre = fibre_of(family) if _is_conditional(family) else None
    if _trusts_fit(family, fibre, power):
        return PValue.chi_squared(observed, family.df)
    if fibre is None or _has_fine_scores(fibre):
        p = _without_simulation(family, observed, power) or _tangent_p(family, observed, power)
        return p or _bootstrapped(family, power, None, simulation)
    p = conditional.divergence_p(fibre, observed, power, simulation)
    return _unless_stuck(p, family, power, None, simulation)


def nested_p_value(
    smaller: Family, larger: Family, df: int, simulation: Simulation = _DEFAULT
) -> PValue:
    """The p-value of the fall in G²."""
    observed = max(smaller.g2 - larger.g2, 0)
    regular = smaller.is_regular_within(larger)
    if regular and df == 0:
        return PValue.chi_squared(0, 0)
    if regular and df == smaller.df and larger.df == 0:
        return fit_p_value(smaller, 0, simulation)
    tangents = _tangents(smaller, larger) if regular else None
    if regular and _trusts_nested(smaller, tangents, df):
        return PValue.chi_squared(observed, df)
    if p := _without_simulation(smaller, observed, 0):
        return p
    uses_gaps = larger.table.incomplete and not larger.loglinear
    if uses_gaps or not _is_conditional(smaller) or _has_fine_scores(fibre := fibre_of(smaller)):
        return _bootstrapped(smaller, 0, larger, simulation)
    # The fall in G² is at most the smaller model's G², so a bound for that holds here too.
    gain = _gain(fibre, larger, df)
    p = conditional.settled_p(fibre, gain, observed)
    if p is None and tangents and gain.cost > _SLOW_GAIN:
        p = nested_sparse_p(*tangents, observed, df)
    p = p or conditional.sampled_p(fibre, gain, simulation)
    return _unless_stuck(p, smaller, 0, larger, simulation)


def cell_p_values(family: Family, simulation: Simulation = _DEFAULT) -> Floats:
    """Each cell's p-value, adjusted for multiplicity; NaN for a structural zero."""
    p, face = np.ones(family.table.size), family.face
    if family.df > 0:
        p[face] = _face_p_values(family, simulation)
    if family.table.structural_zeros is not None:
        p[family.table.structural_zeros.reshape(-1)] = np.nan
    return p


def fibre_of(family: Family, model: Family | None = None) -> Fibre:
    """The family's fitted counts, with its own design or with that of a larger `model`."""
    design, shape = (model or family).design, family.table.shape
    return Fibre(shape, design, family.observed, family.expected, family.df, family.offset)


def _face_p_values(family: Family, simulation: Simulation) -> Floats:
    face = family.face
    fibre = fibre_of(family) if _is_conditional(family) else None
    counts, expected = family.observed[face], family.expected[face]
    variance, tests = np.ones(len(expected)), len(expected)
    with suppress(UnsupportedError, LimitError):
        if fibre is not None and fibre.leaves is not None:
            variance = 1 - fibre.leverage
        else:
            variance = family.residual_variance()[face]
    scores = cell_tests.CellScores(expected, variance)
    if _trusts_fit(family, fibre, 0) and (expected[scores.variance > 0] >= 5).all():
        with suppress(UnsupportedError, LimitError):
            tests = _distinct_residuals(family, fibre, scores)
        return cell_tests.normal_p(scores, counts, tests, family.df)
    p = None
    if fibre is not None and not _has_fine_scores(fibre):
        p = cell_tests.conditional_cell_p(fibre, scores, simulation)
    return cell_tests.conservative_p(scores, counts) if p is None else p


def _distinct_residuals(family: Family, fibre: Fibre | None, scores: cell_tests.CellScores) -> int:
    """Cells whose adjusted residuals always agree in size, as in a 2 × 2 table, are one test."""
    expected, free = scores.expected, scores.variance > 0
    change = np.random.default_rng(0).normal(size=len(expected)) * np.sqrt(expected)
    if fibre is None:
        spread = np.zeros(family.table.size)
        spread[family.face] = change
        change -= family.project(spread)[family.face]
    else:
        change -= expected * fibre.smooth(change)
    sizes = np.abs(change[free]) / np.sqrt((expected * scores.variance)[free])
    return 1 + int(np.count_nonzero(np.diff(np.sort(sizes)) > 1e-10))


def _is_conditional(family: Family) -> bool:
    return family.loglinear and fits_in_array(family.table.shape)


def _trusts_fit(family: Family, fibre: Fibre | None, power: float) -> bool:
    if fibre is not None:
        return trusts_fit(fibre, power)
    if not fits_in_array(family.table.shape):
        return False
    expected = family.pairs[1]
    # Cells fitted as zero on the boundary of such a model still count in its df.
    counts_zeros = family.df >= np.count_nonzero(expected)
    return not counts_zeros and trusts_chi_squared(expected, family.df, power)


def _tangents(smaller: Family, larger: Family) -> tuple[Fibre, Fibre] | None:
    """Both models' designs at the smaller one's fitted counts, if they have designs."""
    if fits_in_array(smaller.table.shape):
        with suppress(UnsupportedError, LimitError):
            return fibre_of(smaller), fibre_of(smaller, larger)
    return None


def _trusts_nested(smaller: Family, tangents: tuple[Fibre, Fibre] | None, df: int) -> bool:
    if tangents is not None:
        return trusts_nested(*tangents, df)
    return fits_in_array(smaller.table.shape) and trusts_any_nested(smaller.pairs[1], df)


def _without_simulation(family: Family, observed: float, power: float) -> PValue | None:
    """For any family: no answer if the counts are fractional, or a bound for a gross misfit."""
    counts = family.pairs[0]
    if (counts != np.rint(counts)).any():
        return conditional.FRACTIONAL
    complete = family.loglinear or not family.table.incomplete
    return multinomial_bound(observed, family.table.size) if power == 0 and complete else None


def _tangent_p(family: Family, observed: float, power: float) -> PValue | None:
    """The large-sparse approximation for the loglinear model that touches this one at its fit."""
    if family.df < FEWEST_DF or family.table.incomplete or not fits_in_array(family.table.shape):
        return None
    with suppress(UnsupportedError, LimitError):
        fibre = fibre_of(family)
        # Only a maximum-likelihood fit that is on no boundary is the fit of that model too.
        if has_leverage(fibre) and len(fibre.cells) - round(fibre.leverage.sum()) == family.df:
            step = fibre.smooth(fibre.observed - fibre.expected)
            if fibre.expected @ step**2 < 1e-3:
                return large_sparse_p(fibre, observed, power)
    return None


def _has_fine_scores(fibre: Fibre) -> bool:
    """Whether scores are so finely graded that hardly another table shares their sums."""
    if isinstance(fibre.design, CornerDesign) or len(fibre.cells) > MAX_LATTICE_CELLS:
        return False
    if not fibre.whole:
        return False
    basis = fibre.short_basis
    return basis is None or np.abs(basis).max(initial=0) > _FINEST_SCORE


def _unless_stuck(
    p: PValue, family: Family, power: float, larger: Family | None, simulation: Simulation
) -> PValue:
    if p is conditional.STUCK and not isinstance(family.design, CornerDesign):
        return _bootstrapped(family, power, larger, simulation)
    return p


def _bootstrapped(
    family: Family, power: float, larger: Family | None, simulation: Simulation
) -> PValue:
    if bootstrap_cost(family, larger) > MAX_REFIT_COST:
        return TOO_LARGE
    return bootstrap_p(family, power, larger, simulation)


def _gain(fibre: Fibre, larger: Family, df: int) -> Statistic:
    """The cheaper way to the fall in G² of many tables."""
    ways: list[Statistic] = [_RefittedGain(fibre, larger)]
    if larger.loglinear:
        ways.append(LikelihoodGain(fibre, larger.design, coarse=df < SMOOTH_FROM_DF))
    return min(ways, key=lambda way: way.cost)


class _RefittedGain:
    """The fall in G², by refitting the larger model."""

    def __init__(self, fibre: Fibre, larger: Family) -> None:
        self._fibre, self._larger = fibre, larger
        self._g2 = Divergence(fibre, 0)
        self.cost = refit_cost(larger)

    def __call__(self, tables: Integers) -> Floats:
        gains = self._g2(tables)
        for row, counts in enumerate(tables):
            table = self._larger.table.with_counts(self._fibre.spread(counts))
            try:
                gains[row] -= self._larger.refit(table).g2
            except ConvergenceError:
                gains[row] = np.inf
        return gains
