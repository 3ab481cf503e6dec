"""A p-value together with how it was found."""

from dataclasses import dataclass
from typing import Any

from scipy.special import chdtrc

from multiway.text import probability


@dataclass(frozen=True)
class PValue:
    """A p-value and its method, or None and the reason.

    Attributes:
        method: starts with "chi-squared", "exact" or "simulated" where one of those applies.
        error: the Monte Carlo standard error, if simulated.
        samples: the number of simulated tables.
        seed: the seed that they came from.
    """

    value: float | None
    method: str
    error: float | None = None
    samples: int | None = None
    seed: int | None = None

    @classmethod
    def chi_squared(cls, statistic: float, df: float) -> "PValue":
        """The textbook tail."""
        value = chi_squared_tail(statistic, df)
        return cls(value, "chi-squared" if value is not None else "no degrees of freedom to test")

    def brief(self) -> str:
        """The value alone, for a column."""
        return probability(self.value)

    def __str__(self) -> str:
        if self.value is None:
            return f"no p-value ({self.method})"
        shown = probability(self.value)
        shown = f"p {shown}" if shown.startswith("<") else f"p = {shown}"
        if self.error is None:
            return f"{shown} ({self.method})"
        return f"{shown} ± {self.error:.2g} ({self.method}; seed {self.seed})"

    def to_dict(self) -> dict[str, Any]:
        """Plain values, under the names that results use."""
        return {
            "p_value": self.value,
            "p_method": self.method,
            "p_error": self.error,
            "p_samples": self.samples,
            "p_seed": self.seed,
        }


class HasPValue:
    """The parts of a result's `p` under their public names."""

    p: Any

    @property
    def p_value(self) -> float | None:
        """A p-value that holds its level, or None if there is none."""
        return self.p.value

    @property
    def p_method(self) -> str:
        """How `p_value` was found, or why there is none."""
        return self.p.method

    @property
    def p_error(self) -> float | None:
        """The Monte Carlo standard error of a simulated `p_value`."""
        return self.p.error


def chi_squared_tail(statistic: float, df: float) -> float | None:
    """P(χ² ≥ statistic); None where there are no degrees of freedom."""
    return float(chdtrc(float(min(df, 1e300)), max(statistic, 0.0))) if df > 0 else None
