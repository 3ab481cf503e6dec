"""A wide fit seen on a few of its variables."""

import math
from functools import cached_property

import numpy as np
from scipy.special import chdtrc

from multiway.arrays import Floats
from multiway.errors import UnsupportedError
from multiway.inference.p_values.cell_tests import CellScores, conservative_p, normal_p
from multiway.inference.p_values.trust import trusts_chi_squared
from multiway.inference.sampling import design_effect
from multiway.limits import MAX_CELLS, check_limit
from multiway.models.graphical.product import ProductFamily
from multiway.results.family import Family
from multiway.results.p_value import PValue
from multiway.solvers.graphs.factorisation import Block
from multiway.solvers.graphs.junction import Product
from multiway.solvers.margins import ratio
from multiway.tables.storage import MISSING
from multiway.tables.table import Table

MAX_MARGIN_CELLS = 4_096
"""Cells of a margin whose residuals are standardised and tested."""

_NO_VARIANCE = 1e-7


class MarginFamily(Family):
    """An observed margin beside the same margin of a larger fit.

    The fit follows the margin as far as the model's terms reach it. The covariance of the
    residuals allows for that, and `df` is its rank.
    """

    def __init__(self, whole: ProductFamily, table: Table) -> None:
        self._whole, self.table = whole, table
        self._axes = whole.table.axes(table.variables)
        self.fitted = table.with_counts(whole.product.margin(self._axes) * table.n)

    @cached_property
    def _hat(self) -> Floats:
        """The projection of the cells' indicators on the model, on the scale of the residuals."""
        from multiway.solvers.graphs.junction_gaps import Propagation

        whole, size = self._whole, self.table.size
        tree = whole.plan.tree
        held = sum(math.prod(tree.sizes(clique)) for clique in tree.cliques)
        limit = min(MAX_MARGIN_CELLS, max(2 * MAX_CELLS // held, 4))
        check_limit("cells in a margin that is tested", size, limit, "choose fewer variables")
        codes = np.full((len(tree.shape), size), MISSING, dtype=np.int16)
        codes[list(self._axes)] = np.indices(self.table.shape).reshape(-1, size)
        propagation = Propagation(tree)
        joint = [
            propagation.run(whole.product, codes[:, [cell]], self._roots[[cell]])[1]
            for cell in range(size)
        ]
        hat = np.outer(self._roots, self._roots)
        for block in self._blocks_within_reach():
            hat += self._projection(block, joint)
            if block.given:
                hat -= self._projection(block.saturated_on_given(), joint)
            else:
                hat -= np.outer(self._roots, self._roots)
        return hat

    def _blocks_within_reach(self) -> list[Block]:
        """The blocks that the margin's variables descend from; the others have no say in it."""
        wanted, blocks = set(self._axes), []
        for block in reversed(self._whole.plan.blocks):
            inside = {axis for clique in block.cliques for axis in clique}
            if wanted & (inside - set(block.given)):
                wanted |= inside
                blocks.append(block)
        return blocks

    def _projection(self, block: Block, joint: list[list[Floats]]) -> Floats:
        tree, design = self._whole.plan.tree, block.design
        shares = block.part_of(tree, self._whole.product.margins)
        by_clique = zip(*(block.part_of(tree, tables) for tables in joint), strict=True)
        moments = [np.reshape(tables, (len(joint), -1)) for tables in by_clique]
        if block.is_saturated:
            return ratio(moments[0], shares[0].reshape(-1)) @ moments[0].T
        scores = np.hstack(list(map(np.matmul, moments, design.columns())))
        return scores @ design.information(Product.of_margins(design.tree, shares)).solve(scores.T)

    @cached_property
    def _roots(self) -> Floats:
        return np.sqrt(self.expected / self.table.n, dtype=float)

    @cached_property
    def _covariance(self) -> Floats:
        """Of the Pearson residuals. The fit also saw the records that this margin leaves out."""
        total = np.outer(self._roots, self._roots)
        followed = (self._hat - total) * self.table.n / self._whole.n
        return np.diag(self.face.astype(float)) - total - followed

    @cached_property
    def _weights(self) -> Floats:
        values = np.linalg.eigvalsh(self._covariance)
        return values[values > _NO_VARIANCE].astype(float)

    @property
    def df(self) -> int:  # type: ignore[override]
        """The directions in which the margin can depart from the fit."""
        return len(self._weights)

    @property
    def n_parameters(self) -> int:  # type: ignore[override]
        """The directions in which it cannot."""
        return int(self.face.sum()) - self.df

    def leverage(self) -> Floats:
        return self._hat.diagonal().copy()

    def residual_variance(self) -> Floats:
        variance = self._covariance.diagonal()
        return np.where(variance > _NO_VARIANCE, variance, 0.0) * self.design_effect()

    def design_effect(self) -> float:
        return design_effect(self.table)

    def p_value(self, power: float) -> PValue:
        """The statistic is a weighted sum of chi-squareds, matched here on three moments."""
        if not self.df:
            return PValue.chi_squared(0, 0)
        if not trusts_chi_squared(self.expected[self.face] / self.design_effect(), self.df, power):
            return PValue(None, "the margin is too sparse for chi-squared")
        first, second, third = (float((self._weights**k).sum()) for k in (1, 2, 3))
        df = second**3 / third**2
        statistic = (self.divergence(power) / self.design_effect() - first) * second / third + df
        return PValue(float(chdtrc(df, max(statistic, 0))), "chi-squared, scaled for the margin")

    def cell_p_values(self) -> Floats:
        face, effect = self.face, self.design_effect()
        scores = CellScores(self.expected[face] / effect, self.residual_variance()[face] / effect)
        p_values = np.ones(len(face))
        observed = self.observed[face] / effect
        if self.df and trusts_chi_squared(scores.expected, self.df):
            p_values[face] = normal_p(scores, observed, len(observed), self.df)
        else:
            p_values[face] = conservative_p(scores, observed)
        return p_values

    def refit(self, table: Table) -> Family:
        raise UnsupportedError("a margin of a wide fit cannot be refitted alone")

    def nested_p_value(self, larger: Family, df: int) -> PValue:
        return PValue(None, "compare the wide fits, not their margins")
