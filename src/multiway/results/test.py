"""The results of significance tests."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from multiway.errors import InputError, unknown_name
from multiway.results.base import Result
from multiway.results.p_value import HasPValue, PValue
from multiway.text import Grid, Summary, number


@dataclass(frozen=True, repr=False)
class Test(HasPValue, Result):
    """A test statistic with its p-value.

    Attributes:
        name: what was tested, and how.
        df: the degrees of freedom, where the statistic has them.
        p: the p-value with its method; see `p_value`, `p_method` and `p_error`.
        asymptotic_p: the textbook large-sample tail.
    """

    __test__: ClassVar[bool] = False  # keeps pytest from collecting it

    name: str
    statistic: float
    df: float | None
    p: PValue
    asymptotic_p: float | None = None
    notes: tuple[str, ...] = ()

    def summary(self) -> Summary:
        df = "" if self.df is None else f" on {number(self.df)} df"
        return Summary(self.name, [f"statistic {number(self.statistic)}{df}, {self.p}"], self.notes)

    def to_dict(self) -> dict[str, Any]:
        fields = super().to_dict()
        p = fields.pop("p")
        return fields | p


@dataclass(frozen=True, repr=False)
class Tests(Result):
    """Several tests under one title. Index it by position or by name, or iterate over it."""

    __test__: ClassVar[bool] = False

    title: str
    tests: tuple[Test, ...]
    notes: tuple[str, ...] = ()

    def __getitem__(self, key: int | str) -> Test:
        if isinstance(key, int):
            return self.tests[key]
        by_name = {test.name: test for test in self.tests}
        if key not in by_name:
            raise InputError(unknown_name("test", key, by_name))
        return by_name[key]

    def __iter__(self) -> Iterator[Test]:
        return iter(self.tests)

    def __len__(self) -> int:
        return len(self.tests)

    def grid(self) -> Grid:
        """A row per test."""
        rows = [[t.name, t.p_method, number(t.statistic), number(t.df), t.p.brief()] for t in self]
        return Grid([["", "p-value by", "statistic", "df", "p"]], rows, stubs=2)

    def summary(self) -> Summary:
        return Summary(self.title, [self.grid()], self.notes)
