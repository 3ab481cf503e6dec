"""The choice among the chi-squared tail, an exact p-value and a simulated one."""

from collections.abc import Callable
from dataclasses import dataclass

from multiway.errors import UnsupportedError, check_choice
from multiway.inference.p_values.monte_carlo import TOO_LARGE, Draw, Simulation, run_simulation
from multiway.results.p_value import PValue
from multiway.results.test import Test
from multiway.tables.table import Table

METHODS = ("auto", "chi-squared", "exact", "simulate")
ALTERNATIVES = ("two-sided", "less", "greater")


@dataclass(frozen=True)
class Null:
    """A statistic and what is known of its null distribution.

    Attributes:
        trusted: whether the chi-squared tail holds its level.
        cost: the cells in one simulated table.
        scheme: how tables are simulated.
        exact: gives the exact p-value, where there is one.
    """

    statistic: float
    df: int
    trusted: bool
    draw: Draw
    cost: float
    scheme: str = "simulated given the margins"
    exact: Callable[[], float] | None = None


@dataclass(frozen=True)
class Reference:
    """How the user wants the p-value of a test on `table` found."""

    table: Table
    method: str
    simulation: Simulation

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        if self.method in ("exact", "simulate"):
            self.table.require_whole_counts("an exact or simulated p-value")

    def test(
        self, name: str, null: Null, notes: tuple[str, ...], shown: float | None = None
    ) -> Test:
        """The test. `shown` is a monotone function of the statistic to report in its place."""
        statistic = null.statistic if shown is None else shown
        textbook = PValue.chi_squared(statistic, null.df)
        return Test(name, statistic, null.df, self._p(null, textbook), textbook.value, notes)

    def _p(self, null: Null, textbook: PValue) -> PValue:
        if not null.df or self.method == "chi-squared" or (self.method == "auto" and null.trusted):
            return textbook
        try:
            self.table.require_whole_counts("simulation")
        except UnsupportedError:
            return PValue(None, "counts too small for chi-squared, and fractional")
        if null.exact is not None and self.method != "simulate":
            return PValue(null.exact(), "exact")
        if self.method == "exact":
            raise UnsupportedError("this test has no exact form here; use method='simulate'")
        if self.method == "auto" and not self.simulation.affords(null.cost):
            return TOO_LARGE
        return run_simulation(null.draw, null.statistic, null.cost, self.simulation, null.scheme)


def untestable(name: str, notes: tuple[str, ...]) -> Test:
    """The result where the data leave nothing to test."""
    return Test(name, 0.0, 0, PValue.chi_squared(0, 0), None, notes)
