"""Bayes factors for independence."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from scipy.special import expit

from multiway.errors import check_choice, check_positive
from multiway.inference.layout import lay_out
from multiway.models.bayes.checks import check_sample
from multiway.results.base import Result, plain
from multiway.solvers.bayes.dirichlet import log_evidence
from multiway.tables.table import Table
from multiway.text import Summary, number

_STRENGTHS = ((150, "very strong"), (20, "strong"), (3, "positive"), (0, "weak"))


@dataclass(frozen=True, repr=False)
class BayesFactor(Result):
    """The evidence for association against independence.

    Attributes:
        log: the natural logarithm of the Bayes factor.
    """

    name: str
    log: float
    notes: tuple[str, ...] = ()

    @property
    def value(self) -> float:
        """The Bayes factor; above 1 it favours association."""
        return math.exp(self.log) if self.log < 700 else math.inf

    @property
    def probability(self) -> float:
        """The posterior probability of association, from even prior odds."""
        return float(expit(self.log))

    def summary(self) -> Summary:
        odds = math.exp(min(abs(self.log), 700))
        strength = next(word for least, word in _STRENGTHS if odds > least)
        side = "association" if self.log > 0 else "independence"
        line = f"{self.value:.4g} (log {number(self.log)}): {strength} evidence for {side}"
        return Summary(self.name, [line], self.notes)

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | plain({"value": self.value, "probability": self.probability})


def bayes_factor(
    table: Table,
    x: str | None = None,
    y: str | None = None,
    *,
    given: str | Iterable[str] = (),
    prior: float = 1.0,
    margins: str = "uniform",
) -> BayesFactor:
    """The Bayes factor for association of `x` and `y` against independence, in one multinomial.

    Args:
        prior: each cell's Dirichlet parameter under association.
        margins: the prior of each margin under independence: "uniform" gives each level `prior`
            too, as Gunel and Dickey do for 1; "summed" adds up the cells' parameters.
    """
    check_sample(table)
    check_positive("prior", prior)
    check_choice("margins", margins, ("uniform", "summed"))
    layout = lay_out(table, x, y, given).occupied()
    check_sample(layout.table, structural_zeros=False)
    strata = layout.strata
    _, rows, columns = strata.shape
    summed = margins == "summed"
    by_stratum = log_evidence(strata.reshape(len(strata), -1), prior)
    by_stratum -= log_evidence(strata.sum(axis=2), prior * columns if summed else prior)
    by_stratum -= log_evidence(strata.sum(axis=1), prior * rows if summed else prior)
    log = float(by_stratum.sum())
    note = f"Dirichlet prior with {number(prior)} for each cell and {margins} margins"
    return BayesFactor(f"Bayes factor for association of {layout}", log, (*layout.notes, note))
