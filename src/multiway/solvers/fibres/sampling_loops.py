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
_LANES = 64  # tables drawn side by side
_NEGLIGIBLE = 1e-18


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
def _hypergeometric(
    good: Floats, total: Floats, taken: Floats, logs: Floats, state: Any, work: Floats
) -> Any:
    """Put in `work[0]` a draw for each lane, by inversion outwards from the mode.

    All lanes step together and without a branch, so that the processor can vectorise them.
    """
    a, b, c, d, left = work[0], work[1], work[2], work[3], work[4]
    above, below, moved = work[5], work[6], work[7]
    for i in range(len(good)):  # the four cells of the 2 × 2 table at the mode
        a[i] = np.floor(np.divide((taken[i] + 1) * (good[i] + 1), total[i] + 2))
        b[i], c[i] = good[i] - a[i], taken[i] - a[i]
        d[i] = total[i] - good[i] - c[i]
    for i in range(len(good)):
        rows = logs[np.uint32(good[i])] + logs[np.uint32(c[i] + d[i])]
        columns = logs[np.uint32(taken[i])] + logs[np.uint32(b[i] + d[i])]
        cells = logs[np.uint32(a[i])] + logs[np.uint32(b[i])]
        cells += logs[np.uint32(c[i])] + logs[np.uint32(d[i])]
        above[i] = rows + columns - cells - logs[np.uint32(total[i])]
    for i in range(len(good)):
        state, u = _uniform(state)
        above[i] = below[i] = math.exp(above[i])
        left[i], moved[i] = u - above[i], 0
    step, searching = 0.0, True
    while searching:
        step, searching = step + 1, False
        for i in range(len(good)):
            rising, falling = (a[i] + step) * (d[i] + step), (b[i] + step) * (c[i] + step)
            inverse = np.divide(1.0, rising * falling)
            up = above[i] * ((b[i] - step + 1) * (c[i] - step + 1) * falling * inverse)
            down = below[i] * ((a[i] - step + 1) * (d[i] - step + 1) * rising * inverse)
            rest = left[i] - up - down
            found = (left[i] > 0) & (rest <= 0)
            moved[i] += found * (step if left[i] <= up else -step)
            above[i], below[i], left[i] = up, down, rest
            searching |= (rest > 0) & (up + down > _NEGLIGIBLE)
    for i in range(len(good)):
        a[i] += moved[i]
    return state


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
    lanes = min(len(tables), _LANES)
    old = np.empty((shapes[-1, 0] * shapes[-1, 2], lanes))
    new, left = np.empty_like(old), np.empty((len(urns), lanes))
    work, total = np.empty((8, lanes)), np.empty(lanes)
    waiting = np.empty(shapes[:, 1].max(), dtype=np.int64)
    for first_sample in range(0, len(tables), lanes):
        for at in range(len(urns)):
            left[at].fill(urns[at])
        for level in range(shapes[0, 2]):
            old[level].fill(urns[level])
        first_cell, first_urn = 1, shapes[0, 2]
        for join in range(1, len(shapes)):
            cells, levels = shapes[join, 0], shapes[join, 2]
            waiting.fill(cells // shapes[join, 1])
            for cell in range(cells):
                stratum, taken = strata[first_cell + cell], old[cell]
                urn = first_urn + stratum * levels
                waiting[stratum] -= 1
                total.fill(0)
                for level in range(levels):
                    for i in range(lanes):
                        total[i] += left[urn + level, i]
                for level in range(levels):
                    good = left[urn + level]
                    # A stratum's last cell takes what is left, and so does a cell's last level.
                    drawn = good if waiting[stratum] == 0 else taken
                    if waiting[stratum] and level < levels - 1:
                        state = _hypergeometric(good, total, taken, logs, state, work)
                        drawn = work[0]
                    share = new[cell * levels + level]
                    for i in range(lanes):
                        share[i] = drawn[i]
                    for i in range(lanes):
                        total[i] -= good[i]
                        good[i] -= share[i]
                        taken[i] -= share[i]
            old, new = new, old
            first_cell, first_urn = first_cell + cells, first_urn + shapes[join, 1] * levels
        for i in range(min(lanes, len(tables) - first_sample)):
            for column in range(len(places)):
                tables[first_sample + i, column] = old[np.uint64(places[column]), i]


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
