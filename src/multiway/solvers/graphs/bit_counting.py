"""Many small margins of many records, counted 64 records at a time."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from multiway.arrays import Axes, Floats, Integers, Shape
from multiway.solvers.jit import compiled
from multiway.solvers.parallel import in_threads

_WORD = 64

# Past this many cells one pass over the records beats a pass over the words for each cell.
_MOST_CELLS_BY_BITS = 256
_MOST_LEVELS_PACKED = 32

# Records of equal amount share words; with more amounts than this per word, words do not pay.
_MOST_AMOUNTS_PER_WORD = 0.25

_MOST_LEVELS_BY_PRODUCT = 7_000
_RECORDS_PER_PRODUCT = 2_048


class BitCounter:
    """Counts the margins of records with gaps, each over the records that answer all of it.

    Args:
        codes: variables by records, negative where there is no answer.
        amounts: what each record adds to its cell.
    """

    threads = True

    def __init__(self, codes: Integers, amounts: Floats, shape: Shape) -> None:
        self._codes, self._amounts = np.ascontiguousarray(codes), amounts
        self._shape = np.array(shape)
        self._gapless = self._codes.min(axis=1) >= 0
        self._run_amounts, rows, self._run_starts = _runs(amounts)
        packed = np.where(self._shape <= _MOST_LEVELS_PACKED, self._shape, 0)
        packed *= len(self._run_amounts) > 0
        self._first_row = np.where(packed > 0, np.cumsum(packed) - packed, -1)
        self._bits = np.zeros((packed.sum(), self._run_starts[-1]), dtype=np.uint64)
        self._totals = np.zeros(packed.sum())
        in_threads(lambda axes: self._pack(axes, rows), np.array_split(np.flatnonzero(packed), 8))
        self._first_level = np.cumsum(shape) - shape
        by_product = not len(self._run_amounts) and sum(shape) <= _MOST_LEVELS_BY_PRODUCT
        self._pairs = (
            self._weighted_pairs() if by_product and sum(shape) <= 8 * len(shape) else None
        )

    def _weighted_pairs(self) -> Floats:
        """Every two-way margin at once: where amounts differ, a matrix product beats a scan."""
        owners = np.repeat(np.arange(len(self._shape)), self._shape)
        levels = (np.arange(len(owners)) - self._first_level[owners]).astype(self._codes.dtype)
        pairs = np.zeros((len(owners), len(owners)))
        for start in range(0, len(self._amounts), _RECORDS_PER_PRODUCT):
            rows = slice(start, start + _RECORDS_PER_PRODUCT)
            block = (self._codes[owners, rows] == levels[:, None]) * np.sqrt(self._amounts[rows])
            pairs += block @ block.T
        return pairs

    def _pack(self, axes: Integers, rows: Integers | None) -> None:
        for axis in axes:
            column = self._codes[axis] if rows is None else np.append(self._codes[axis], -1)[rows]
            for level in range(self._shape[axis]):
                row = self._first_row[axis] + level
                packed = np.packbits(column == level)
                self._bits[row].view(np.uint8)[: len(packed)] = packed
                bits = self._bits[row]
                self._totals[row] = _overlap(bits, bits, self._run_starts, self._run_amounts)

    def margins(self, sets: Sequence[Axes]) -> list[Floats]:
        """The counts of each set of variables, with the axes in the order given."""
        tables = []
        for axes in sets:
            shape = self._shape[list(axes)].tolist()
            sizes = math.prod(shape[:-2]), *[1, *shape][-2:]
            tables.append(self.stack(np.array([axes]), sizes).reshape(shape))
        return tables

    def stack(self, sets: Integers, sizes: Shape) -> Floats:
        """The counts of sets as one array: set, cell of all but the last two variables, those two.

        A row of `sets` is padded in front with -1; `sizes` bounds the three axes of a table.
        """
        counts = np.zeros((len(sets), *sizes))
        if (
            self._pairs is not None
            and sets.shape[1] == 2
            and (self._shape[sets] == sizes[1:]).all()
        ):
            rows, columns = (
                self._first_level[sets[:, [i]]] + np.arange(sizes[i + 1]) for i in (0, 1)
            )
            counts[:, 0] = self._pairs[rows[:, :, None], columns[:, None]]
            return counts
        runs = self._run_starts, self._run_amounts
        bits = self._bits, self._first_row, self._totals, self._gapless
        _count(sets, counts, self._shape, self._codes, self._amounts, *bits, *runs)
        return counts


def _runs(amounts: Floats) -> tuple[Floats, Integers | None, Integers]:
    """The distinct amounts, the record at each bit (-1 for none), and each amount's first word."""
    if amounts.min() == amounts.max():
        return amounts[:1].copy(), None, np.array([0, -(-len(amounts) // _WORD)])
    values, sizes = np.unique(amounts, return_counts=True)
    if len(values) > _MOST_AMOUNTS_PER_WORD * len(amounts) / _WORD:
        return np.zeros(0), None, np.zeros(1, dtype=int)
    starts = np.append(0, np.cumsum(-(-sizes // _WORD)))
    padding = np.repeat(starts[:-1] * _WORD - (np.cumsum(sizes) - sizes), sizes)
    rows = np.full(starts[-1] * _WORD, -1)
    rows[np.arange(len(amounts)) + padding] = np.argsort(amounts, kind="stable")
    return values, rows, starts


@intrinsic  # type: ignore[untyped-decorator]
def _ones(_: Any, word: Any) -> Any:
    """The processor's count of set bits."""
    return types.int64(word), lambda _, builder, __, arguments: builder.ctpop(arguments[0])


@compiled
def _overlap(left: Any, right: Any, run_starts: Integers, run_amounts: Floats) -> float:
    total = 0.0
    for run in range(len(run_amounts)):
        span = slice(run_starts[run], run_starts[run + 1])
        a, b, ones = left[span], right[span], 0
        for word in range(len(a)):
            ones += _ones(a[word] & b[word])
        total += run_amounts[run] * ones
    return total


@compiled
def _count(
    sets: Integers,
    counts: Floats,
    shape: Integers,
    codes: Integers,
    amounts: Floats,
    bits: Any,
    first_row: Integers,
    totals: Floats,
    gapless: Integers,
    run_starts: Integers,
    run_amounts: Floats,
) -> None:
    scratch = np.empty((2, bits.shape[1]), np.uint64)
    for number in range(len(sets)):
        start, cells, packed = 0, 1, True
        for axis in sets[number]:
            if axis < 0:
                start += 1
            else:
                cells *= shape[axis]
                packed &= first_row[axis] >= 0
        axes, table = sets[number, start:], counts[number]
        if not packed or cells > _MOST_CELLS_BY_BITS or len(axes) < 2:
            _count_records(axes, table, shape, codes, amounts)
        elif len(axes) > 2:
            _count_strata(axes, table, shape, bits, first_row, run_starts, run_amounts, scratch)
        else:
            a, b = axes[0], axes[1]
            for i in range(shape[a]):
                for j in range(shape[b]):
                    row, column = first_row[a] + i, first_row[b] + j
                    # Where a variable has no gaps, its last level is what the others leave.
                    if j == shape[b] - 1 and gapless[b]:
                        count = _rest(totals[row], table[0, i, :j])
                    elif i == shape[a] - 1 and gapless[a]:
                        count = _rest(totals[column], table[0, :i, j])
                    else:
                        count = _overlap(bits[row], bits[column], run_starts, run_amounts)
                    table[0, i, j] = count


@compiled
def _rest(total: float, others: Floats) -> float:
    rest = total - others.sum()
    return rest if rest > 1e-14 * total else 0.0


@compiled
def _both(left: Any, right: Any, both: Any) -> Any:
    for word in range(len(both)):
        both[word] = left[word] & right[word]
    return both


@compiled
def _count_strata(
    axes: Integers,
    table: Floats,
    shape: Integers,
    bits: Any,
    first_row: Integers,
    run_starts: Integers,
    run_amounts: Floats,
    scratch: Any,
) -> None:
    a, b, stratum, row = axes[-2], axes[-1], scratch[0], scratch[1]
    strata = 1
    for axis in axes[:-2]:
        strata *= shape[axis]
    for cell in range(strata):
        rest, within = cell, stratum
        for k in range(len(axes) - 3, -1, -1):
            level = bits[first_row[axes[k]] + rest % shape[axes[k]]]
            within = level if k == len(axes) - 3 else _both(within, level, stratum)
            rest //= shape[axes[k]]
        for i in range(shape[a]):
            _both(within, bits[first_row[a] + i], row)
            for j in range(shape[b]):
                table[cell, i, j] = _overlap(row, bits[first_row[b] + j], run_starts, run_amounts)


@compiled
def _count_records(
    axes: Integers, table: Floats, shape: Integers, codes: Integers, amounts: Floats
) -> None:
    cells = np.zeros(len(amounts), np.int32)
    lowest = np.zeros(len(amounts), codes.dtype)
    for i, axis in enumerate(axes):
        from_end = len(axes) - i
        size, column = (
            np.int32(table.shape[-from_end] if from_end < 3 else shape[axis]),
            codes[axis],
        )
        for record in range(len(cells)):
            cells[record] = cells[record] * size + column[record]
            lowest[record] = min(lowest[record], column[record])
    flat = table.reshape(-1)
    for record in range(len(cells)):
        if lowest[record] == 0:
            flat[cells[record]] += amounts[record]
