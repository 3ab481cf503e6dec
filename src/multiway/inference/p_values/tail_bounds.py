"""Rigorous upper bounds on the p-value of G², which settle a clear misfit without simulation."""

import math

import numpy as np
from scipy.special import betaln, gammaln, logsumexp, xlogy

from multiway.arrays import Floats, Integers, Shape
from multiway.inference.p_values.monte_carlo import UpperBound
from multiway.results.p_value import PValue, chi_squared_tail
from multiway.solvers.divergence import divergence_terms
from multiway.solvers.fibres.fibre import Fibre
from multiway.solvers.fibres.lattice import echelon

_DECISIVE = 1e-4  # the least p-value that a default simulation can show
_MOST_DF = 60
_MOST_TERMS = 10**6
_CLIMBS = 100
_METHOD = "upper bound"


def multinomial_bound(g2: float, cells: int) -> PValue | None:
    """A bound for any model of a multinomial sample, if it is decisive.

    G² is at most the divergence from the true probabilities, half of which has a moment
    generating function below that of a gamma variable of shape `cells` - 1 (Agrawal's bound).
    """
    half, shape = g2 / 2, cells - 1
    if not 0 < shape < half < math.inf:
        return None
    return _if_decisive(shape - half + shape * math.log(half / shape))


def mixture_bound(gain: float, classes: int, sizes: Shape, groups: Floats) -> PValue | None:
    """A bound for the fall in G² to a latent class model from any within it, if it is decisive.

    The chance is at most exp(−gain / 2) times the sum, over all samples, of the greatest likelihood
    (Shtarkov's sum). Were the classes seen, that sum would be no smaller, and would factor into
    multinomial ones: for the classes in each of `groups`, and for each item in each class.
    """

    def log_sum(levels: Floats | int, records: Floats | float) -> float:
        """The worst regret of Jeffreys' prior, which is at least the log of a multinomial's sum."""
        return float(np.sum(betaln(0.5, records) - betaln(levels / 2, records)))

    answers = classes * log_sum(np.array(sizes, dtype=float), groups.sum())
    return _if_decisive(log_sum(classes, groups) + answers - gain / 2)


def fibre_bound(fibre: Fibre, g2: float) -> PValue | None:
    """A bound given the sufficient statistics, if it is decisive; far sharper for few df.

    A table's weight is its Poisson chance at the fit. The weight of all tables is at least that
    of a central one. Chernoff's method bounds the weight of those with a large G²: `df` cells
    determine a table, so their factors are summed and the other cells' are maximised.
    """
    if fibre.df > _MOST_DF or fibre.n * len(fibre.cells) > _MOST_TERMS:
        return None
    if (chi_squared_tail(g2, fibre.df) or 0) > _DECISIVE**2 or fibre.short_basis is None:
        return None
    order = np.argsort(fibre.expected)
    basis = echelon(fibre.short_basis[:, order])
    if basis is None:
        return None
    expected, counts = fibre.expected[order, None], np.arange(fibre.n + 1.0)
    kept = min(2 * fibre.df / g2, 1)
    factors = xlogy(counts, counts) - counts - gammaln(counts + 1)
    factors = factors - kept * divergence_terms(counts, expected, 0) / 2
    by_cell, free = factors.max(axis=1), (basis != 0).argmax(axis=1)
    by_cell[free] = logsumexp(factors[free], axis=1)
    centre = _central_table(fibre, fibre.short_basis)
    weight = (xlogy(centre, fibre.expected) - fibre.expected - gammaln(centre + 1)).sum()
    return _if_decisive(by_cell.sum() - (1 - kept) * g2 / 2 - weight)


def _central_table(fibre: Fibre, basis: Integers) -> Integers:
    """A probable table of the fibre, by greedy steps from the data."""
    steps = np.concatenate([multiple * basis for multiple in (0, 1, -1, 4, -4, 16, -16)])
    table = fibre.counts
    for _ in range(_CLIMBS):
        near = table + steps
        near = near[(near >= 0).all(axis=1)]
        best = fibre.log_weights(near).argmax()
        if (near[best] == table).all():
            break
        table = near[best]
    return table


def _if_decisive(log_bound: float) -> PValue | None:
    decisive = log_bound <= math.log(_DECISIVE)
    return UpperBound(math.exp(log_bound), _METHOD) if decisive else None
