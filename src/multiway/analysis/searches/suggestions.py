"""The terms whose addition or removal would help a model most."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from multiway.analysis.searches.stepwise import Move, Scorer, Space
from multiway.errors import ConvergenceError, LimitError, check_choice, check_whole
from multiway.formula.model import Model
from multiway.limits import check_array
from multiway.models.fitting import as_model, fit
from multiway.results.base import Result
from multiway.tables.table import Table, check_table
from multiway.text import Grid, Summary, fixed, number

_NO_CHANGE = 1e-7


@dataclass(frozen=True, repr=False)
class Suggestion(Result):
    """One term to add or remove.

    Attributes:
        model: the model after the change.
        change: the change in AIC or BIC; a negative one is an improvement.
        g2: the G² of that model, on `df` degrees of freedom.
    """

    adds: bool
    term: tuple[str, ...]
    model: Model
    change: float
    g2: float
    df: int

    def summary(self) -> Summary:
        return Summary(f"{Move(self.adds, self.term)}: {self.model}")


@dataclass(frozen=True, repr=False)
class Suggestions(Result):
    """Changes to `model`, the most helpful first."""

    model: Model
    criterion: str
    steps: tuple[Suggestion, ...]

    def summary(self) -> Summary:
        rows = [
            [str(Move(step.adds, step.term)), fixed(step.change), fixed(step.g2), number(step.df)]
            for step in self.steps
        ]
        header = ["", f"change in {self.criterion.upper()}", "G²", "df"]
        return Summary(f"Next steps from {self.model}", [Grid([header], rows)])


def suggest(table: Table, model: Any, *, criterion: str = "bic", most: int = 6) -> Suggestions:
    """Rank the models that are one term away. Main effects and structured terms stay.

    Args:
        model: as for `fit`; the variables that it does not name are summed out.
        criterion: "aic" or "bic".
        most: how many to give.
    """
    check_table(table)
    check_choice("criterion", criterion, ("aic", "bic"))
    check_whole("most", most)
    model = as_model(model, table)
    table = table.margin([name for name in table.variables if name in model.variables])
    check_array(table.shape)
    space, here = Space(table), getattr(fit(table, model), criterion)
    scorer = Scorer(space, criterion)

    def score(candidate: Model) -> float:
        if not candidate.terms:
            return scorer(candidate)
        with suppress(ConvergenceError, LimitError):
            return getattr(fit(table, candidate), criterion)
        return math.inf

    changes = {move: score(move.applied(model)) - here for move in space.moves(model, "both")}
    useful = [move for move, change in changes.items() if _NO_CHANGE < abs(change) < math.inf]
    steps = []
    for move in sorted(useful, key=changes.__getitem__)[:most]:
        moved = fit(table, move.applied(model))
        steps.append(Suggestion(*move, moved.model, changes[move], moved.g2, moved.df))
    return Suggestions(model, criterion, tuple(steps))
