"""Records with unanswered variables on a junction tree: their likelihood and the E-step."""

import math
from itertools import accumulate

import numpy as np

from multiway.arrays import Floats, Integers
from multiway.solvers.graphs.junction import JunctionTree, Product
from multiway.solvers.jit import compiled
from multiway.solvers.parallel import in_threads

# The parts do not depend on the number of cores, so neither does the rounding of their sum.
_MOST_PARTS = 8
_FEWEST_RECORDS_PER_PART = 2_000


class Propagation:
    """A tree laid out in flat arrays, to pass each record's messages in compiled code."""

    def __init__(self, tree: JunctionTree) -> None:
        self._tree = tree
        pairs = list(zip(tree.separators, tree.cliques, strict=True))
        own = [tree.places(*pair) for pair in pairs]
        in_parent = [
            tree.places(separator, tree.cliques[parent] if separator else ())
            for separator, parent in zip(tree.separators, tree.parents, strict=True)
        ]
        self._cell_starts = _starts([len(cells) for cells in own])
        self._layout = (
            np.array(tree.shape),
            np.concatenate(tree.cliques),
            np.array([axis in separator for separator, clique in pairs for axis in clique]),
            _starts([len(clique) for clique in tree.cliques]),
            np.array(tree.parents),
            self._cell_starts,
            np.concatenate(own),
            _starts([math.prod(tree.sizes(separator)) for separator in tree.separators]),
            np.concatenate(in_parent),
            _starts([len(cells) for cells in in_parent]),
        )

    def run(
        self, product: Product, codes: Integers, amounts: Floats
    ) -> tuple[Floats, list[Floats]]:
        """Each record's log probability, and the expected counts of each clique."""
        table = np.concatenate([table.reshape(-1) for table in product.conditionals])
        with np.errstate(divide="ignore"):
            logs = np.log(table)
        codes = np.ascontiguousarray(codes)
        log_probability = np.zeros(len(amounts))
        parts = min(_MOST_PARTS, 1 + len(amounts) // _FEWEST_RECORDS_PER_PART)
        bounds = np.linspace(0, len(amounts), parts + 1).astype(int)

        def work(part: int) -> Floats:
            span = bounds[part], bounds[part + 1]
            return _propagate(codes, amounts, *span, table, logs, log_probability, *self._layout)

        counts = np.split(np.sum(in_threads(work, range(parts)), axis=0), self._cell_starts[1:-1])
        shapes = map(self._tree.sizes, self._tree.cliques)
        return log_probability, list(map(np.reshape, counts, shapes))


def _starts(lengths: list[int]) -> Integers:
    return np.array([0, *accumulate(lengths)])


@compiled
def _propagate(
    codes: Integers,
    amounts: Floats,
    first: int,
    last: int,
    table: Floats,
    logs: Floats,
    log_probability: Floats,
    shape: Integers,
    axes: Integers,
    is_shared: Integers,
    axis_starts: Integers,
    parents: Integers,
    cell_starts: Integers,
    own_place: Integers,
    separator_starts: Integers,
    parent_place: Integers,
    parent_starts: Integers,
) -> Floats:
    """Messages pass only between cliques that share a gap, over the cells that fit the answers."""
    n_cliques = len(parents)
    counts, belief = np.zeros(len(table)), np.zeros(len(table))
    message, posterior = np.zeros(separator_starts[-1]), np.zeros(separator_starts[-1])
    cells = np.zeros(len(table), np.int64)
    gapped, ends = np.zeros(n_cliques, np.int64), np.zeros(n_cliques + 1, np.int64)
    slot, linked = np.zeros(n_cliques, np.int64), np.zeros(n_cliques, np.bool_)
    for record in range(first, last):
        amount, total, n_gapped = amounts[record], 0.0, 0
        for clique in range(n_cliques):
            cell, gaps = 0, False
            for i in range(axis_starts[clique], axis_starts[clique + 1]):
                code = codes[axes[i], record]
                gaps |= code < 0
                cell = cell * shape[axes[i]] + max(code, 0)
            cell += cell_starts[clique]
            if not gaps:
                total += logs[cell]
                counts[cell] += amount
                continue
            start = ends[n_gapped]
            cells[start], width, stride, linked[clique] = cell, 1, 1, False
            for i in range(axis_starts[clique + 1] - 1, axis_starts[clique] - 1, -1):
                levels = shape[axes[i]]
                if codes[axes[i], record] < 0:
                    linked[clique] |= is_shared[i]
                    for j in range(start + width, start + width * levels):
                        cells[j] = cells[j - width] + stride
                    width *= levels
                stride *= levels
            for j in range(start, start + width):
                belief[j] = table[cells[j]]
                place = separator_starts[clique] + own_place[cells[j]]
                message[place] = posterior[place] = 0.0
            gapped[n_gapped], slot[clique], ends[n_gapped + 1] = clique, n_gapped, start + width
            n_gapped += 1
        for k in range(n_gapped - 1, -1, -1):
            clique, mass = gapped[k], 0.0
            for j in range(ends[k], ends[k + 1]):
                mass += belief[j]
            total += math.log(mass) if mass > 0 else -math.inf
            for j in range(ends[k], ends[k + 1]):
                belief[j] = belief[j] / mass if mass > 0 else 0.0
                message[separator_starts[clique] + own_place[cells[j]]] += belief[j]
            if linked[clique]:
                parent = parents[clique]
                shift = parent_starts[clique] - cell_starts[parent]
                for j in range(ends[slot[parent]], ends[slot[parent] + 1]):
                    belief[j] *= message[separator_starts[clique] + parent_place[shift + cells[j]]]
        log_probability[record] = total
        for k in range(n_gapped):
            clique = gapped[k]
            if linked[clique]:
                parent = parents[clique]
                shift = parent_starts[clique] - cell_starts[parent]
                for j in range(ends[slot[parent]], ends[slot[parent] + 1]):
                    posterior[separator_starts[clique] + parent_place[shift + cells[j]]] += belief[
                        j
                    ]
                for j in range(ends[k], ends[k + 1]):
                    place = separator_starts[clique] + own_place[cells[j]]
                    if message[place] > 0:
                        belief[j] *= posterior[place] / message[place]
            for j in range(ends[k], ends[k + 1]):
                counts[cells[j]] += amount * belief[j]
    return counts
