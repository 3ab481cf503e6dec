"""Directed acyclic and chain graph models: each block of responses given its parents."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from multiway.arrays import Axes, Floats, Shape
from multiway.errors import UnsupportedError
from multiway.formula.chain_graph import ChainGraph
from multiway.formula.graphs import Names
from multiway.limits import MAX_CELLS, check_array, check_limit
from multiway.models.graphical.product import ProductFamily, is_wide, usable
from multiway.models.graphical.wide import ProductFit
from multiway.models.hierarchical import HierarchicalFamily
from multiway.results.estimate import Estimates
from multiway.results.family import Family
from multiway.results.notes import summed_out_notes
from multiway.solvers.designs.design import Design
from multiway.solvers.graphs import chordal
from multiway.solvers.graphs.factorisation import Block, ChainFactorisation, prime_components
from multiway.solvers.graphs.junction import JunctionTree
from multiway.solvers.margins import ratio
from multiway.tables.table import Table


def fit_directed(table: Table, graph: Any, *, blocks: Sequence[Names] | None = None) -> ProductFit:
    """Fit a `ChainGraph`, or a networkx graph that makes one. Other variables are summed out."""
    chain = graph if isinstance(graph, ChainGraph) else ChainGraph(graph, blocks)
    table.axes(chain.variables)
    in_graph = set(chain.variables)
    if notes := summed_out_notes(table.variables, in_graph):
        table = table.margin([name for name in table.variables if name in in_graph])
    if table.structural_zeros is not None:
        raise UnsupportedError("a directed graph cannot be fitted around structural zeros")
    if table.incomplete and not is_wide(table):
        notes.insert(0, table.notes[-1])
    table = usable(table)

    axes = table.axes(chain.variables)
    parts = [
        block
        for part in chain.components
        for block in _blocks(
            [tuple(sorted(axes[v] for v in clique)) for clique in chain.generators_of(part)],
            tuple(sorted(axes[vertex] for vertex in chain.parents_of(part))),
            table.shape,
        )
    ]
    tree = JunctionTree.covering((c for block in parts for c in block.cliques), table.shape)
    return ProductFit(chain, DirectedFamily(table, ChainFactorisation(tree, parts)), notes)


def _blocks(generators: list[Axes], parents: Axes, shape: Shape) -> list[Block]:
    """The prime components of one chain component, starting from its parents."""
    if len(generators) == 1:
        return [Block(generators, generators, parents, shape)]
    inside = set().union(*generators)
    cliques = chordal.triangulation(chordal.joined(generators, len(shape)), shape)
    cliques = [clique for clique in cliques if clique[0] in inside]
    cliques.sort(key=lambda clique: not set(parents) <= set(clique))
    blocks = prime_components(JunctionTree(cliques, shape), generators)
    if not parents:
        return blocks
    # One array for each block lets it extend to combinations of parents that no record has.
    merged = []
    for position, block in enumerate(blocks):
        whole = tuple(sorted(set().union(*block.cliques)))
        check_array(tuple(shape[axis] for axis in whole))
        if whole != parents:
            merged.append(
                Block([whole], block.generators, block.given if position else parents, shape)
            )
    return merged


def _responses(block: Block) -> frozenset[int]:
    return frozenset().union(*block.cliques) - set(block.given)


class DirectedFamily(ProductFamily):
    """A product of conditional distributions, each fitted on its own margin."""

    def contains(self, smaller: Family) -> bool | None:
        """Adding arrows to a directed acyclic graph gives a larger model."""
        if not isinstance(smaller, DirectedFamily):
            return None
        parents = {_responses(b): set(b.given) for b in self.plan.blocks if b.is_saturated}
        within = (
            _responses(block) in parents and parents[_responses(block)].issuperset(block.given)
            for block in smaller.plan.blocks
        )
        return all(within) or None

    def coefficients(self, coding: str, level: float) -> Estimates:
        """The loglinear terms of each block that involve a response: its logit coefficients."""
        names: list[str] = []
        columns = []
        for block in self.plan.blocks:
            variables = [self.table.variables[axis] for axis in block.design.axes]
            check_array(self.plan.tree.sizes(block.design.axes))
            local = HierarchicalFamily(self.table.margin(*variables), block.design.generators)
            estimates = local.coefficients(coding, level)
            known = {"intercept"}
            if block.given:
                places = [block.design.axes.index(axis) for axis in block.given]
                given = local.table.margin([variables[place] for place in places])
                saturated = HierarchicalFamily(given, [tuple(range(len(places)))])
                saturated.occupied = [local.occupied[place] for place in places]
                known = set(saturated.contrasts(coding)[0])
            kept = [i for i, name in enumerate(estimates.names) if name not in known]
            names += (estimates.names[i] for i in kept)
            columns.append(np.array([estimates.estimate, estimates.se])[:, kept])
        values, errors = np.hstack(columns)
        return Estimates.wald("Coefficients", names, values, errors, level, self.interval_df)

    @cached_property
    def design(self) -> Design:
        """Each block's indicators, less their expectations given its parents."""
        from scipy.sparse import csr_array

        from multiway.solvers.designs.sparse_design import SparseDesign

        if not self.is_dense:
            raise UnsupportedError("a wide fit has this only on a margin: use fit.margin(...)")
        size, tree = self.table.size, self.plan.tree
        entries = size * sum(block.design.n_parameters for block in self.plan.blocks)
        check_limit("entries in the design", entries, MAX_CELLS, "use fit.margin(...)")
        everything = tuple(range(len(tree.shape)))
        columns: list[Floats] = [np.ones((size, 1))]
        for block in self.plan.blocks:
            by_clique = zip(block.design.columns(), block.design.tree.cliques, strict=True)
            own = np.hstack([matrix[tree.places(axes, everything)] for matrix, axes in by_clique])
            given = tree.places(block.given, everything)
            summing = csr_array((self.expected, (given, np.arange(size))))
            centred = own - ratio(summing @ own, summing.sum(axis=1)[:, None])[given]
            columns.append(np.where(np.abs(centred) > 1e-12, centred, 0.0))
        return SparseDesign(csr_array(np.hstack(columns)))
