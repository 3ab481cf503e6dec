"""The pieces of the queries that are sent to a data frame engine."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np

from multiway.arrays import Floats, Integers
from multiway.errors import InputError, MultiwayError
from multiway.tables.storage import DROPPED, MISSING

MARGINS_PER_QUERY = 48
_MOST_VALUES_COMPARED = 8  # for so few, comparisons are far quicker than a lookup in DuckDB
_ONE_QUERY_AT_A_TIME = threading.Lock()  # a DuckDB connection serves one thread


@contextmanager
def querying() -> Iterator[None]:
    """Use the engine alone, and tell its failure in one line."""
    try:
        with _ONE_QUERY_AT_A_TIME:
            yield
    except (MemoryError, MultiwayError):
        raise
    except Exception as error:  # each engine has its own errors, with no common base
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"the frame's engine failed: {reason}") from error


def collected(query: Any) -> Any:
    """Run a query and give its rows as an Arrow table."""
    with querying():
        return query.collect(backend="pyarrow").to_native()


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
        if len(values) <= _MOST_VALUES_COMPARED:
            coded = nw.lit(self.null, nw.Int16)
            for value, code in zip(values, self.codes.values(), strict=True):
                coded = nw.when(given == value).then(nw.lit(code, nw.Int16)).otherwise(coded)
            return coded
        coded = given.replace_strict(
            values, list(self.codes.values()), default=self.null, return_dtype=nw.Int16
        )
        return coded.fill_null(self.null)

    def of(self, array: Any) -> Integers:
        """The levels' codes, for an Arrow column of the values."""
        given = array.cast("large_string") if self.as_text else array
        coded = given.combine_chunks().dictionary_encode(null_encoding="encode")
        levels = [self.codes.get(value, self.null) for value in coded.dictionary.to_pylist()]
        return np.array(levels, np.int16).take(coded.indices.to_numpy())

    def recoded(self, new_codes: Integers) -> "Coding":
        """With each level sent to a new one, or dropped."""
        gap = DROPPED if DROPPED in new_codes else MISSING
        new = [*new_codes.tolist(), DROPPED, gap]  # the last two are reached by negative codes
        codes = {value: new[code] for value, code in self.codes.items()}
        gaps = self.gaps and gap == MISSING
        return replace(self, codes=codes, null=new[self.null], size=max(new) + 1, gaps=gaps)
