"""Numbers as people write them, with a decimal point or comma and groups of thousands."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from numbers import Number
from typing import Any

import numpy as np

from multiway.arrays import Floats, Integers
from multiway.errors import InputError


def _pattern(decimal: str, groups: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{groups}]\d{{2,3}})*[{groups}]\d{{3}}"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?")


_PATTERNS = {".": _pattern(".", ", '’"), ",": _pattern(",", ". '’")}


class StoredNumber(str):
    """The text of a spreadsheet cell that holds a true number, whose point is never in doubt."""


def parse(value: Any, decimal: str = ".") -> float | None:
    """The number that a value stands for under one decimal mark, if any."""
    if isinstance(value, StoredNumber | Number):
        return float(value)  # type: ignore[arg-type]
    if not isinstance(value, str):
        return None
    if value.isdecimal():
        return float(value)
    text = unicodedata.normalize("NFKC", value).strip().replace("−", "-")
    if not _PATTERNS[decimal].fullmatch(text):
        return None
    number = float(re.sub(rf"[^\deE+\-{decimal}]", "", text).replace(",", "."))
    return number if math.isfinite(number) else None


def any_number(value: Any) -> float | None:
    """The number that a value stands for, with a decimal point or else a decimal comma."""
    number = parse(value)
    return parse(value, ",") if number is None else number


def is_empty(value: Any) -> bool:
    """Whether a value is null, NaN or blank."""
    return value is None or value != value or (isinstance(value, str) and not value.strip())


class Numerals:
    """Reads a file's numbers, with one decimal mark throughout each column.

    Args:
        decimal: the mark, if the user gave it.
        usual: the mark that this kind of file tends to have, if any.
        sure: whether it is taken without further evidence where both would do, as in `1,234`.
    """

    def __init__(
        self, decimal: str | None = None, usual: str | None = ".", sure: bool = True
    ) -> None:
        self._given, self._usual, self._sure = decimal, usual or ".", sure
        self._has_usual = usual is not None
        self._found: dict[str, str] = {}

    def mark(self, name: str) -> str | None:
        """A column's decimal mark, as far as it is known."""
        return self._given or self._found.get(name)

    def column(
        self, name: str, codes: Integers, values: Sequence[Any], place: Callable[[int], str]
    ) -> Floats:
        """The numbers of a coded column, with NaN where it is empty."""
        used = np.bincount(codes.astype(np.intp) + 1, minlength=len(values) + 1)[1:] > 0
        filled = [i for i in np.flatnonzero(used).tolist() if not is_empty(values[i])]

        def quote(index: int) -> str:
            where = place(int(np.argmax(codes == filled[index])))
            return f"{name} is {values[filled[index]]!r} in {where}"

        readings = {
            mark: [parse(values[i], mark) for i in filled] for mark in self.mark(name) or ".,"
        }
        mark = min(readings, key=lambda mark: readings[mark].count(None))
        if None in readings[mark]:
            raise InputError(f"{quote(readings[mark].index(None))}, which is not a number")
        if len(readings) == 2 and readings["."] != readings[","]:
            if not any(None in reading for reading in readings.values()):
                mark = self._usual
                if (doubt := self._doubt(readings)) is not None:
                    raise InputError(
                        f"{quote(doubt)}, which could be a decimal or thousands; give the decimal "
                        "mark with decimal='.' or decimal=',' (--decimal)"
                    )
            self._found[name] = mark
        lookup = np.full(len(values) + 1, math.nan)
        lookup[filled] = readings[mark]
        return lookup[codes]

    def _doubt(self, readings: dict[str, list[Any]]) -> int | None:
        """A value such as `1,234`, unless the usual mark makes it look like the rest of its column.

        Thousands stand beside plain whole numbers, and decimals beside other decimals.
        """
        usual = np.array(readings[self._usual])
        other = np.array(readings["," if self._usual == "." else "."])
        first = int(np.argmax(usual != other))
        beside_whole = ((usual == other) & (usual > 0) & (usual % 1 == 0)).any()
        thousands = usual[first] > other[first]
        plain = beside_whole if thousands else self._has_usual and not beside_whole
        return None if self._sure or plain else first
