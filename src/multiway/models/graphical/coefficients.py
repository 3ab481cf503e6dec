"""The coefficients of a wide hierarchical fit: its prime components' less its separators'."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import cast

import numpy as np

from multiway.arrays import Axes, Floats, Integers
from multiway.inference.sampling import total_covariance
from multiway.models.contrasts import effect_terms, effects
from multiway.models.graphical.product import ProductFamily
from multiway.results.estimate import Estimates
from multiway.solvers.designs.corner import CornerDesign
from multiway.solvers.estimable import undetermined
from multiway.solvers.graphs.factorisation import Block
from multiway.solvers.graphs.junction import Product
from multiway.tables.storage import Listed

_INFLUENCE_ENTRIES = 2**22  # records × coefficients held at a time
_MOST_COEFFICIENTS_AT_A_TIME = 64


class _Part:
    """The coefficients of one block's own distribution, with their variances in one record."""

    def __init__(self, family: ProductFamily, block: Block, sign: int, coding: str) -> None:
        self.sign, design = sign, block.design
        self._design = design
        shares = block.part_of(family.plan.tree, family.product.margins)
        self._product = Product.of_margins(design.tree, shares)
        margin = family.fitted.margin([family.table.variables[axis] for axis in design.axes])
        occupied = [family.occupied[axis] for axis in design.axes]
        self.names, matrix = effects(margin, cast(CornerDesign, design), coding, occupied)
        terms = effect_terms(design.generators, coding, occupied)
        self.terms = [tuple(design.axes[i] for i in term) for term in terms]
        parameters, null_space = design.parameters(self._product)
        steps = design.information(self._product).inverse() @ matrix.T
        self.values, self.variances = matrix @ parameters, np.einsum("ij,ji->i", matrix, steps)
        lost = undetermined(matrix, null_space)
        self.values[lost] = self.variances[lost] = np.nan
        self._steps = steps if family.table.weighted else None

    def influence(self, codes: Integers, wanted: Integers) -> Iterator[Floats]:
        """How records move some coefficients through each clique; not at all where they skip it."""
        assert self._steps is not None
        tree, start = self._design.tree, 0
        for clique, columns, shares in zip(
            tree.cliques, self._design.columns(), self._product.margins, strict=True
        ):
            by_cell = columns @ self._steps[start : start + columns.shape[1], wanted]
            by_cell -= shares.reshape(-1) @ by_cell
            start += columns.shape[1]
            answers = codes[list(clique)]
            cells = np.ravel_multi_index(tuple(answers), tree.sizes(clique), mode="clip")
            cells[answers.min(axis=0) < 0] = len(by_cell)
            yield np.vstack([self.sign * by_cell, np.zeros(len(wanted))]).take(cells, axis=0)


class WideCoefficients:
    """Each coefficient, and its variance, is the signed sum of those of the parts that hold it."""

    def __init__(self, family: ProductFamily, coding: str) -> None:
        self._family = family
        self._parts = [_Part(family, block, 1, coding) for block in family.plan.blocks]
        separators = (block.saturated_on_given() for block in family.plan.blocks if block.given)
        self._parts += [_Part(family, block, -1, coding) for block in separators]
        terms = {n: t for part in self._parts for n, t in zip(part.names, part.terms, strict=True)}
        self._terms = dict(sorted(terms.items(), key=lambda item: (len(item[1]), item[1])))

    @cached_property
    def _places(self) -> list[Integers]:
        """For each part, where its coefficients stand among all."""
        place = {name: i for i, name in enumerate(self._terms)}
        return [np.array([place[name] for name in part.names]) for part in self._parts]

    def estimates(self, level: float) -> Estimates:
        """With design-based errors if the records have weights."""
        family = self._family
        values, variances = np.zeros((2, len(self._terms)))
        for part, places in zip(self._parts, self._places, strict=True):
            values[places] += part.sign * part.values
            variances[places] += part.sign * part.variances
        values[0] += math.log(family.n)
        variances[0] -= sum(part.sign for part in self._parts) - 1  # unconnected parts share n
        variances /= self._answering() if family.table.incomplete else family.n
        if family.table.weighted:
            variances[0] -= 1 / family.n  # the weights are scaled to a fixed total
            variances = np.where(np.isnan(variances), np.nan, self._design_based(variances))
        errors = np.sqrt(np.maximum(variances, 0))
        values[np.isnan(errors)] = np.nan
        names = list(self._terms)
        return Estimates.wald("Coefficients", names, values, errors, level, family.interval_df)

    def _design_based(self, simple: Floats) -> Floats:
        """The sandwich. With gaps, its ratio to a simple sample's scales the variances given."""
        family = self._family
        if family.table.storage.lazy:
            return simple * family.design_effect()
        rows, total = family.rows, family.rows.amounts.sum()
        width = min(max(_INFLUENCE_ENTRIES // len(rows.amounts), 1), _MOST_COEFFICIENTS_AT_A_TIME)
        sandwich, spread = np.empty((2, len(simple)))
        for start in range(0, len(simple), width):
            some = slice(start, min(start + width, len(simple)))
            influence = self._influence(rows, some)
            influence -= rows.amounts @ influence / total
            sandwich[some] = total_covariance(rows, influence).diagonal() / total**2
            spread[some] = rows.amounts @ influence**2 / (total * family.n)
        if not family.table.incomplete:
            return sandwich
        return simple * np.divide(sandwich, spread, np.ones(len(simple)), where=spread > 0)

    def _influence(self, rows: Listed, some: slice) -> Floats:
        influence = np.zeros((len(rows.amounts), some.stop - some.start))
        for part, places in zip(self._parts, self._places, strict=True):
            if len(wanted := np.flatnonzero((some.start <= places) & (places < some.stop))):
                influence[:, places[wanted] - some.start] += sum(part.influence(rows.codes, wanted))
        return influence

    def _answering(self) -> Floats:
        """For each coefficient, the fewest records that answer a generator containing its term."""
        family = self._family
        generators = family.plan.generators
        holding = defaultdict(list)
        for axes, counts in zip(generators, family.table.storage.margins(generators), strict=True):
            for axis in axes:
                holding[axis].append((set(axes), counts.sum() * family.scale))

        def fewest(term: Axes) -> float:
            return min(n for axes, n in holding[term[0]] if axes.issuperset(term)) or math.nan

        return np.array([fewest(term) if term else family.n for term in self._terms.values()])
