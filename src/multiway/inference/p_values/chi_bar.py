"""The chi-bar-squared distribution: a mixture of chi-squared ones, as arises under inequalities."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from multiway.arrays import Floats, Integers
from multiway.inference.delta import whitener
from multiway.results.p_value import PValue

_MOST_PAIRS = 5_000
_FEWEST_PAIRS = 50
_WORK = 10**9  # constraints cubed, over all projections
_NO_DEPARTURE = 1e-7


@dataclass(frozen=True)
class ChiBar:
    """How many of some inequalities bind when a normal vector is projected on their cone.

    Attributes:
        binding: the number for each simulated vector (first row) and its opposite (second).
        rank: the number of independent inequalities.
    """

    binding: Integers
    rank: int
    seed: int

    @classmethod
    def of(cls, covariance: Floats, seed: int) -> "ChiBar":
        """For the cone where estimates with this covariance are all at least zero."""
        from scipy.optimize import nnls

        root = whitener(covariance).T @ covariance
        rank, size = root.shape
        if not rank:
            return cls(np.zeros((2, 1), dtype=int), 0, seed)
        lengths = np.linalg.norm(root, axis=0)
        root = np.ascontiguousarray(root[:, lengths > 0] / lengths[lengths > 0])
        pairs = 1 if rank == 1 else int(np.clip(_WORK / size**3, _FEWEST_PAIRS, _MOST_PAIRS))
        normals = np.random.default_rng(seed).normal(size=(pairs, rank))
        # The multipliers of the projection solve a non-negative least-squares problem.
        binding = [
            np.count_nonzero(nnls(root, normal, maxiter=30 * size)[0] > 1e-10)
            for normal in np.vstack([normals, -normals])
        ]
        return cls(np.minimum(binding, rank).reshape(2, pairs), rank, seed)

    def tail(self, statistic: float, df: Integers) -> PValue:
        """The chance of reaching `statistic`, given its df for each entry of `binding`."""
        if statistic <= _NO_DEPARTURE:
            return PValue(1.0, "chi-bar-squared")
        tails = np.where(df > 0, chdtrc(np.maximum(df, 1), statistic), 0.0).mean(axis=0)
        if len(tails) == 1:
            return PValue(float(tails[0]), "chi-bar-squared")
        error = float(tails.std() / np.sqrt(len(tails)))
        method = "chi-bar-squared, with simulated weights"
        return PValue(float(tails.mean()), method, error, df.size, self.seed)
