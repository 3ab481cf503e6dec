"""What a regression is apart from its counts: the formula, the event and the kind of model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from multiway.errors import InputError, ModelError, listing
from multiway.formula.model import Model, quoted
from multiway.formula.parser import parse
from multiway.formula.scanner import Scanner
from multiway.results.notes import summed_out_notes
from multiway.solvers.regression.response_kinds import Continuation, Cumulative, Kind, Loglinear
from multiway.tables.binary import default_event
from multiway.tables.table import Table, check_complete
from multiway.tables.validation import level_code


@dataclass(frozen=True)
class Formula:
    """A response and the model of its predictors. It prints as text that parses to itself."""

    response: str
    predictors: Model

    def __str__(self) -> str:
        terms = ["*".join(map(quoted, names)) for names in self.predictors.generators]
        terms += [":".join(map(str, term)) for term in self.predictors.terms]
        return f"{quoted(self.response)} ~ {' + '.join(terms) or 1}"


@dataclass(frozen=True, eq=False)
class LogitModel:
    """A regression of a categorical response.

    Attributes:
        order: the codes of the response's levels; first the event, or the baseline.
        nonparallel: the variables whose effects may differ from one cut to the next.
    """

    formula: Formula
    kind: str
    link: str
    order: tuple[int, ...]
    nonparallel: frozenset[str] = frozenset()
    scores: Any = None
    reference: Mapping[str, object] = field(default_factory=dict)

    def __str__(self) -> str:
        words = [word for word in (self.kind, self.link) if word not in ("binary", "logit")]
        words += ["nonparallel"] * bool(self.nonparallel)
        return f"{self.formula} ({', '.join(words)})" if words else str(self.formula)

    @property
    def sign(self) -> int:
        """What the solver's slopes are multiplied by, so that positive means higher levels."""
        return -1 if self.kind in ("cumulative", "continuation") else 1

    def with_predictors(self, predictors: Model) -> "LogitModel":
        """The same kind of model with other terms."""
        return replace(self, formula=Formula(self.formula.response, predictors))

    def solver_kind(self, n_levels: int) -> Kind:
        """How the predictors give the chances."""
        if self.kind in ("baseline", "adjacent"):
            return Loglinear(n_levels, adjacent=self.kind == "adjacent")
        if self.kind == "cumulative":
            return Cumulative(self.link)
        return Continuation(n_levels, self.link)


def split_formula(text: object) -> tuple[str, int]:
    """The response, and the place where the predictors start."""
    if not isinstance(text, str) or "~" not in text:
        raise ModelError(f"a regression is written like 'Y ~ A + B', not {text!r}")
    scanner = Scanner(text)
    response = scanner.name("the response")
    scanner.expect("~")
    return response, scanner.position


def read_formula(table: Table, text: str | Formula, aside: Sequence[str] = ()) -> Formula:
    """Parse `Y ~ ...`, where `.` stands for every variable but the response and those `aside`."""
    text = str(text) if isinstance(text, Formula) else text
    response, start = split_formula(text)
    table.axes([response, *aside])
    if text[start:].strip() == "1":
        return Formula(response, Model(()))
    right = " " * start + text[start:]
    levels = {v: labels for v, labels in table.levels.items() if v not in (response, *aside)}
    try:
        return Formula(response, parse(right, levels))
    except ModelError:
        named = parse(right, table.levels).variables - set(levels)
        if not named:
            raise
    raise ModelError(f"{listing(sorted(named))} cannot also be a predictor")


def on_formula(
    table: Table, formula: Formula, aside: Sequence[str] = ()
) -> tuple[Table, list[str]]:
    """The margin on the variables that a regression needs, and a note on the others."""
    needed = {formula.response, *formula.predictors.variables, *aside}
    used = table.margin([name for name in table.variables if name in needed])
    check_complete(used)
    return used, summed_out_notes(table.variables, used.variables)


def event_code(table: Table, response: str, event: object, seen: Sequence[int]) -> int:
    """The level that is modelled: by default yes, true or 1, else the last that occurs."""
    if len(seen) < 2:
        only = table.levels[response][seen[0]]
        raise InputError(f"{response} is always {only!r}, which leaves nothing to explain")
    if event is None:
        event = default_event([table.levels[response][code] for code in seen])
    code = level_code(table.levels, response, event)
    if code not in seen:
        raise InputError(f"the event {response}={table.levels[response][code]} never occurs")
    return code
