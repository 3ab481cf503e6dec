"""Fisher's exact test of an r×c table as paths through a network (Mehta and Patel).

A node is the multiset of the row totals that are still to be placed, and an arc fills one
column. An arc that can only lead to improbable tables is not built: its mass counts at once.
"""

import math
from typing import NamedTuple

import numpy as np

from multiway.arrays import Floats, Integers
from multiway.errors import LimitError
from multiway.progress import tracked
from multiway.solvers.exact.paths import Budget, Layer, cheapest_past, improbable_mass
from multiway.solvers.exact.surprise import REMAINDERS, stirling_remainder
from multiway.solvers.jit import compiled, inner

_NEGLIGIBLE = 40.0  # a branch this much costlier than the data adds nothing to the p-value
_UNDERFLOW = 746.0
_PROBED_NODES = 24
_STEPS_PER_FILLING = 6
_STEPS_PER_VALUE = 100
_CELLS_PER_ARC = 0.5  # the nodes' totals may take this many cells for each arc of the budget

_stirling_remainder = inner(stirling_remainder)


class _Column(NamedTuple):
    """The total to place, the totals of the later columns, and the cost that is improbable."""

    total: int
    later: Integers
    threshold: float


def fisher_tail(rows: Integers, columns: Integers, threshold: float, budget: Budget) -> float:
    """The chance, given these positive margins, of a table that costs at least `threshold`."""
    if len(rows) > len(columns):
        rows, columns = columns, rows
    ways = min(_log_tables(rows, columns), _log_tables(columns, rows))
    if threshold - ways > _UNDERFLOW:
        return 0.0
    # The lists grow from both ends, and the columns in between multiply the arcs: keep them small.
    falling = np.sort(columns)[::-1]
    columns = np.concatenate([falling[1::2], falling[::2][::-1]])
    nodes, past, reach = np.sort(rows)[None], np.zeros(1), np.ones(1)
    layers: list[Layer] = []
    settled, room, spent = 0.0, budget.arcs, 0
    for place, total in enumerate(tracked(columns[:-1], "Filling columns")):
        column = _Column(int(total), columns[place + 1 :], threshold)
        width = _check_work(nodes, past, column, budget, room, spent)
        most_nodes = int(budget.arcs * _CELLS_PER_ARC / max(len(rows), 8))
        starts, targets, costs, nodes, reach, mass, steps = _expand(
            nodes, past, reach, column, width, room, most_nodes
        )
        layers.append(Layer(starts, targets, costs))
        settled, room, spent = settled + mass, room - len(targets), spent + steps
        if room <= 0 or len(nodes) >= most_nodes:
            raise LimitError("the exact test is past its limit of memory; simulate instead")
        if not len(nodes):
            return min(settled, 1.0)
        past = cheapest_past(layers[-1], past, len(nodes))
    return min(settled + improbable_mass(layers, threshold, budget), 1.0)


def _log_tables(rows: Integers, columns: Integers) -> float:
    """A bound on the log of the number of tables."""
    parts = len(rows)
    return sum(math.lgamma(c + parts) - math.lgamma(c + 1) - math.lgamma(parts) for c in columns)


def _check_work(
    nodes: Integers, past: Floats, column: _Column, budget: Budget, room: int, spent: int
) -> int:
    """Refuse a layer that a few of its nodes show to be too large; give the widest window."""
    n = int(nodes[0].sum())
    width = int(min(2 * _half_width(n // 2, n, column) + 2, column.total, n - column.total)) + 1
    widest = int(np.minimum(nodes.cumsum(axis=1), n - nodes.cumsum(axis=1)).max())
    width = min(width, max(widest, int(np.minimum(nodes, n - nodes).max())) + 1)
    per_value = _STEPS_PER_VALUE + len(column.later) ** 2 // 4  # the search in `_cheapest_row`
    budget.check("steps", spent + per_value * width * nodes.size)
    budget.check("entries", width * nodes.shape[1])
    stride = len(nodes) // _PROBED_NODES + 1
    if stride > 2:
        probe = np.arange(stride // 2, len(nodes), stride)
        scale = len(nodes) / len(probe)
        most = int(1.5 * room / scale) + 1
        _, targets, *_, steps = _expand(
            nodes[probe], past[probe], past[probe], column, width, most, most
        )
        budget.check("arcs", budget.arcs - room + len(targets) * scale / 1.4)
        budget.check("steps", spent + steps * scale)
    return width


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
def _multinomial(counts: Integers, size: int, later: Integers) -> float:
    cost, n = -_poisson(size, 1.0 * size), later.sum()
    for j in range(len(later)):
        cost += _poisson(counts[j], size / n * later[j])
    return cost


@inner
def _cheapest_row(size: int, later: Integers, mode: Integers) -> float:
    """The cost of the likeliest way to share a row's total among the later columns."""
    n = later.sum()
    for j in range(len(later)):
        mode[j] = int(size / n * later[j])
    for _ in range(size - mode.sum()):
        best = 0
        for j in range(1, len(later)):
            if later[j] / (mode[j] + 1) > later[best] / (mode[best] + 1):
                best = j
        mode[best] += 1
    return _multinomial(mode, size, later)


@inner
def _scramble(total: int) -> int:
    """A 64-bit hash. The sum of those of its totals names a node, whatever their order."""
    bits = np.uint64(total + 1) * np.uint64(0x9E3779B97F4A7C15)
    for _ in range(2):
        bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    return np.int64(bits ^ bits >> np.uint64(31))  # type: ignore[return-value]


@inner
def _tabulate(
    totals: Integers, column: _Column, ends: Integers, terms: Floats, hashes: Integers
) -> None:
    """For each row and each count that it may place, what the count adds.

    `ends[i]` is the window of row i, then that of the rows from i on. `terms[i]` holds the cost,
    the least cost with the rest of the row, the probability, and that of the rows from i on.
    """
    n, width = totals.sum(), hashes.shape[1]
    mode, rest = np.empty_like(column.later), n
    for i in range(len(totals)):
        low, high = _window(totals[i], n, column, width)
        ends[i, 0], ends[i, 1] = low, high
        for count in range(low, high + 1):
            cost = _binomial(count, totals[i], column.total, n)
            terms[i, 0, count - low] = cost
            terms[i, 1, count - low] = cost + _cheapest_row(totals[i] - count, column.later, mode)
            terms[i, 2, count - low] = math.exp(-cost)
            hashes[i, count - low] = _scramble(totals[i] - count)
        low, high = _window(rest, n, column, width)
        ends[i, 2], ends[i, 3] = low, high
        for count in range(low, high + 1):
            terms[i, 3, count - low] = math.exp(-_binomial(count, rest, column.total, n))
        rest -= totals[i]


@inner
def _rehashed(names: Integers, size: int) -> Integers:
    slots = np.zeros(size, dtype=np.int32)
    for node in range(len(names)):
        slot = names[node] & (size - 1)
        while slots[slot]:
            slot = (slot + 1) & (size - 1)
        slots[slot] = node + 1
    return slots


@compiled
def _expand(
    nodes: Integers,
    past: Floats,
    reach: Floats,
    column: _Column,
    width: int,
    most_arcs: int,
    most_nodes: int,
) -> tuple[Integers, Integers, Floats, Integers, Floats, float, int]:
    """Fill one column in every way from every node, stopping if there are too many.

    Gives the arcs, the new nodes, the chance of reaching each, the mass settled, and the work.
    """
    size, n, final = nodes.shape[1], nodes[0].sum(), len(column.later) == 1
    starts = np.zeros(len(nodes) + 1, dtype=np.int64)
    targets, costs = np.empty(most_arcs, dtype=np.int32), np.empty(most_arcs)
    children = np.empty((most_nodes, size), dtype=np.int64)
    names, reached = np.empty(most_nodes, dtype=np.int64), np.empty(most_nodes)
    slots = np.zeros(1024, dtype=np.int32)
    ends, terms = np.empty((size, 4), dtype=np.int64), np.empty((size, 4, width))
    hashes = np.empty((size, width), dtype=np.int64)
    # By depth: the count chosen, and what the rows above it leave, cost and contribute.
    counts, left = np.empty(size, dtype=np.int64), np.empty(size, dtype=np.int64)
    cost, bound, chance = np.empty(size), np.empty(size), np.empty(size)
    name, least = np.zeros(size, dtype=np.int64), np.zeros(size + 1)
    left[0], cost[0] = column.total, -_binomial(column.total, n, column.total, n)
    chance[0] = math.exp(-cost[0])
    constant = cost[0] - _multinomial(column.later, n - column.total, column.later)
    arcs, found, steps, settled = 0, 0, 0, 0.0
    for node in range(len(nodes)):
        _tabulate(nodes[node], column, ends, terms, hashes)
        steps += (_STEPS_PER_VALUE + 10 * len(column.later)) * (ends[:, 1] - ends[:, 0] + 1).sum()
        for i in range(size - 1, -1, -1):
            least[i] = least[i + 1] + terms[i, 1, : ends[i, 1] - ends[i, 0] + 1].min()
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
            partial, weight = bound[i] + terms[i, 1, here], chance[i] * terms[i, 2, here]
            complete = i == size - 2
            if partial + (terms[i + 1, 1, there] if complete else least[i + 1]) >= 0:
                escaped += weight * terms[i + 1, 3, there]
            elif not complete:
                left[i + 1], bound[i + 1], chance[i + 1] = rest, partial, weight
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
                    _place(nodes[node], counts, children[child])
                    if 4 * found > len(slots):
                        slots = _rehashed(names[:found], 4 * len(slots))
                reached[child] += reach[node] * weight * terms[i + 1, 2, there]
                targets[arcs] = child
                costs[arcs] = cost[i] + terms[i, 0, here] + terms[i + 1, 0, there]
                arcs += 1
                if arcs == most_arcs or found == most_nodes:
                    break
        starts[node + 1] = arcs
        settled += reach[node] * escaped
        if i >= 0:
            break
    new_nodes = children[:found].copy()
    return starts, targets[:arcs], costs[:arcs], new_nodes, reached[:found], settled, steps


@inner
def _place(totals: Integers, counts: Integers, remaining: Integers) -> None:
    """Write what is left of the totals in rising order."""
    for i in range(len(totals)):
        value, place = totals[i] - counts[i], i
        while place and remaining[place - 1] > value:
            remaining[place] = remaining[place - 1]
            place -= 1
        remaining[place] = value
