"""The result of a significance test."""

from dataclasses import dataclass
from typing import Any, ClassVar

from multiway.results.base import Result
from multiway.results.p_value import HasPValue, PValue
from multiway.text import Summary, number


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
