"""A distribution held as a product of clique tables on a junction tree.

A clique's axes are sorted, so that a margin of one table needs only a reshape to meet another.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from multiway.arrays import Axes, Floats, Integers, Mask, Shape
from multiway.limits import MAX_AXES, MAX_CELLS, check_array, check_limit
from multiway.solvers.graphs import chordal
from multiway.solvers.margins import margin, ratio, spread_margin


class JunctionTree:
    """Cliques in an order in which each shares with earlier ones only part of its parent.

    Attributes:
        shape: the levels of every variable, also of those in no clique.
        parents: each clique's parent, or -1.
        separators: what each clique shares with its parent.
    """

    def __init__(self, cliques: Sequence[Axes], shape: Shape) -> None:
        ordered = chordal.junction_tree(cliques)
        assert ordered is not None, "the cliques come from a chordal graph"
        self.cliques, self.parents = ordered
        self.shape = shape
        self.separators = [
            tuple(axis for axis in clique if parent >= 0 and axis in self.cliques[parent])
            for clique, parent in zip(self.cliques, self.parents, strict=True)
        ]

    @classmethod
    def covering(cls, groups: Iterable[Axes], shape: Shape) -> "JunctionTree":
        """A tree with each group inside a clique; refused if its tables would be too large."""
        cliques = chordal.triangulation(chordal.joined(groups, len(shape)), shape)
        widest = max(map(len, cliques))
        advice = (
            f"the model is too densely connected: its junction tree joins {widest:,} variables "
            "in one table; remove some interactions"
        )
        cells = sum(math.prod(shape[axis] for axis in clique) for clique in cliques)
        check_limit("cells in clique tables", cells, MAX_CELLS, advice)
        check_limit("variables in one clique", widest, MAX_AXES, advice)
        return cls(cliques, shape)

    def __len__(self) -> int:
        return len(self.cliques)

    @cached_property
    def children(self) -> list[list[int]]:
        """The cliques that have each clique as their parent."""
        children: list[list[int]] = [[] for _ in self.cliques]
        for child, parent in enumerate(self.parents):
            if parent >= 0:
                children[parent].append(child)
        return children

    @cached_property
    def _holders(self) -> dict[int, list[int]]:
        holders = defaultdict(list)
        for number, clique in enumerate(self.cliques):
            for axis in clique:
                holders[axis].append(number)
        return holders

    def home(self, axes: Axes) -> int:
        """The first clique that holds `axes`, if any does: the last to bring in one of them."""
        return max((self._holders[axis][0] for axis in axes), default=0)

    def sizes(self, axes: Axes) -> Shape:
        """The shape of a table on `axes`."""
        return tuple(self.shape[axis] for axis in axes)

    def spread(self, table: Floats, axes: Axes, within: Axes) -> Floats:
        """A table on `axes`, shaped to broadcast against one on `within`."""
        return table.reshape([self.shape[axis] if axis in axes else 1 for axis in within])

    def summed(self, table: Floats, within: Axes, axes: Axes) -> Floats:
        """The margin on `axes` of a table on `within`, shaped to broadcast against it."""
        return spread_margin(table, tuple(map(within.index, axes)))

    def places(self, axes: Axes, within: Axes) -> Integers:
        """For each cell of a table on `within`, its flat place in the margin on `axes`."""
        numbers = np.arange(math.prod(self.sizes(axes)))
        spread = numbers.reshape([self.shape[axis] if axis in axes else 1 for axis in within])
        return np.broadcast_to(spread, self.sizes(within)).reshape(-1)

    def margin_of(self, tables: Sequence[Floats], axes: Axes) -> Floats:
        """The margin on axes that lie within one clique, from tables that agree on it."""
        home = self.home(axes)
        return margin(tables[home], tuple(map(self.cliques[home].index, axes)))

    def count_cells(self, allowed: Sequence[Mask]) -> int:
        """How many cells of the whole table are allowed in every clique, exactly."""
        ways = [mask.astype(int).astype(object) for mask in allowed]
        total = 1
        for number in reversed(range(len(self))):
            clique, separator = self.cliques[number], self.separators[number]
            own = tuple(i for i, axis in enumerate(clique) if axis not in separator)
            message = ways[number].sum(own, keepdims=True)
            if (parent := self.parents[number]) < 0:
                total *= message.item()
            else:
                ways[parent] *= self.spread(message, separator, self.cliques[parent])
        return total


class Product:
    """A distribution: the product of each clique's probabilities given its separator."""

    def __init__(self, tree: JunctionTree, conditionals: list[Floats]) -> None:
        self.tree = tree
        self.conditionals = conditionals

    @classmethod
    def of_margins(cls, tree: JunctionTree, margins: Sequence[Floats]) -> "Product":
        """The distribution with these clique margins, which may be counts."""
        parts = zip(margins, tree.cliques, tree.separators, strict=True)
        return cls(tree, [ratio(table, tree.summed(table, *axes)) for table, *axes in parts])

    @classmethod
    def of_factors(cls, tree: JunctionTree, factors: Iterable[tuple[Axes, Floats]]) -> "Product":
        """The distribution proportional to a product of tables, each within a clique."""
        tables = [np.ones(tree.sizes(clique)) for clique in tree.cliques]

        def absorb(number: int, axes: Axes, factor: Floats) -> None:
            tables[number] *= tree.spread(factor, axes, tree.cliques[number])
            tables[number] /= tables[number].max() or 1  # long products would leave the range

        for axes, factor in factors:
            absorb(tree.home(axes), axes, factor)
        for number in reversed(range(len(tree))):
            if separator := tree.separators[number]:
                message = tree.summed(tables[number], tree.cliques[number], separator)
                absorb(tree.parents[number], separator, message)
        return cls.of_margins(tree, tables)

    @property
    def factors(self) -> list[tuple[Axes, Floats]]:
        """Each clique with its conditional table."""
        return list(zip(self.tree.cliques, self.conditionals, strict=True))

    @cached_property
    def margins(self) -> list[Floats]:
        """Each clique's probabilities."""
        tree = self.tree
        margins: list[Floats] = []
        for (clique, table), parent, separator in zip(
            self.factors, tree.parents, tree.separators, strict=True
        ):
            if separator:
                message = tree.summed(margins[parent], tree.cliques[parent], separator)
                table = table * tree.spread(message, separator, clique)
            margins.append(table)
        return margins

    @property
    def support(self) -> list[Mask]:
        """The cells of each clique that have a positive probability."""
        return [table > 0 for table in self.margins]

    def margin(self, axes: Axes) -> Floats:
        """The probabilities of any variables, in the order given."""
        tree = self.tree
        check_array(tree.sizes(axes))
        if set(axes) <= set(tree.cliques[tree.home(axes)]):
            return tree.margin_of(self.margins, axes)
        # Messages carry the wanted variables towards the root; the other branches sum to one.
        inbox: dict[int, list[tuple[Axes, Floats]]] = {tree.home((axis,)): [] for axis in axes}
        while (number := max(inbox)) >= 0:
            clique, table = tree.cliques[number], self.conditionals[number]
            held, table = self._multiplied([(clique, table), *inbox.pop(number)])
            kept = tuple(axis for axis in held if axis in axes or axis in tree.separators[number])
            inbox.setdefault(tree.parents[number], []).append(
                (kept, tree.summed(table, held, kept))
            )
        held, table = self._multiplied(inbox[-1])
        return table.transpose([held.index(axis) for axis in axes])

    def _multiplied(self, factors: list[tuple[Axes, Floats]]) -> tuple[Axes, Floats]:
        held = tuple(sorted({axis for axes, _ in factors for axis in axes}))
        check_array(self.tree.sizes(held))
        table = np.ones(())
        for axes, factor in factors:
            table = table * self.tree.spread(factor, axes, held)
        return held, table

    def log_probability(self, codes: Integers) -> Floats:
        """The log probability of complete records, given as variables by records."""
        total = np.zeros(codes.shape[1])
        with np.errstate(divide="ignore"):
            for clique, table in self.factors:
                total += np.log(table).reshape(-1)[self._cell_numbers(codes, clique)]
        return total

    def sample(self, codes: Integers, rng: np.random.Generator) -> Integers:
        """Fill `codes`, variables by records, with independent draws."""
        tree = self.tree
        for (clique, table), separator in zip(self.factors, tree.separators, strict=True):
            new = tuple(axis for axis in clique if axis not in separator)
            rows = table.transpose([clique.index(axis) for axis in separator + new])
            ends = rows.reshape(-1, math.prod(tree.sizes(new))).cumsum(axis=1)
            # With row r spread over [r, r + 1], one sorted search serves every record.
            ends = ratio(ends, ends[:, -1:]) + np.arange(len(ends))[:, None]
            row = self._cell_numbers(codes, separator)
            points = np.minimum(row + rng.random(len(row)), np.nextafter(row + 1.0, 0))
            cells = np.searchsorted(ends.reshape(-1), points, "right") % ends.shape[1]
            codes[list(new)] = np.unravel_index(cells, tree.sizes(new))
        return codes

    def _cell_numbers(self, codes: Integers, axes: Axes) -> Integers:
        numbers = np.zeros(codes.shape[1], dtype=np.int32)
        for axis in axes:
            numbers *= self.tree.shape[axis]
            numbers += codes[axis]
        return numbers

    def second_moments(self, features: Sequence[Floats]) -> Floats:
        """E[ff'] for functions of single cliques, given as cells by functions for each clique.

        A subtree passes up the expectations of its functions given its separator.
        """
        tree = self.tree
        ends = np.cumsum([block.shape[1] for block in features])
        moments = np.zeros((ends[-1], ends[-1]))
        passed: dict[int, tuple[Integers, Floats]] = {}
        for number in reversed(range(len(tree))):
            clique, expected = tree.cliques[number], features[number]
            weights = self.margins[number].reshape(-1, 1)
            columns = np.arange(ends[number] - expected.shape[1], ends[number])
            moments[np.ix_(columns, columns)] = expected.T @ (weights * expected)
            for child in tree.children[number]:
                below, message = passed.pop(child)
                message = message[tree.places(tree.separators[child], clique)]
                cross = message.T @ (weights * expected)
                moments[np.ix_(below, columns)] = cross
                moments[np.ix_(columns, below)] = cross.T
                columns, expected = np.append(columns, below), np.hstack([expected, message])
            shares = self.conditionals[number].reshape(-1, 1) * expected
            own = tuple(i for i, axis in enumerate(clique) if axis not in tree.separators[number])
            message = shares.reshape(*tree.sizes(clique), len(columns)).sum(own)
            rows = math.prod(tree.sizes(tree.separators[number]))
            passed[number] = columns, message.reshape(rows, len(columns))
        return moments
