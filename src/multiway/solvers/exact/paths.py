"""The total probability of the improbable paths through a layered graph.

An arc has a cost, minus the log of its probability. Lists of the costs of partial paths grow
from both ends, always on the cheaper side, and are joined across the one layer left between
them. Equal costs are merged, and a partial path is settled as soon as every completion of it is
improbable enough. Only such paths are summed, so a tiny total keeps its relative accuracy.

The compiled loops are handed their arrays, since each NumPy call in them is compiled too.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from multiway.arrays import Floats, Integers
from multiway.solvers.exact.budget import Budget
from multiway.solvers.jit import compiled, inner
from multiway.solvers.parallel import in_threads

_STEPS_PER_CANDIDATE = 4
_STEPS_PER_ENTRY = 80
_GRID = 1e9  # costs that agree to nine decimals are merged
_STEPS_PER_TASK = 2_000_000
_SAMPLED_ARCS = 16
_TASKS_WORTH_PROBING = 8


class Layer(NamedTuple):
    """Arcs grouped by node: those of node v are `starts[v]:starts[v + 1]`."""

    starts: Integers
    targets: Integers
    costs: Floats


class _Lists(NamedTuple):
    """By node, the rising costs of partial paths and the mass from each on.

    Each list ends with an infinite cost, which holds the mass of the settled paths.
    """

    starts: Integers
    costs: Floats
    tails: Floats


def improbable_mass(layers: list[Layer], threshold: float, budget: Budget) -> float:
    """The mass of the paths that cost at least `threshold`, from the first node to the last."""
    sizes = [len(layer.starts) - 1 for layer in layers] + [1]
    past, future = [np.zeros(1)], [np.zeros(1)]
    for layer, size in zip(layers, sizes[1:], strict=True):
        past.append(cheapest_past(layer, past[-1], size))
    for layer in reversed(layers):
        future.insert(0, _cheapest_future(layer, future[0], np.full(len(layer.starts) - 1, np.inf)))
    ahead = behind = _Lists(np.array([0, 2]), np.array([0, np.inf]), np.array([1.0, 0]))
    first, last, spent = 0, len(layers) - 1, 0
    forward = backward = None
    while first < last:
        if forward is None:
            turned = _turned(layers[first], sizes[first + 1])
            forward = _Growth(turned, behind, threshold - future[first + 1])
        if backward is None:
            backward = _Growth(layers[last], ahead, threshold - past[last])
        growth = forward if forward.steps < backward.steps else backward
        # Lists lengthen towards the middle, at least in proportion to the layers behind them.
        depth = first + 1 if growth is forward else len(layers) - last
        repeats = (last - first) * (1 + (last - first - 1) / (4 * depth))
        budget.check("steps", spent + growth.steps * repeats)
        lists = growth.grown(budget)
        steps = growth.steps + _STEPS_PER_ENTRY * len(lists.costs)
        budget.check("steps", spent + steps * repeats)
        spent += steps
        if growth is forward:
            behind, forward, first = lists, None, first + 1
        else:
            ahead, backward, last = lists, None, last - 1
    layer = layers[first]
    by_node = _join_steps(layer, behind, ahead, threshold, np.zeros(sizes[first], np.int64))
    budget.check("steps", spent + by_node.sum())
    parts = in_threads(
        lambda nodes: _join(layer, behind, ahead, threshold, *nodes),
        _tasks(by_node),
        "Summing tables",
    )
    return math.fsum(parts)


def _tasks(steps: Integers) -> list[tuple[int, int]]:
    """Runs of nodes with about equal work, short enough that an interrupt is soon heard."""
    done = steps.cumsum()
    count = min(done[-1] // _STEPS_PER_TASK, 64 + done[-1] // 10**8) + 1
    cuts = done.searchsorted(np.linspace(0, done[-1], count + 1)[1:-1])
    return list(pairwise(sorted({0, *cuts.tolist(), len(steps)})))


class _Growth:
    """The lists of a layer's nodes, from those of its targets, for costs below `limits`."""

    def __init__(self, layer: Layer, lists: _Lists, limits: Floats) -> None:
        self._arguments = layer, lists, limits
        self._candidates = _count_candidates(layer, lists, limits, np.zeros(len(limits), np.int64))
        self.steps = _STEPS_PER_CANDIDATE * int(self._candidates.sum())

    def grown(self, budget: Budget) -> _Lists:
        steps = _STEPS_PER_CANDIDATE * self._candidates
        tasks, held = _tasks(steps), []

        def grow(nodes: tuple[int, int]) -> tuple[Integers, Floats, Floats]:
            room = np.minimum(self._candidates[slice(*nodes)] + 1, budget.entries + 1)
            most, widest = min(room.sum(), budget.entries + 1), room.max()
            masks = (1 << np.log2(3 * room).astype(np.int64)) - 1
            table = np.zeros(masks.max() + 1, np.int32), np.empty(widest, np.int64)
            lengths, costs, tails = np.zeros_like(room), np.empty(most), np.empty(most)
            _grow(*self._arguments, nodes[0], masks, *table, lengths, costs, tails)
            held.append(used := lengths.sum())
            budget.check("entries", sum(held))
            return lengths, costs[:used].copy(), tails[:used].copy()

        if self._candidates.sum() > budget.entries and len(tasks) > _TASKS_WORTH_PROBING:
            grow(tasks[len(tasks) // 2])
            budget.check("entries", held.pop() * len(tasks) / 2)
        lengths, costs, tails = zip(*in_threads(grow, tasks, "Listing tables"), strict=True)
        starts = np.concatenate([[0], *lengths]).cumsum()
        return _Lists(starts, np.concatenate(costs), np.concatenate(tails))


def cheapest_past(layer: Layer, past: Floats, size: int) -> Floats:
    """The least cost of reaching each of `size` targets, given that of each node."""
    return _cheapest_past(layer, past, np.full(size, np.inf))


@compiled
def _cheapest_past(layer: Layer, past: Floats, cheapest: Floats) -> Floats:
    for node in range(len(past)):
        for arc in range(layer.starts[node], layer.starts[node + 1]):
            target = layer.targets[arc]
            cheapest[target] = min(cheapest[target], past[node] + layer.costs[arc])
    return cheapest


@compiled
def _cheapest_future(layer: Layer, future: Floats, cheapest: Floats) -> Floats:
    for node in range(len(cheapest)):
        for arc in range(layer.starts[node], layer.starts[node + 1]):
            cheapest[node] = min(cheapest[node], layer.costs[arc] + future[layer.targets[arc]])
    return cheapest


def _turned(layer: Layer, size: int) -> Layer:
    """The same arcs, pointing backwards."""
    starts = np.zeros(size + 2, dtype=np.int64)
    targets, costs = np.empty_like(layer.targets), np.empty_like(layer.costs)
    _turn(layer, starts, targets, costs)
    return Layer(starts[:-1], targets, costs)


@compiled
def _turn(layer: Layer, starts: Integers, targets: Integers, costs: Floats) -> None:
    for target in layer.targets:
        starts[target + 2] += 1
    for place in range(len(starts) - 1):
        starts[place + 1] += starts[place]
    for node in range(len(layer.starts) - 1):
        for arc in range(layer.starts[node], layer.starts[node + 1]):
            place = starts[layer.targets[arc] + 1]
            starts[layer.targets[arc] + 1] += 1
            targets[place], costs[place] = node, layer.costs[arc]


@inner
def _first_at_least(costs: Floats, start: int, stop: int, bound: float) -> int:
    length = stop - start
    while length > 1:
        half = length >> 1
        start += half * (costs[start + half - 1] < bound)
        length -= half
    return start


@compiled
def _count_candidates(layer: Layer, lists: _Lists, limits: Floats, counts: Integers) -> Integers:
    starts, costs = lists.starts, lists.costs
    for node in range(len(limits)):
        for arc in range(layer.starts[node], layer.starts[node + 1]):
            start, stop = starts[layer.targets[arc]], starts[layer.targets[arc] + 1]
            end = _first_at_least(costs, start, stop, limits[node] - layer.costs[arc])
            counts[node] += end - start + 1
    return counts


@compiled
def _grow(
    layer: Layer,
    lists: _Lists,
    limits: Floats,
    first: int,
    masks: Integers,
    slots: Integers,
    keys: Integers,
    lengths: Integers,
    costs: Floats,
    tails: Floats,
) -> None:
    """Fill in the lists of the nodes from `first` on; on overflow the lengths use up all room.

    `slots` and `keys` are a hash table, of which each node uses as much as its mask allows.
    """
    old_starts, old_costs, old_tails = lists
    used, last = 0, first + len(lengths)
    for node in range(first, last):
        mask = masks[node - first]
        new_costs, masses = costs[used:], tails[used:]
        count, settled = 0, 0.0
        for arc in range(layer.starts[node], layer.starts[node + 1]):
            shift, entry = layer.costs[arc], old_starts[layer.targets[arc]]
            scale, bound = math.exp(-shift), limits[node] - shift
            while old_costs[entry] < bound:
                cost = old_costs[entry] + shift
                key = int(cost * _GRID)
                slot = (key ^ key >> 17) & mask
                while slots[slot] and keys[slots[slot] - 1] != key:
                    slot = (slot + 1) & mask
                if not slots[slot]:
                    if count + 1 >= len(masses) - (last - node - 1):
                        lengths[node - first] = len(masses)
                        return
                    keys[count], new_costs[count], masses[count] = key, cost, 0.0
                    count += 1
                    slots[slot] = count
                masses[slots[slot] - 1] += scale * (old_tails[entry] - old_tails[entry + 1])
                entry += 1
            settled += scale * old_tails[entry]
        for place in range(count):
            slot = (keys[place] ^ keys[place] >> 17) & mask
            while slots[slot]:
                slots[slot] = 0
                slot = (slot + 1) & mask
        _sort_and_sum(new_costs[: count + 1], masses[: count + 1], settled)
        lengths[node - first] = count + 1
        used += count + 1


@inner
def _sort_and_sum(costs: Floats, masses: Floats, settled: float) -> None:
    """Finish a list in place; its last place is free for the settled paths."""
    count = len(costs) - 1
    order = np.argsort(costs[:count])
    old_costs, old_masses = costs.copy(), masses.copy()
    costs[count], masses[count] = np.inf, settled
    for place in range(count - 1, -1, -1):
        costs[place] = old_costs[order[place]]
        masses[place] = masses[place + 1] + old_masses[order[place]]


@compiled
def _join_steps(
    layer: Layer, behind: _Lists, ahead: _Lists, threshold: float, steps: Integers
) -> Integers:
    """An estimate of each node's work in `_join`, from a sample of its arcs."""
    for node in range(len(steps)):
        start, stop = behind.starts[node], behind.starts[node + 1]
        stride = (layer.starts[node + 1] - layer.starts[node]) // _SAMPLED_ARCS + 1
        for arc in range(layer.starts[node] + stride // 2, layer.starts[node + 1], stride):
            low, high = ahead.starts[layer.targets[arc]], ahead.starts[layer.targets[arc] + 1]
            slack = threshold - layer.costs[arc]
            pasts = _first_at_least(behind.costs, start, stop, slack - ahead.costs[low]) - start
            futures = _first_at_least(ahead.costs, low, high, slack - behind.costs[start]) - low
            steps[node] += stride * (pasts + futures + 10)
    return steps


@compiled
def _join(
    layer: Layer, behind: _Lists, ahead: _Lists, threshold: float, first: int, last: int
) -> float:
    past_starts, past_costs, past_tails = behind
    future_starts, future_costs, future_tails = ahead
    total = 0.0
    for node in range(first, last):
        start, subtotal = past_starts[node], 0.0
        for arc in range(layer.starts[node], layer.starts[node + 1]):
            low, high = future_starts[layer.targets[arc]], future_starts[layer.targets[arc] + 1]
            slack = threshold - layer.costs[arc]
            past, mass = start, 0.0
            future = _first_at_least(future_costs, low, high, slack - past_costs[past])
            while future > low:
                mass += (past_tails[past] - past_tails[past + 1]) * future_tails[future]
                past += 1
                bound = slack - past_costs[past]
                while future > low and future_costs[future - 1] >= bound:
                    future -= 1
            subtotal += math.exp(-layer.costs[arc]) * (mass + past_tails[past] * future_tails[low])
        total += subtotal
    return total
