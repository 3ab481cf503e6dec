"""The compiled loops of the fibre samplers.

They make their own random numbers (SplitMix64), since a call into NumPy's generator would cost
as much as the rest of a step. Indices are unsigned where that spares numba a test for negatives.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import gammaln

from multiway.arrays import Floats, Integers
from multiway.solvers.jit import compiled

_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_MIX = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_FEW_DRAWS = 6  # up to this many items, drawing one at a time beats inverting the distribution


def seed_from(rng: np.random.Generator) -> np.uint64:
    """A state for the loops' own generator."""
    return rng.integers(2**64, dtype=np.uint64)


def log_factorials(largest: int) -> Floats:
    """log(k!) from 0 to at least `largest`."""
    return _log_factorials(max(largest.bit_length(), 10))


@lru_cache(maxsize=2)
def _log_factorials(bits: int) -> Floats:
    return gammaln(np.arange(1.0, 2**bits + 1))


@compiled
def _uniform(state: Any) -> tuple[Any, float]:
    state += _GAMMA
    bits = (state ^ (state >> np.uint64(30))) * _MIX[0]
    bits = (bits ^ (bits >> np.uint64(27))) * _MIX[1]
    return state, np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@compiled
def _hypergeometric(good: int, total: int, taken: int, logs: Floats, state: Any) -> tuple[Any, int]:
    """Inversion, searching outwards from the mode."""
    bad = total - good
    if taken == total or good == 0 or bad == 0:
        return state, min(good, taken)
    if min(taken, good) <= _FEW_DRAWS:
        marked, found = max(taken, good), 0
        for drawn in range(min(taken, good)):
            state, u = _uniform(state)
            found += u * (total - drawn) < marked - found
        return state, found
    mode = int((taken + 1.0) * (good + 1.0) / (total + 2.0))
    # The four cells of the 2 × 2 table at the mode.
    a, b, c, d = mode, good - mode, taken - mode, bad - taken + mode
    margins = logs[good] + logs[bad] + logs[taken] + logs[total - taken] - logs[total]
    chance = math.exp(margins - logs[a] - logs[b] - logs[c] - logs[d])
    state, u = _uniform(state)
    u -= chance
    above, below, step = chance, chance, 0.0
    while u > 0 and above + below > 0:
        step += 1
        rising, falling = (a + step) * (d + step), (b + step) * (c + step)
        inverse = 1 / (rising * falling)
        above *= (b - step + 1) * (c - step + 1) * falling * inverse
        below *= (a - step + 1) * (d - step + 1) * rising * inverse
        u -= above + below
    if u > 0:
        return state, mode
    return state, mode + int(step) * (1 - 2 * (u + below > 0))


@compiled
def deal_cells(
    shapes: Integers,
    strata: Integers,
    urns: Integers,
    places: Integers,
    logs: Floats,
    state: Any,
    tables: Integers,
) -> None:
    """Fill `tables`, sharing each cell's count among the next levels by hypergeometric draws."""
    old = np.empty(shapes[-1, 0] * shapes[-1, 2], dtype=np.int64)
    new, left = np.empty_like(old), np.empty_like(urns)
    totals = np.empty(shapes[:, 1].max(), dtype=np.int64)
    for sample in range(len(tables)):
        first_cell, first_urn = 1, shapes[0, 2]
        for level in range(first_urn):
            old[level] = urns[level]
        for join in range(1, len(shapes)):
            cells, count, levels = shapes[join, 0], shapes[join, 1], shapes[join, 2]
            for stratum in range(count):
                totals[stratum] = 0
                for at in range(first_urn + stratum * levels, first_urn + (stratum + 1) * levels):
                    left[at] = urns[at]
                    totals[stratum] += urns[at]
            for cell in range(cells):
                stratum, taken = strata[first_cell + cell], old[cell]
                total = totals[stratum]
                totals[stratum] -= taken
                for level in range(levels):
                    at, drawn = first_urn + stratum * levels + level, 0
                    if taken:
                        state, drawn = _hypergeometric(left[at], total, taken, logs, state)
                        total -= left[at]
                        left[at] -= drawn
                        taken -= drawn
                    new[cell * levels + level] = drawn
            old, new = new, old
            first_cell, first_urn = first_cell + cells, first_urn + count * levels
        for column in range(len(places)):
            tables[sample, column] = old[places[column]]


@compiled
def deal_records(
    shapes: Integers,
    strata: Integers,
    urns: Integers,
    columns: Integers,
    state: Any,
    tables: Integers,
) -> None:
    """Add to `tables` of zeros, dealing each record its next levels from a shuffled pack."""
    n = urns[: shapes[0, 2]].sum()
    packs = np.empty(len(shapes) * n, dtype=np.uint32)
    bounds = np.zeros(shapes[:, 1].sum() + 1, dtype=np.int64)
    at = stratum = card = 0
    for join in range(len(shapes)):
        for _ in range(shapes[join, 1]):
            for level in range(shapes[join, 2]):
                for _ in range(urns[at]):
                    packs[card] = level
                    card += 1
                at += 1
            stratum += 1
            bounds[stratum] = card
    cells, tops = np.empty(n, dtype=np.uint32), np.empty_like(bounds)
    for sample in range(len(tables)):
        for record in range(n):
            cells[record] = packs[record]
        for stratum in range(len(bounds)):
            tops[stratum] = bounds[stratum]
        first_cell = first_stratum = 1
        for join in range(1, len(shapes)):
            for record in range(n):
                pack = np.uint64(first_stratum + strata[np.uint64(first_cell + cells[record])])
                top = tops[pack]
                tops[pack] = top + 1
                state, u = _uniform(state)
                pick = np.uint64(top + int(u * (bounds[pack + np.uint64(1)] - top)))
                dealt = packs[pick]
                packs[pick] = packs[np.uint64(top)]
                packs[np.uint64(top)] = dealt
                cells[record] = cells[record] * shapes[join, 2] + dealt
            first_cell += shapes[join, 0]
            first_stratum += shapes[join, 1]
        for record in range(n):
            tables[sample, np.uint64(columns[cells[record]])] += 1


@compiled
def walk(
    table: Integers,
    moves: tuple[Integers, Integers, Integers],
    reach: Floats,
    tilt: Floats,
    logs: Floats,
    thinning: int,
    state: Any,
    tables: Integers,
) -> None:
    """Run a reversible Metropolis chain from `table`, recording it every `thinning` proposals.

    `moves` are the row starts, cells and entries of a sparse matrix. A move is tried in either
    direction, in multiples up to its `reach`, and `tilt` is its product with the offset.
    """
    starts, cells, entries = moves
    for sample in range(len(tables)):
        for _ in range(thinning):
            state, u = _uniform(state)
            choice = int(u * 2 * len(reach))
            move = choice >> 1
            multiple = 1 - 2 * (choice & 1)
            if reach[move] > 1:
                state, u = _uniform(state)
                multiple *= 1 + int(u * reach[move])
            first, last = np.uint64(starts[move]), np.uint64(starts[move + 1])
            signs = 0
            for at in range(first, last):
                signs |= table[np.uint64(cells[at])] + multiple * entries[at]
            if signs < 0:
                continue
            gain = multiple * tilt[move]
            for at in range(first, last):
                old = table[np.uint64(cells[at])]
                new = old + multiple * entries[at]
                if max(old, new) < len(logs):
                    gain += logs[np.uint64(old)] - logs[np.uint64(new)]
                else:
                    gain += math.lgamma(old + 1.0) - math.lgamma(new + 1.0)
            state, u = _uniform(state)
            if gain >= 0 or u < math.exp(gain):
                for at in range(first, last):
                    table[np.uint64(cells[at])] += multiple * entries[at]
        for cell in range(len(table)):
            tables[sample, cell] = table[cell]
