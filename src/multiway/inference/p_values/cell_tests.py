"""Which cells differ from a model, allowing for having looked at all of them.

A cell's p-value is the chance, under the model, that the most unusual cell is as unusual as it.
"""

import numpy as np
from scipy.special import chdtrc, ndtr, pdtr, pdtrc

from multiway.arrays import Floats, Integers
from multiway.inference.p_values import conditional
from multiway.inference.p_values.monte_carlo import Simulation, with_ties
from multiway.solvers.divergence import divergence_terms
from multiway.solvers.fibres.direct_draws import DirectSampler
from multiway.solvers.fibres.fibre import Fibre

MAX_SIMULATED_CELLS = 5_000
"""Cells with a positive fit for which the most unusual cell is simulated."""

_WORK = 4 * 10**5
_NORMAL_FROM = 10  # the variance of a count from which its score is close to normal
_EXACT_FIT = 1e-9


class CellScores:
    """Adjusted residuals with their skewness taken out, so that small cells do not dominate.

    The score is the deviance residual of a Poisson count that has the same adjusted residual
    and about the same skewness. As a statistic of tables it gives the largest score of each.
    """

    def __init__(self, expected: Floats, variance: Floats) -> None:
        self.expected = expected
        self.variance = np.where(variance > _EXACT_FIT, variance, 0)
        free = np.maximum(self.variance, 0.05)
        # Fitting evens out the skewness of a large count, but a small one stays coarse.
        spread = expected * free
        self._means = spread / free ** (4 * spread / (spread + 5))
        deviations = np.sqrt(expected * np.where(self.variance > 0, self.variance, np.inf))
        self._scales = np.sqrt(self._means) / deviations
        self.cost = len(expected) / 3

    def of(self, counts: Floats | Integers) -> Floats:
        """The size of each cell's score."""
        matched = np.maximum(self._means + (counts - self.expected) * self._scales, 0)
        return np.sqrt(np.maximum(divergence_terms(matched, self._means, 0), 0))

    def __call__(self, tables: Integers) -> Floats:
        return self.of(tables).max(axis=1)


def normal_p(scores: CellScores, counts: Floats, tests: int, df: int) -> Floats:
    """For a dense table: the smaller of Šidák's bound for `tests` cells and Scheffé's."""
    values = scores.of(counts)
    return np.minimum(_sidak(2 * ndtr(-values), tests), chdtrc(df, values**2))


def conservative_p(scores: CellScores, counts: Floats) -> Floats:
    """Šidák's bound, with Poisson tails for small cells; fitting only narrows those tails."""
    expected = scores.expected
    above = np.where(counts >= 1, pdtrc(np.maximum(np.floor(counts) - 1, 0), expected), 1)
    tails = np.minimum(above, pdtr(np.ceil(counts), expected))
    large = expected * scores.variance >= _NORMAL_FROM
    tails = np.where(large | (scores.variance == 0), ndtr(-scores.of(counts)), tails)
    return _sidak(2 * tails, len(expected))


def conditional_cell_p(fibre: Fibre, scores: CellScores, simulation: Simulation) -> Floats | None:
    """From the distribution of the largest score on the fibre; None if that is out of reach."""
    if not fibre.whole or len(fibre.cells) > MAX_SIMULATED_CELLS:
        return None
    observed = np.array([with_ties(score) for score in scores.of(fibre.counts).tolist()])
    if (tables := conditional.small_fibre(fibre, scores)) is not None:
        return _tail(scores(tables), conditional.chances(fibre, tables), observed)
    largest = _simulated_largest(fibre, scores, simulation)
    if largest is None:
        return None
    floor = 1 / (len(largest) + 1)
    p = np.minimum(floor + _tail(largest, np.full(len(largest), floor), observed), 1)
    beyond = observed > largest.max()
    return np.where(beyond, np.minimum(p, conservative_p(scores, fibre.observed)), p)


def _simulated_largest(fibre: Fibre, scores: CellScores, simulation: Simulation) -> Floats | None:
    rng = np.random.default_rng(simulation.seed)
    if conditional.has_direct_draws(fibre):
        sampler = DirectSampler(fibre)
        size = simulation.size(sampler.cost + scores.cost, _WORK)
        sampler.prepare(size)
        return scores(sampler(rng, size))
    if len(fibre.cells) >= conditional.SLOW_CHAIN_CELLS:
        return None
    from multiway.inference.p_values.chain_p import run_chain

    if (chain := conditional.moving_chain(fibre)) is None:
        return None
    size = simulation.size(chain.sweep + scores.cost, 3 * _WORK)
    run = run_chain(chain, scores, size, rng, simulation)
    return run.statistics if run.mixed else None


def _tail(values: Floats, weights: Floats, thresholds: Floats) -> Floats:
    """The weight of the values that reach each threshold."""
    order = np.argsort(-values)
    reached = np.searchsorted(-values[order], -thresholds, side="right")
    return np.minimum(np.append(0, weights[order].cumsum())[reached], 1)


def _sidak(p: Floats, tests: int) -> Floats:
    with np.errstate(divide="ignore"):
        return -np.expm1(tests * np.log1p(-np.minimum(p, 1)))
