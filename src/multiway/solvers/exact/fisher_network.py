"""Fisher's exact test of an r×c table as paths through a network (Mehta and Patel).

A node is the multiset of the row totals that are still to be placed, and an arc fills one
column. An arc that can only lead to improbable tables is not built: its mass counts at once.
"""

import math
from typing import NamedTuple

import numpy as np

from multiway.arrays import Floats, Integers, Shape
from multiway.errors import LimitError
from multiway.progress import tracked
from multiway.solvers.exact.budget import Budget
from multiway.solvers.exact.paths import Layer, cheapest_past, improbable_mass
from multiway.solvers.exact.surprise import REMAINDERS, stirling_remainder
from multiway.solvers.jit import compiled, inner

_NEGLIGIBLE = 40.0  # a branch this much costlier than the data adds nothing to the p-value
_PROBED_NODES = 24
_STEPS_PER_FILLING = 6
_STEPS_PER_VALUE = 100
_REMEMBERED = 4096
_FIRST_SLOTS = 1024
_CELLS_PER_ARC = 0.5  # the nodes' totals may take this many cells for each arc of the budget

_stirling_remainder = inner(stirling_remainder)


class _Column(NamedTuple):
    """The total to place, the later totals, the cost that is improbable, and all records left."""

    total: int
    later: Integers
    threshold: float
    n: int


class _Terms(NamedTuple):
    """For each row of a node and each count that it may place, what the count adds.

    Attributes:
        ends: by row, its window, then that of the rows from it on.
        values: by row, the cost, the least cost with the rest of the row, the probability, and
            that of the rows from it on.
        least: by row, the least cost of the rows from it on.
        totals: some totals that rows were left with, and in `cheapest` their least costs.
    """

    ends: Integers
    values: Floats
    hashes: Integers
    least: Floats
    totals: Integers
    cheapest: Floats


def network_tail(rows: Integers, columns: Integers, threshold: float, budget: Budget) -> float:
    """The chance of a table that costs at least `threshold`, with no more rows than columns."""
    # The lists grow from both ends, and the columns in between multiply the arcs: keep them small.
    falling = np.sort(columns)[::-1]
    columns = np.concatenate([falling[1::2], falling[::2][::-1]])
    nodes, past, reach = np.sort(rows)[None], np.zeros(1), np.ones(1)
    layers: list[Layer] = []
    settled, room, spent = 0.0, budget.arcs, 0
    for place, total in enumerate(tracked(columns[:-1], "Filling columns")):
        column = _Column(int(total), columns[place + 1 :], threshold, int(columns[place:].sum()))
        # Until the mirror image of this layer there are no fewer nodes, but smaller columns.
        inside = columns[place + 1 : len(columns) - 1 - place].clip(max=total)
        repeats = 1 + float(((inside / total) ** (len(rows) - 1)).sum())
        width = _check_work(nodes, past, column, budget, room, spent, repeats)
        most_nodes = int(budget.arcs * _CELLS_PER_ARC / max(len(rows), 8))
        layer, nodes, reach, mass, steps = _expand(
            nodes, past, reach, column, width, room, most_nodes
        )
        layers.append(layer)
        settled, room, spent = settled + mass, room - len(layer.targets), spent + steps
        if room <= 0 or len(nodes) >= most_nodes:
            raise LimitError("the exact test is past its limit of memory; simulate instead")
        if not len(nodes):
            return min(settled, 1.0)
        past = cheapest_past(layers[-1], past, len(nodes))
    return min(settled + improbable_mass(layers, threshold, budget), 1.0)


def _check_work(
    nodes: Integers,
    past: Floats,
    column: _Column,
    budget: Budget,
    room: int,
    spent: int,
    repeats: float,
) -> int:
    """Refuse if a few nodes show `repeats` such layers to be too much; give the widest window."""
    n = column.n
    width = int(min(2 * _half_width(n // 2, n, column) + 2, column.total, n - column.total)) + 1
    widest = int(np.minimum(nodes.cumsum(axis=1), n - nodes.cumsum(axis=1)).max())
    width = min(width, max(widest, int(np.minimum(nodes, n - nodes).max())) + 1)
    values = width * nodes.size
    searches = min(values, int(nodes.max()) + 1) * _search_steps(len(column.later))
    budget.check("steps", spent + _STEPS_PER_VALUE * values + searches * repeats)
    budget.check("entries", width * nodes.shape[1])
    stride = len(nodes) // _PROBED_NODES + 1
    if stride > 2:
        probe = np.arange(stride // 2, len(nodes), stride)
        scale = len(nodes) / len(probe)
        most = int(1.5 * room / scale) + 1
        layer, *_, steps = _expand(
            nodes[probe], past[probe], past[probe], column, width, most, most
        )
        budget.check("arcs", budget.arcs - room + len(layer.targets) * scale * repeats / 1.4)
        budget.check("steps", spent + steps * scale * repeats)
    return width


@inner
def _search_steps(columns: int) -> int:
    """The work of `_cheapest_row`."""
    return 20 * columns + columns * columns // 4


@inner
def _poisson(count: int, mean: float) -> float:
    """Minus the log of a Poisson probability."""
    if count == 0:
        return mean
    remainder = REMAINDERS[count] if count < len(REMAINDERS) else _stirling_remainder(1.0 * count)
    return count * math.log1p((count - mean) / mean) - (count - mean) + remainder


@inner
def _binomial(count: int, size: int, taken: int, n: int) -> float:
    """Minus the log of a binomial probability, the chance being `taken / n`."""
    hits, misses = size / n * taken, size / n * (n - taken)
    return _poisson(count, hits) + _poisson(size - count, misses) - _poisson(size, 1.0 * size)


@inner
def _half_width(size: int, n: int, column: _Column) -> float:
    """How far a hypergeometric count can stray before it is negligible (Bernstein)."""
    spread = size / n * column.total * (1 - max(size, column.total) / n)
    cost = column.threshold + _NEGLIGIBLE
    return cost / 3 + math.sqrt(cost * cost / 9 + 2 * cost * spread)


@inner
def _window(size: int, n: int, column: _Column, width: int) -> tuple[int, int]:
    """The counts, both ends included, that rows with this total may place in the column."""
    mean, half = size / n * column.total, min(_half_width(size, n, column), 1.0 * width)
    low = max(column.total - (n - size), int(mean - half), 0)
    return low, min(size, column.total, int(mean + half) + 1, low + width - 1)


@inner
def _multinomial(counts: Integers, size: int, column: _Column) -> float:
    cost, later, n = -_poisson(size, 1.0 * size), column.later, column.n - column.total
    for j in range(len(later)):
        cost += _poisson(counts[j], size / n * later[j])
    return cost


@inner
def _cheapest_row(size: int, column: _Column, mode: Integers) -> float:
    """The cost of the likeliest way to share a row's total among the later columns."""
    later, n, left = column.later, column.n - column.total, size
    for j in range(len(later)):
        mode[j] = int(size / n * later[j])
        left -= mode[j]
    for _ in range(left):
        best = 0
        for j in range(1, len(later)):
            if later[j] / (mode[j] + 1) > later[best] / (mode[best] + 1):
                best = j
        mode[best] += 1
    return _multinomial(mode, size, column)


@inner
def _scramble(total: int) -> int:
    """A 64-bit hash. The sum of those of its totals names a node, whatever their order."""
    bits = np.uint64(total + 1) * np.uint64(0x9E3779B97F4A7C15)
    for _ in range(2):
        bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    return np.int64(bits ^ bits >> np.uint64(31))  # type: ignore[return-value]


@inner
def _tabulate(totals: Integers, column: _Column, terms: _Terms, mode: Integers) -> int:
    """Fill in the terms of a node, and give the work."""
    ends, values, hashes, least, known, cheapest = terms
    n, width, rest, steps = column.n, hashes.shape[1], column.n, 0
    for i in range(len(totals)):
        low, high = _window(totals[i], n, column, width)
        ends[i, 0], ends[i, 1], least[i] = low, high, np.inf
        for count in range(low, high + 1):
            cost, left = _binomial(count, totals[i], column.total, n), totals[i] - count
            if known[left % _REMEMBERED] != left:
                known[left % _REMEMBERED] = left
                cheapest[left % _REMEMBERED] = _cheapest_row(left, column, mode)
                steps += _search_steps(len(mode))
            values[i, 0, count - low] = cost
            values[i, 1, count - low] = cost + cheapest[left % _REMEMBERED]
            values[i, 2, count - low] = math.exp(-cost)
            hashes[i, count - low] = _scramble(left)
            least[i], steps = min(least[i], values[i, 1, count - low]), steps + _STEPS_PER_VALUE
        low, high = _window(rest, n, column, width)
        ends[i, 2], ends[i, 3] = low, high
        for count in range(low, high + 1):
            values[i, 3, count - low] = math.exp(-_binomial(count, rest, column.total, n))
        rest -= totals[i]
    for i in range(len(totals) - 1, -1, -1):
        least[i] += least[i + 1]
    return steps


@inner
def _rehashed(names: Integers, size: int) -> Integers:
    slots = np.zeros(size, dtype=np.int32)
    for node in range(len(names)):
        slot = names[node] & (size - 1)
        while slots[slot]:
            slot = (slot + 1) & (size - 1)
        slots[slot] = node + 1
    return slots


def _expand(
    nodes: Integers,
    past: Floats,
    reach: Floats,
    column: _Column,
    width: int,
    most_arcs: int,
    most_nodes: int,
) -> tuple[Layer, Integers, Floats, float, int]:
    """Fill one column in every way from every node, stopping if there are too many.

    Gives the arcs, the new nodes, the chance of reaching each, the mass settled, and the work.
    """
    # The small arrays are made here, since each NumPy call in compiled code is compiled too.
    size = nodes.shape[1]

    def whole(shape: int | Shape) -> Integers:
        return np.zeros(shape, dtype=np.int64)

    by_row = whole((size, 4)), np.empty((size, 4, width)), whole((size, width)), np.zeros(size + 1)
    terms = _Terms(*by_row, whole(_REMEMBERED) - 1, np.empty(_REMEMBERED))
    stack = whole(size), whole(size), whole(size), np.empty(size), np.empty(size), np.empty(size)
    starts, mode = whole(len(nodes) + 1), whole(len(column.later))
    targets, costs, children, reached, settled, steps = _fill(
        nodes, past, reach, column, starts, terms, stack, mode, most_arcs, most_nodes
    )
    # Copies give back the room that was reserved for the whole budget.
    layer = Layer(starts, targets.copy(), costs.copy())
    return layer, children.reshape(-1, size).copy(), reached.copy(), settled, steps


@compiled
def _fill(
    nodes: Integers,
    past: Floats,
    reach: Floats,
    column: _Column,
    starts: Integers,
    tabulated: _Terms,
    stack: tuple[Integers, Integers, Integers, Floats, Floats, Floats],
    mode: Integers,
    most_arcs: int,
    most_nodes: int,
) -> tuple[Integers, Floats, Integers, Floats, float, int]:
    size, n, final = nodes.shape[1], column.n, len(column.later) == 1
    targets, costs = np.empty(most_arcs, np.int32), np.empty(most_arcs)
    children, names = np.empty(most_nodes * size, np.int64), np.empty(most_nodes, np.int64)
    reached = np.empty(most_nodes)
    ends, terms, hashes, least, _, _ = tabulated
    # By depth: the count chosen, and what the rows above it leave, contribute and cost.
    counts, left, name, cost, bound, chance = stack
    slots = _rehashed(names[:0], _FIRST_SLOTS)
    left[0], cost[0] = column.total, -_binomial(column.total, n, column.total, n)
    chance[0] = math.exp(-cost[0])
    constant = cost[0] - _multinomial(column.later, n - column.total, column)
    arcs, found, steps, settled = 0, 0, 0, 0.0
    for node in range(len(nodes)):
        steps += _tabulate(nodes[node], column, tabulated, mode)
        bound[0] = past[node] + constant - column.threshold - 1e-9
        i, escaped = 0, 0.0
        counts[0] = max(ends[0, 0], left[0] - ends[1, 3]) - 1
        while i >= 0:
            counts[i] += 1
            rest = left[i] - counts[i]
            if counts[i] > ends[i, 1] or rest < ends[i + 1, 2]:
                i -= 1
                continue
            steps += _STEPS_PER_FILLING
            here, there = counts[i] - ends[i, 0], rest - ends[i + 1, 2]
            so_far, weight = bound[i] + terms[i, 1, here], chance[i] * terms[i, 2, here]
            complete = i == size - 2
            if so_far + (terms[i + 1, 1, there] if complete else least[i + 1]) >= 0:
                escaped += weight * terms[i + 1, 3, there]
            elif not complete:
                left[i + 1], bound[i + 1], chance[i + 1] = rest, so_far, weight
                cost[i + 1], name[i + 1] = cost[i] + terms[i, 0, here], name[i] + hashes[i, here]
                i += 1
                counts[i] = max(ends[i, 0], rest - ends[i + 1, 3]) - 1
            else:
                key = 0 if final else name[i] + hashes[i, here] + hashes[i + 1, there]
                slot = key & (len(slots) - 1)
                while slots[slot] and names[slots[slot] - 1] != key:
                    slot = (slot + 1) & (len(slots) - 1)
                child = slots[slot] - 1
                if child < 0:
                    child, found, counts[i + 1] = found, found + 1, rest
                    slots[slot], names[child], reached[child] = found, key, 0.0
                    _place(nodes[node], counts, children[child * size :])
                    if 4 * found > len(slots):
                        slots = _rehashed(names[:found], 4 * len(slots))
                reached[child] += reach[node] * weight * terms[i + 1, 2, there]
                targets[arcs] = child
                costs[arcs] = cost[i] + terms[i, 0, here] + terms[i + 1, 0, there]
                arcs += 1
                if arcs == len(targets) or found == len(names):
                    break
        starts[node + 1] = arcs
        settled += reach[node] * escaped
        if i >= 0:
            break
    return targets[:arcs], costs[:arcs], children[: found * size], reached[:found], settled, steps


@inner
def _place(totals: Integers, counts: Integers, remaining: Integers) -> None:
    """Write what is left of the totals in rising order."""
    for i in range(len(totals)):
        value, place = totals[i] - counts[i], i
        while place and remaining[place - 1] > value:
            remaining[place] = remaining[place - 1]
            place -= 1
        remaining[place] = value
