"""G² of many hierarchical models of one table, sharing the work that they have in common."""

import math
from collections.abc import Sequence

from scipy.special import xlogy

from multiway.arrays import Axes, Floats, Mask
from multiway.solvers.divergence import divergence
from multiway.solvers.loglinear.hierarchical import fit_hierarchical
from multiway.solvers.loglinear.hypergraph import count_parameters, peel
from multiway.solvers.margins import spread_margin

_KEPT_CELLS = 2**23


class ModelScores:
    """A model's log-likelihood is its core's plus one term for each leaf; each is found once."""

    def __init__(self, counts: Floats, allowed: Mask | None = None) -> None:
        self._counts, self._allowed = counts, allowed
        self._margins: dict[Axes, Floats] = {}
        self._saturated: dict[Axes, float] = {}
        self._cores: dict[frozenset[Axes], tuple[float, int]] = {}
        self._occupied = tuple(int((self.margin((a,)) > 0).sum()) for a in range(counts.ndim))

    def g2(self, generators: Sequence[Axes]) -> float:
        """G² on the margin of the axes that the generators name."""
        if self._allowed is not None:
            return self._fitted(generators)[0]
        core, leaves = peel(generators)
        loglik = self._loglik(_union(core)) - (self._fitted(core)[0] / 2 if core else 0)
        loglik += sum(self._loglik(axes) - self._loglik(separator) for axes, separator in leaves)
        return max(2 * (self._loglik(_union(generators)) - loglik), 0.0)

    def n_parameters(self, generators: Sequence[Axes]) -> int:
        """The parameters that AIC and BIC charge for."""
        if self._allowed is not None:
            return self._fitted(generators)[1]
        return count_parameters(self._occupied, generators)

    def margin(self, axes: Axes) -> Floats:
        """The margin, summed from the smallest one at hand."""
        if axes in self._margins:
            return self._margins[axes]
        holders = (table for kept, table in self._margins.items() if set(axes).issubset(kept))
        margin = spread_margin(min(holders, key=lambda t: t.size, default=self._counts), axes)
        if sum(table.size for table in self._margins.values()) > _KEPT_CELLS:
            self._margins.clear()
        self._margins[axes] = margin
        return margin

    def _loglik(self, axes: Axes) -> float:
        """Σ n log n over a margin."""
        if axes not in self._saturated:
            margin = self.margin(axes)
            self._saturated[axes] = float(xlogy(margin, margin).sum())
        return self._saturated[axes]

    def _fitted(self, generators: Sequence[Axes]) -> tuple[float, int]:
        key = frozenset(generators)
        if key not in self._cores:
            axes = _union(generators)
            counts, allowed = self.margin(axes), self._allowed
            if allowed is not None and math.prod(counts.shape) < allowed.size:
                allowed = spread_margin(allowed.astype(float), axes) > 0
            expected, _, n_parameters = fit_hierarchical(counts, generators, allowed)
            self._cores[key] = divergence(counts, expected), n_parameters
        return self._cores[key]


def _union(generators: Sequence[Axes]) -> Axes:
    return tuple(sorted({axis for axes in generators for axis in axes}))
