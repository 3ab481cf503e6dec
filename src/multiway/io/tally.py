"""Rows pooled by their values, batch after batch, so that memory follows the table."""

import math
from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, chain, islice
from typing import Any

import numpy as np

from multiway.arrays import Floats, Integers, Mask
from multiway.errors import InputError
from multiway.io.options import Plan
from multiway.io.source import Batch, Coded, Request, Source
from multiway.limits import MAX_LEVELS, check_limit
from multiway.progress import tracked
from multiway.solvers.parallel import cores, in_threads
from multiway.tables.storage import row_keys

MAX_HELD_VALUES = 2**29
"""Columns times distinct rows that reading holds in memory."""

_ROWS_LEFT_APART = 10_000  # a small input keeps its rows, so that messages can name them
_VALUES_BEFORE_POOLING = 2**25


@dataclass(frozen=True)
class Tally:
    """Entries that each stand for one row of the source, or for several equal rows.

    Attributes:
        columns: the values of each entry.
        size: the number of entries.
        place: names an entry for a message.
        rows: the rows behind each entry; None while the entries are the rows, in their order.
        counts: the sum of their counts, if there is a count column.
        weights: over their records, the sums of the weights, the squared weights, and each
            replicate weight.
    """

    columns: dict[str, Coded]
    size: int
    place: Callable[[int], str] = lambda entry: "some rows"
    rows: Floats | None = None
    counts: Floats | None = None
    weights: Floats | None = None

    @property
    def row_count(self) -> int:
        """The number of rows in the source."""
        return self.size if self.rows is None else int(self.rows.sum())

    @property
    def frequencies(self) -> Floats:
        """The records behind each entry."""
        if self.counts is not None:
            return self.counts
        return np.ones(self.size) if self.rows is None else self.rows

    def uses(self, name: str) -> Floats:
        """The rows that hold each value of a column, and last those that hold a null."""
        if name not in self._uses:
            codes, values = self.columns[name]
            counts = np.bincount(np.add(codes, 1, dtype=np.intp), self.rows, len(values) + 1)
            self._uses[name] = np.append(counts[1:], counts[0]).astype(float)
        return self._uses[name]

    @cached_property
    def _uses(self) -> dict[str, Floats]:
        return {}

    def only(self, names: Iterable[str]) -> "Tally":
        """With these columns alone."""
        return replace(self, columns={name: self.columns[name] for name in names})

    def take(self, kept: Mask) -> "Tally":
        """Some of the entries."""
        if kept.all():
            return self
        entries = np.flatnonzero(kept)
        return Tally(
            {name: Coded(codes[entries], values) for name, (codes, values) in self.columns.items()},
            len(entries),
            lambda entry: self.place(int(entries[entry])),
            *(
                None if s is None else s[..., entries]
                for s in (self.rows, self.counts, self.weights)
            ),
        )

    def pooled(self) -> "Tally":
        """With equal entries added up."""
        codes = [column.codes for column in self.columns.values()]
        sizes = tuple(len(column.values) for column in self.columns.values())
        shape = tuple(size + 1 for size in sizes)
        kept: Any
        if codes and len(shape) < 32 and math.prod(shape) <= min(2 * self.size, 2**31):
            group = _cell_numbers(codes, shape)
            rows = np.bincount(group, self.rows)
            kept = np.flatnonzero(rows)
            codes = [column - 1 for column in np.unravel_index(kept, shape)]
        else:
            keys = row_keys(np.array(codes).reshape(len(codes), self.size), sizes)
            _, first, group = np.unique(keys, return_index=True, return_inverse=True)
            rows, kept = np.bincount(group, self.rows), slice(None)
            codes = [column[first] for column in codes]

        def added(amounts: Floats) -> Floats:
            return np.bincount(group, amounts)[kept].astype(float, copy=False)

        return Tally(
            {
                name: Coded(new.astype(old.codes.dtype, copy=False), old.values)
                for (name, old), new in zip(self.columns.items(), codes, strict=True)
            },
            len(rows[kept]),
            rows=rows[kept].astype(float),
            counts=None if self.counts is None else added(self.counts),
            weights=None if self.weights is None else np.array([*map(added, self.weights)]),
        )


def _cell_numbers(codes: Sequence[Integers], shape: Sequence[int]) -> Integers:
    """Each entry's place in an array that has the nulls first along every axis."""
    # Narrow unsigned arithmetic is the quickest; a null wraps around, and the offset wraps it back.
    kind = np.uint16 if math.prod(shape) < 2**16 else np.uint32
    numbers: Any = codes[0].astype(kind)
    for column, size in zip(codes[1:], shape[1:], strict=True):
        numbers *= size
        np.add(numbers, column, out=numbers, dtype=kind, casting="unsafe")
    numbers += sum(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return numbers.astype(np.intp)


def joined(tallies: Sequence[Tally], names: Iterable[str]) -> Tally:
    """The entries of several tallies, one after the other."""
    if len(tallies) == 1:
        return tallies[0].only(names)
    starts = [0, *accumulate(tally.size for tally in tallies)]
    places = [tally.place for tally in tallies]

    def place(entry: int) -> str:
        index = bisect_right(starts, entry) - 1
        return places[index](entry - starts[index])

    def stacked(parts: list[Any]) -> Floats | None:
        return None if parts[0] is None else np.concatenate(parts, axis=-1)

    apart = all(tally.rows is None for tally in tallies)
    return Tally(
        {name: _joined_column([tally.columns[name] for tally in tallies]) for name in names},
        starts[-1],
        place,
        None
        if apart
        else stacked([np.ones(t.size) if t.rows is None else t.rows for t in tallies]),
        stacked([tally.counts for tally in tallies]),
        stacked([tally.weights for tally in tallies]),
    )


def _joined_column(parts: Sequence[Coded]) -> Coded:
    positions: dict[Any, int] = {}
    moves = [
        [positions.setdefault(v if v == v else None, len(positions)) for v in part.values]
        for part in parts
    ]
    values = list(positions)
    codes = [part.recoded(move, values).codes for part, move in zip(parts, moves, strict=True)]
    return Coded(np.concatenate(codes), values)


def gather(
    source: Source, plan: Plan, needed: Collection[str], optional: Collection[str], in_order: bool
) -> Tally:
    """Read a source on all cores.

    Args:
        source: the rows.
        plan: the count and weight columns.
        needed: columns to read.
        optional: columns to read until they prove to have too many values to be variables.
        in_order: whether to keep the rows apart while they fit, since their order may matter.
    """
    wanted = {*needed, *optional}
    request = Request([name for name in source.names if name in wanted], plan.numbers)
    spare = set(optional) - set(needed)

    def drop_crowded(tally: Tally) -> Tally:
        crowded = {
            name
            for name, column in tally.columns.items()
            if name in spare and len(column.values) > MAX_LEVELS
        }
        if crowded:  # two threads may race here, and then a column is dropped a batch later
            request.categories = [name for name in request.categories if name not in crowded]
        return tally.only(name for name in tally.columns if name not in crowded)

    def read_part(batches: Iterable[Batch]) -> list[Tally]:
        tallies = []
        for batch in batches:
            tally = drop_crowded(_tally_of(batch, request.categories, plan, source))
            cells = math.prod(len(column.values) + 1 for column in tally.columns.values())
            apart = in_order or tally.size <= _ROWS_LEFT_APART or cells > 2 * tally.size
            tallies.append(tally if apart else tally.pooled())
        return tallies

    def join(tallies: list[Tally]) -> Tally:
        names = [name for name in request.categories if all(name in t.columns for t in tallies)]
        return drop_crowded(joined(tallies, names))

    parts = source.parts(request)
    held: list[Tally] = []
    for part in parts:  # the first rows, read alone, settle which columns the rest can do without
        held += read_part(part)
        if not spare or sum(tally.row_count for tally in held) > MAX_LEVELS:
            break
    if (later := next(parts, None)) is not None:
        held = [join(held)]
        parts = iter(tracked(chain([later], parts), "Reading"))
    threshold = _VALUES_BEFORE_POOLING
    while window := list(islice(parts, 4 * cores())):
        held += (tally for part in in_threads(read_part, window) for tally in part)
        per_entry = len(request.categories) + 8 * len(plan.numbers)
        if sum(tally.size for tally in held) * max(per_entry, 8) > threshold:
            whole = join(held)
            held = [whole if len(whole.columns) > 64 else whole.pooled()]
            values = held[0].size * max(per_entry, 8)
            advice = "choose fewer variables, or tabulate a lazy frame of the data"
            check_limit("values in distinct rows", values, MAX_HELD_VALUES, advice)
            threshold = max(threshold, min(2 * values, MAX_HELD_VALUES))
    if not any(tally.size for tally in held):
        raise InputError("the table is empty: there are no rows of data")
    return join(held)


def _tally_of(batch: Batch, names: Sequence[str], plan: Plan, source: Source) -> Tally:
    tally = Tally({name: batch.coded(name) for name in names}, batch.size, batch.place)
    if not plan.numbers:
        return tally
    numbers = {name: batch.numbers(name, source.numerals) for name in plan.numbers}
    blank = checked_amounts(tally, numbers, plan)
    counts = None if plan.count is None else numbers[plan.count]
    weights = None
    if plan.weight is not None:
        first, *replicates = (numbers[name] for name in plan.weights)
        weights = np.array([first, first**2, *replicates])
        if counts is not None:
            weights *= counts
    return replace(tally, counts=counts, weights=weights).take(~blank)


def checked_amounts(tally: Tally, numbers: dict[str, Floats], plan: Plan) -> Mask:
    """Refuse counts and weights that are missing, infinite or negative; give the blank rows."""
    blank = np.isnan(next(iter(numbers.values())))
    if blank.any():
        for name, (codes, values) in tally.columns.items():
            if name not in numbers:
                blank &= np.array([*(v is None or v == "" for v in values), True])[codes]
    for name, amounts in numbers.items():
        # Some methods of replication give a few negative weights.
        lowest = -np.inf if name in plan.replicates else 0
        bad = ~((amounts >= lowest) & np.isfinite(amounts) | blank)
        if bad.any():
            row = int(bad.argmax())
            raise bad_amount(name, plan, amounts[row], tally.place(row))
    return blank


def bad_amount(name: str, plan: Plan, amount: float, where: str) -> InputError:
    """The error for a count or weight that cannot be used."""
    kind = "weight" if name in plan.weights else "count"
    state = "missing" if math.isnan(amount) else f"{amount:g}"
    column = "" if name.casefold() == kind else f" {name}"
    return InputError(
        f"the {kind}{column} is {state} in {where}; {kind}s must be given, finite and not negative"
    )
