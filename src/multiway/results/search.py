"""The result of a model search."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from multiway.results.base import Result, plain
from multiway.results.fit import Fit
from multiway.text import Grid, Summary, fixed, number, without_middle

Source = TypeVar("Source")


class Step(Protocol):
    """One model on the way: what changed, and its G², df and score."""

    @property
    def change(self) -> str: ...
    @property
    def model(self) -> Any: ...
    @property
    def g2(self) -> float: ...
    @property
    def df(self) -> int: ...
    @property
    def score(self) -> float: ...


@dataclass(frozen=True, repr=False, eq=False)
class Search(Result):
    """The best model that a search found, and its way there.

    Attributes:
        path: the start and each step, with `.change`, `.model`, `.g2`, `.df` and `.score`.
        criterion: what the score is: "bic", "aic", "bayes", or for "test" the step's p-value.
    """

    best: Fit
    path: Sequence[Step]
    criterion: str = "bic"
    notes: tuple[str, ...] = ()

    @property
    def score_name(self) -> str:
        """The heading of the scores."""
        return {"test": "p", "bayes": "-2 log evidence"}.get(self.criterion, self.criterion.upper())

    def grid(self) -> Grid:
        """The path as text; a long one loses its middle."""
        show = number if self.criterion == "test" else fixed
        rows = without_middle(
            self.path, lambda s: [s.change, fixed(s.g2), number(s.df), show(s.score)], "step"
        )
        return Grid([["step", "G²", "df", self.score_name]], rows)

    def summary(self) -> Summary:
        best = self.best.summary()
        by = "tests" if self.criterion == "test" else self.score_name
        parts = [self.grid(), f"Best: {best.title}", *best.parts]
        notes = dict.fromkeys([*self.notes, *best.notes])
        return Summary(f"Search by {by}: {self.best.describe()}", parts, [*notes])

    def to_dict(self) -> dict[str, Any]:
        fields = ("change", "g2", "df", "score")
        path = [{name: getattr(step, name) for name in fields} for step in self.path]
        return plain(
            {"criterion": self.criterion, "best": self.best, "path": path, "notes": self.notes}
        )


def best_of(source: Source | Search) -> Source | Fit:
    """A search stands for its best fit wherever a fit is wanted."""
    return source.best if isinstance(source, Search) else source
