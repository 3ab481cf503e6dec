"""Marginal likelihoods of multinomial counts under Dirichlet priors."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln, gammaln

from multiway.arrays import Floats
from multiway.solvers.graphs.edge_scores import EdgeTables


def log_rising(start: ArrayLike, steps: ArrayLike) -> Floats:
    """log Γ(start + steps) / Γ(start), which keeps its digits for a huge start."""
    some = np.greater(steps, 0)
    steps = np.where(some, steps, 1)
    return np.where(some, gammaln(steps) - betaln(start, steps), 0.0)


def log_evidence(counts: Floats, prior: float, cells: float | None = None) -> Floats:
    """The log chance of the records along the last axis, with `prior` for each cell.

    Give the number of `cells` if `counts` omits empty ones.
    """
    total = prior * (counts.shape[-1] if cells is None else cells)
    return log_rising(prior, counts).sum(axis=-1) - log_rising(total, counts.sum(axis=-1))


@dataclass(frozen=True)
class HyperDirichlet:
    """Twice the log Bayes factor of an edge, when every clique's prior totals `records`."""

    records: float

    def __call__(self, tables: EdgeTables) -> Floats:
        # The four margins' terms for their totals are equal, and cancel.
        def cell_terms(counts: Floats, cells: Floats) -> Floats:
            prior = (self.records / cells)[:, None]
            return log_rising(prior, counts.reshape(len(cells), -1)).sum(axis=1)

        counts, (strata, rows, columns) = tables.counts, tables.sizes.T
        joined = cell_terms(counts, strata * rows * columns)
        joined += cell_terms(counts.sum(axis=(2, 3)), strata)
        apart = cell_terms(counts.sum(axis=3), strata * rows)
        return 2 * (joined - apart - cell_terms(counts.sum(axis=2), strata * columns))
