"""A model as a chain of blocks, each a small hierarchical model given some earlier variables.

The blocks of an undirected model are its prime components, each given its separator. Those of a
chain graph are its chain components, each given its parents.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from multiway.arrays import Axes, Floats, Shape
from multiway.solvers.designs.corner import CornerDesign
from multiway.solvers.graphs.junction import JunctionTree, Product
from multiway.solvers.graphs.junction_design import TreeDesign
from multiway.solvers.loglinear.hierarchical import fit_hierarchical
from multiway.solvers.loglinear.hypergraph import count_parameters
from multiway.solvers.margins import margin, ratio

# Up to this size a component is fitted faster as one array than clique by clique.
_MOST_CELLS_IN_ONE_ARRAY = 2**13


class Block:
    """A hierarchical model on some cliques, of which the margin on `given` is not its business."""

    def __init__(
        self, cliques: Sequence[Axes], generators: Sequence[Axes], given: Axes, shape: Shape
    ) -> None:
        self.cliques, self.generators, self.given = cliques, generators, given
        self._shape = shape
        self.is_saturated = len(generators) == 1

    @cached_property
    def design(self) -> TreeDesign:
        """The block's own tree and design."""
        return TreeDesign(JunctionTree(self.cliques, self._shape), self.generators)

    def saturated_on_given(self) -> "Block":
        """The saturated model of the variables that are given."""
        return Block([self.given], [self.given], (), self._shape)

    def part_of(self, tree: JunctionTree, tables: Sequence[Floats]) -> list[Floats]:
        """The block's clique tables, from those of the whole tree."""
        cliques = self.cliques if self.is_saturated else self.design.tree.cliques
        return [tree.margin_of(tables, clique) for clique in cliques]

    def fit(self, counts: list[Floats]) -> tuple[list[Floats], int]:
        """The fitted counts of the cliques, and the rank of the design on the facial set."""
        if self.is_saturated:
            return counts, int(np.count_nonzero(counts[0]))
        design, total = self.design, counts[0].sum()
        tree, axes = design.tree, design.axes
        if len(tree) > 1 and math.prod(tree.sizes(axes)) > _MOST_CELLS_IN_ONE_ARRAY:
            face, rank = design.facial_set(counts)
            return [table * total for table in design.fit(counts, face).margins], rank
        # Any table with the cliques' margins has the same fit.
        whole = (
            counts[0] if len(tree) == 1 else Product.of_margins(tree, counts).margin(axes) * total
        )
        fitted, rank, _ = fit_hierarchical(np.ascontiguousarray(whole), design.generators)
        return [margin(fitted, tuple(map(axes.index, clique))) for clique in tree.cliques], rank


class Factorisation:
    """Blocks, and a junction tree that holds each of their cliques."""

    is_loglinear = True

    def __init__(self, tree: JunctionTree, blocks: Sequence[Block]) -> None:
        self.tree, self.blocks = tree, blocks

    @cached_property
    def generators(self) -> list[Axes]:
        """Those of all blocks."""
        return sorted({axes for block in self.blocks for axes in block.generators})

    def n_parameters(self, shape: Shape) -> int:
        """The dimension of the model with this many levels of each variable."""
        return 1 + sum(
            (
                math.prod(shape[axis] for axis in block.generators[0])
                if block.is_saturated
                else count_parameters(shape, block.generators)
            )
            - math.prod(shape[axis] for axis in block.given)
            for block in self.blocks
        )

    def solve(self, counts: Sequence[Floats]) -> tuple[Product, int]:
        """The fit to the counts of the tree's cliques, and its rank."""
        fits, rank = [], 1
        for block in self.blocks:
            fitted, block_rank = block.fit(block.part_of(self.tree, counts))
            fits.append(fitted)
            rank += block_rank - int(np.count_nonzero(self.tree.margin_of(counts, block.given)))
        return self._joined(fits), rank

    def improve(self, product: Product, counts: Sequence[Floats]) -> Product:
        """A step from `product` towards the fit to `counts`, which is all that EM needs."""
        fits = []
        for block in self.blocks:
            tables = block.part_of(self.tree, counts)
            if not block.is_saturated:
                tree = block.design.tree
                start = Product.of_margins(tree, block.part_of(self.tree, product.margins))
                targets = [tree.margin_of(tables, axes) for axes in block.generators]
                targets = [target / target.sum() for target in targets]
                tables = block.design.sweep(start, targets)[0].margins
            fits.append(tables)
        return self._joined(fits)

    def _joined(self, fits: list[list[Floats]]) -> Product:
        tables: dict[Axes, Floats] = {}
        for block, fitted in zip(self.blocks, fits, strict=True):
            cliques = block.cliques if block.is_saturated else block.design.tree.cliques
            tables.update(zip(cliques, fitted, strict=True))
        return Product.of_margins(self.tree, [tables[clique] for clique in self.tree.cliques])


class ChainFactorisation(Factorisation):
    """Blocks whose given variables need not be joined by an earlier block."""

    is_loglinear = False

    def _joined(self, fits: list[list[Floats]]) -> Product:
        factors = []
        for block, fitted in zip(self.blocks, fits, strict=True):
            tree = block.design.tree
            if len(tree) == 1:
                factors.append((tree.cliques[0], _conditional(block, fitted[0])))
            else:
                own = Product.of_margins(tree, fitted)
                given = own.margin(block.given)
                factors += [*own.factors, (block.given, ratio(np.ones(given.shape), given))]
        return Product.of_factors(self.tree, factors)


def _conditional(block: Block, fitted: Floats) -> Floats:
    """A block's probabilities given each combination, also one that no record has.

    There the block's terms decide where they can, and otherwise its margin stands in.
    """
    tree, (axes,) = block.design.tree, block.cliques
    unseen = tree.summed(fitted, axes, block.given) == 0
    if unseen.any() and not block.is_saturated:
        design, face = CornerDesign(fitted.shape, block.design.generators), fitted > 0
        logs = np.log(np.where(face, fitted, 1)).reshape(-1)
        implied = np.exp(design.apply(design.span(face.reshape(-1)).coordinates(logs)))
        implied = implied.reshape(fitted.shape)
        for generator in set(block.generators) - {block.given}:
            implied = implied * (tree.summed(fitted, axes, generator) > 0)
        fitted = np.where(unseen, implied, fitted)
        unseen = tree.summed(fitted, axes, block.given) == 0
    responses = tuple(axis for axis in axes if axis not in block.given)
    fitted = np.where(unseen, tree.summed(fitted, axes, responses), fitted)
    return ratio(fitted, tree.summed(fitted, axes, block.given))


def prime_components(tree: JunctionTree, generators: Sequence[Axes]) -> list[Block]:
    """Cut a tree that covers the generators at every separator that lies within one of them."""
    touching = defaultdict(list)
    for axes in generators:
        for axis in axes:
            touching[axis].append(frozenset(axes))
    first: list[int] = []
    members = defaultdict(list)
    for number, separator in enumerate(tree.separators):
        cut = not separator or any(axes.issuperset(separator) for axes in touching[separator[0]])
        first.append(number if cut else first[tree.parents[number]])
        members[first[-1]].append(tree.cliques[number])

    known = set(generators)
    blocks = []
    for number, cliques in members.items():
        own = cliques
        if len(cliques) > 1 or cliques[0] not in known:
            inside = {axis for clique in cliques for axis in clique}
            parts = {axes & inside for axis in inside for axes in touching[axis]}
            own = sorted(tuple(sorted(a)) for a in parts if not any(a < b for b in parts))
        blocks.append(Block(cliques, own, tree.separators[number], tree.shape))
    return blocks
