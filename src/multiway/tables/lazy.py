"""A table whose records stay in a data frame engine, which counts the margins asked for."""

import math
import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import narwhals as nw
import numpy as np

from multiway.arrays import Axes, Floats, Integers
from multiway.errors import InputError, UnsupportedError
from multiway.limits import check_array, check_limit, fits_in_array
from multiway.progress import tracked
from multiway.solvers.margins import margin
from multiway.tables.storage import DROPPED, MISSING, Listed, Storage, code_type
from multiway.tables.survey import Survey

MAX_FETCHED_VALUES = 2**27
"""Variables times distinct records that a lazy table hands over when all its cells are needed."""

MARGINS_PER_QUERY = 48
_MOST_SHARED_CELLS = 2**16
_ONE_QUERY_AT_A_TIME = threading.Lock()  # a DuckDB connection serves one thread


def collected(query: Any) -> Any:
    """Run a query and give its rows as an Arrow table."""
    try:
        with _ONE_QUERY_AT_A_TIME:
            return query.collect(backend="pyarrow").to_native()
    except MemoryError:
        raise
    except Exception as error:  # each engine has its own errors, with no common base
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"the frame's engine failed: {reason}") from error


def engine_name(name: str) -> str:
    """A column's name in the engine. Spark would take a full stop for a step into a record."""
    return name.replace(".", "\N{ONE DOT LEADER}")


def column(name: str) -> Any:
    """A column of the user's frame."""
    return nw.col(engine_name(name))


def floats(result: Any, name: str) -> Floats:
    """A column of a query's result; a sum over no rows is zero."""
    return np.nan_to_num(np.array(result[name].to_numpy(), dtype=float))


@dataclass(frozen=True)
class Sums:
    """The columns that are added up over the records of a cell."""

    count: str | None
    weights: Sequence[str]

    def terms(self) -> dict[str, Any]:
        """What a row adds to the records, the weights, their squares and each replicate."""
        records = nw.lit(1.0, nw.Float64) if self.count is None else _real(self.count)
        weights = [_real(name) for name in self.weights]
        factors = [weights[0], weights[0] * weights[0], *weights[1:]] if weights else []
        return {"records": records} | {f"w{i}": f * records for i, f in enumerate(factors)}

    @property
    def amount(self) -> str:
        """The term that a row adds to its cell."""
        return "w0" if self.weights else "records"

    def weight_sums(self, result: Any) -> Floats | None:
        """The sums of all terms but the records."""
        names = list(self.terms())[1:]
        return np.array([floats(result, name) for name in names]) if names else None


def _real(name: str) -> Any:
    return column(name).cast(nw.Float64)


@dataclass(frozen=True)
class Coding:
    """How the values of a column become the levels of an axis.

    Attributes:
        codes: the level of each value.
        null: the level of a null.
        gaps: whether any record lacks an answer.
        as_text: whether the values are compared as text, as those of a categorical must be.
    """

    name: str
    codes: Mapping[Any, int]
    null: int
    size: int
    gaps: bool
    as_text: bool

    def expression(self) -> Any:
        """The level's code, in the engine."""
        given = column(self.name).cast(nw.String) if self.as_text else column(self.name)
        values = [str(value) for value in self.codes] if self.as_text else list(self.codes)
        coded = given.replace_strict(
            values, list(self.codes.values()), default=self.null, return_dtype=nw.Int32
        )
        return coded.fill_null(self.null)

    def recoded(self, new_codes: Integers) -> "Coding":
        """With each level sent to a new one, or dropped."""
        gap = DROPPED if DROPPED in new_codes else MISSING
        new = [*new_codes.tolist(), DROPPED, gap]  # the last two are reached by negative codes
        codes = {value: new[code] for value, code in self.codes.items()}
        gaps = self.gaps and gap == MISSING
        return replace(self, codes=codes, null=new[self.null], size=max(new) + 1, gaps=gaps)


@dataclass(frozen=True)
class Units:
    """The strata and clusters of the whole sample.

    Attributes:
        columns: the columns that hold them.
        entries: by the values of those columns, an entry of `survey`.
    """

    columns: Sequence[str]
    entries: Mapping[tuple[Any, ...], int]
    survey: Survey


@dataclass(frozen=True, eq=False)
class LazyStorage(Storage):
    """Counts that an engine works out on demand.

    Attributes:
        frame: the records, as a native lazy frame.
        rows: how many there are.
        codings: one for each axis.
        filters: codings whose dropped levels select the records.
    """

    frame: Any
    rows: int
    codings: tuple[Coding, ...]
    sums: Sums
    units: Units | None = None
    filters: tuple[Coding, ...] = ()

    lazy = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(coding.size for coding in self.codings))

    def __getstate__(self) -> dict[str, Any]:
        engine = nw.from_native(self.frame).implementation
        if not (engine.is_polars() or engine.is_dask()):
            raise UnsupportedError(
                f"a wide table on a {engine} frame cannot be pickled, since its records stay "
                "behind a connection; take a margin of it first"
            )
        return self.__dict__

    def margin(self, axes: Axes) -> Storage:
        narrower = replace(self, codings=tuple(self.codings[axis] for axis in axes))
        return narrower.listed() if fits_in_array(narrower.shape) else narrower

    def margins(self, sets: Sequence[Axes]) -> list[Floats]:
        """The counts of many small margins, each over the records that are complete on it."""
        for axes in sets:
            check_array(tuple(self.shape[axis] for axis in axes))
        groups = list(self._shared_margins(sets).items())
        found = {}
        for start in tracked(range(0, len(groups), MARGINS_PER_QUERY), "Counting margins"):
            batch = groups[start : start + MARGINS_PER_QUERY]
            counted = self._counted([union for union, _ in batch])
            for (union, members), counts in zip(batch, counted, strict=True):
                for axes in members:
                    with_gaps = margin(counts, tuple(map(union.index, axes)))
                    answered = tuple(slice(int(self.codings[axis].gaps), None) for axis in axes)
                    found[axes] = np.array(with_gaps[answered])
        return [found[tuple(axes)] for axes in sets]

    def count_spectrum(self) -> tuple[Floats, Floats]:
        """The counts that patterns of answers have, and how many patterns have each."""
        amount = self.sums.amount
        patterns = self._grouped([amount], self._code_names)
        result = collected(patterns.group_by(amount).agg(nw.len().alias("patterns")))
        counts = floats(result, amount)
        order = np.argsort(counts)[np.count_nonzero(counts == 0) :]
        return counts[order], floats(result, "patterns")[order]

    def listed(self) -> Listed:
        return self._listed

    def dense(self) -> Floats:
        check_array(self.shape)
        return self._listed.dense()

    def at(self, codes: Integers) -> Floats:
        return self._listed.at(codes)

    def recode(self, axis: int, new_codes: Integers) -> "LazyStorage":
        coding = self.codings[axis].recoded(new_codes)
        codings = (*self.codings[:axis], coding, *self.codings[axis + 1 :])
        filters = (*self.filters, coding) if DROPPED in new_codes else self.filters
        return replace(self, codings=codings, filters=filters)

    @property
    def weighted(self) -> bool:
        return self.units is not None

    @property
    def total(self) -> float:
        return self._totals[0]

    @property
    def n(self) -> float:
        return self._totals[1]

    @property
    def incomplete(self) -> float:
        return self._totals[2]

    @cached_property
    def _totals(self) -> tuple[float, float, float]:
        gapped = [axis for axis, coding in enumerate(self.codings) if coding.gaps]
        terms = list(dict.fromkeys(["records", self.sums.amount]))
        codes = [nw.col(f"v{axis}") for axis in gapped or [0]]
        lowest = self._coded(gapped or [0], terms).with_columns(lowest=nw.min_horizontal(*codes))
        result = collected(lowest.group_by("lowest").agg(nw.col(*terms).sum()))
        complete, records = floats(result, "lowest") >= 0, floats(result, "records")
        total = floats(result, self.sums.amount)[complete].sum()
        return float(total), float(records[complete].sum()), float(records[~complete].sum())

    @cached_property
    def _listed(self) -> Listed:
        if not fits_in_array(self.shape):
            values, advice = self.rows * len(self.shape), "take a margin of the lazy table"
            check_limit("values in its records", values, MAX_FETCHED_VALUES, advice)
        design = [f"u{place}" for place in range(len(self.units.columns if self.units else ()))]
        query = self._grouped(list(self.sums.terms()), [*self._code_names, *design])
        result = collected(query).sort_by([(name, "ascending") for name in self._code_names])
        result = result.filter(floats(result, "records") > 0)
        codes = np.array([result[name].to_numpy() for name in self._code_names])
        frequencies, survey = floats(result, "records"), None
        if self.units is not None:
            keys = zip(*(result[name].to_pylist() for name in design), strict=True)
            entries = [self.units.entries[key] for key in keys] if design else [0] * len(result)
            sums = self.sums.weight_sums(result)
            weights, squares, *replicates = [frequencies] * 2 if sums is None else sums
            survey = replace(
                self.units.survey.take(np.array(entries, dtype=np.intp)),
                weights=weights,
                squares=squares,
                replicates=np.column_stack(replicates) if replicates else None,
            )
        return Listed(codes.astype(code_type(self.shape)), frequencies, self.shape, survey)

    @property
    def _code_names(self) -> list[str]:
        return [f"v{axis}" for axis in range(len(self.shape))]

    def _coded(self, axes: Iterable[int], terms: Sequence[str]) -> Any:
        """The selected records, as codes of some axes, design columns and terms to add up."""
        frame = nw.from_native(self.frame)
        for coding in self.filters:
            frame = frame.filter(coding.expression() != DROPPED)
        design = self.units.columns if self.units else ()
        return frame.select(
            **{f"v{axis}": self.codings[axis].expression() for axis in axes},
            **{f"u{place}": column(name) for place, name in enumerate(design)},
            **{name: term for name, term in self.sums.terms().items() if name in terms},
        )

    def _grouped(self, terms: Sequence[str], keys: Sequence[str]) -> Any:
        return self._coded(range(len(self.shape)), terms).group_by(*keys).agg(nw.col(*terms).sum())

    def _extents(self, axes: Iterable[int]) -> list[int]:
        """The lengths of axes that have a first place for gaps, where there are any."""
        return [self.codings[axis].size + self.codings[axis].gaps for axis in axes]

    @property
    def _most_shared(self) -> int:
        return min(_MOST_SHARED_CELLS, self.rows // 8)  # far fewer cells than records

    @cached_property
    def _block_of(self) -> list[int]:
        """Numbers runs of neighbouring axes, any two of which have a margin that can be shared."""
        block_of, block, cells = [], 0, 1
        for extent in self._extents(range(len(self.shape))):
            if (cells * extent) ** 2 > self._most_shared:
                block, cells = block + 1, 1
            cells *= extent
            block_of.append(block)
        return block_of

    def _shared_margins(self, sets: Sequence[Axes]) -> dict[Axes, list[Axes]]:
        """Gather sets of neighbouring axes under their union, which one group-by then serves."""
        most, block_of = self._most_shared, self._block_of
        by_blocks = defaultdict(list)
        for axes in dict.fromkeys(map(tuple, sets)):
            by_blocks[frozenset(block_of[axis] for axis in axes)].append(axes)
        shared: dict[Axes, list[Axes]] = defaultdict(list)
        for members in by_blocks.values():
            union = tuple(sorted({axis for axes in members for axis in axes}))
            small = math.prod(self._extents(union)) <= most and fits_in_array((1,) * len(union))
            for axes in members:
                shared[union if small else tuple(sorted(axes))].append(axes)
        return shared

    def _place(self, parts: Sequence[tuple[Any, Axes]]) -> Any:
        """The flat place in a margin, from the place in each run of its axes."""
        place = parts[0][0]
        for within, run in parts[1:]:
            place = place * math.prod(self._extents(run)) + within
        return place

    def _counted(self, sets: Sequence[Axes]) -> list[Floats]:
        """The counts of each set of axes, gaps included, from one query."""
        amount = self.sums.amount
        shapes = [self._extents(axes) for axes in sets]
        starts = np.cumsum([0, *map(math.prod, shapes)]).tolist()
        # Building expressions can outlast counting, so each run of axes is numbered only once.
        splits = [[tuple(run) for _, run in groupby(a, self._block_of.__getitem__)] for a in sets]
        names = {run: "r" + "_".join(map(str, run)) for runs in splits for run in runs}
        numbers = {
            name: self._place([(nw.col(f"v{axis}").cast(nw.Int64), (axis,)) for axis in run])
            for run, name in names.items()
        }
        coded = self._coded(sorted({0, *(axis for axes in sets for axis in axes)}), [amount])
        coded = coded.select(amount, **numbers)
        queries = []
        for axes, runs, shape, start in zip(sets, splits, shapes, starts, strict=False):
            gaps = [int(self.codings[axis].gaps) for axis in axes]
            first = start + sum(gap * math.prod(shape[k + 1 :]) for k, gap in enumerate(gaps))
            parts = [(nw.col(names[run]), run) for run in runs]
            cell = self._place(parts) + first if parts else nw.lit(first, nw.Int64)
            cells = coded.select(amount, cell=cell)
            queries.append(cells.group_by("cell").agg(nw.col(amount).sum()))
        result = collected(nw.concat(queries))
        flat = np.bincount(result["cell"].to_numpy(), floats(result, amount), starts[-1])
        pieces = np.split(flat.astype(float), starts[1:-1])
        return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=True)]
