"""Fitted counts held as a product of clique tables."""

import numpy as np

from multiway.arrays import Axes, Floats, Integers
from multiway.solvers.graphs.junction import JunctionTree, Product
from multiway.tables.storage import DROPPED, MISSING, Computed


class Cliques(Computed):
    """A total shared out by a distribution; the variables outside `axes` are summed out."""

    def __init__(self, product: Product, total: float, axes: Axes | None = None) -> None:
        self._product, self._total = product, total
        self._axes = tuple(range(len(product.tree.shape))) if axes is None else axes
        self.shape = product.tree.sizes(self._axes)

    def margin(self, axes: Axes) -> "Cliques":
        return Cliques(self._product, self._total, tuple(self._axes[axis] for axis in axes))

    def _all_counts(self) -> Floats:
        return np.ascontiguousarray(self._product.margin(self._axes) * self._total)

    def at(self, codes: Integers) -> Floats:
        product = self._product
        whole = np.full((len(product.tree.shape), codes.shape[1]), MISSING, dtype=codes.dtype)
        whole[list(self._axes)] = codes
        if len(self._axes) == len(whole):
            return self._total * np.exp(product.log_probability(whole))
        from multiway.solvers.graphs.junction_gaps import Propagation

        logs, _ = Propagation(product.tree).run(product, whole, np.ones(codes.shape[1]))
        return self._total * np.exp(logs)

    def recode(self, axis: int, new_codes: Integers) -> "Cliques":
        """The new coding is one more variable, which the old one determines."""
        tree, old, size = self._product.tree, self._axes[axis], int(new_codes.max()) + 1
        new = len(tree.shape)
        link = (old, new), 1.0 * (new_codes[:, None] == np.arange(size))
        cliques = [*(clique for clique in tree.cliques if clique != (old,)), link[0]]
        wider = JunctionTree(cliques, (*tree.shape, size))
        product = Product.of_factors(wider, [*self._product.factors, link])
        share = float(self._product.margin((old,))[new_codes != DROPPED].sum())
        axes = (*self._axes[:axis], new, *self._axes[axis + 1 :])
        return Cliques(product, self._total * share, axes)

    @property
    def total(self) -> float:
        return self._total
