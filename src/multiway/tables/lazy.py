"""A table whose records stay in a data frame engine, which counts the margins asked for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np

from multiway.arrays import Axes, Floats, Integers
from multiway.errors import UnsupportedError
from multiway.limits import check_array, check_limit, fits_in_array
from multiway.tables.lazy_margins import engine_margins
from multiway.tables.queries import Coding, Sums, collected, column, floats
from multiway.tables.storage import DROPPED, Listed, Storage, code_type
from multiway.tables.survey import Survey

MAX_FETCHED_VALUES = 2**26
"""Variables times distinct records that a lazy table hands over when all its cells are needed."""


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
        for shape in {tuple(map(self.shape.__getitem__, axes)) for axes in sets}:
            check_array(shape)
        if not sets:
            return []
        used = {axis: place for place, axis in enumerate(sorted(set().union(*sets)) or [0])}
        return engine_margins(
            self._selected(),
            self.rows,
            self.sums.terms()[self.sums.amount],
            [self.codings[axis] for axis in used],
            [tuple(map(used.__getitem__, axes)) for axes in sets],
        )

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

    def _selected(self) -> Any:
        frame = nw.from_native(self.frame)
        for coding in self.filters:
            frame = frame.filter(coding.expression() != DROPPED)
        return frame

    def _coded(self, axes: Iterable[int], terms: Sequence[str]) -> Any:
        """The selected records, as codes of some axes, design columns and terms to add up."""
        design = self.units.columns if self.units else ()
        return self._selected().select(
            **{f"v{axis}": self.codings[axis].expression() for axis in axes},
            **{f"u{place}": column(name) for place, name in enumerate(design)},
            **{name: term for name, term in self.sums.terms().items() if name in terms},
        )

    def _grouped(self, terms: Sequence[str], keys: Sequence[str]) -> Any:
        return self._coded(range(len(self.shape)), terms).group_by(*keys).agg(nw.col(*terms).sum())
