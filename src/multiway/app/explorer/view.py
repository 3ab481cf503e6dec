"""What the page is looking at. The page keeps this and sends it with each request."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

from multiway.analysis.display_kinds import display_kind
from multiway.analysis.searches.stepwise import Move, Space
from multiway.errors import InputError, check_choice
from multiway.formula.model import Model
from multiway.limits import check_limit
from multiway.models.fitting import as_model, fit
from multiway.plots.cells import MAX_TILES
from multiway.results.fit import Fit
from multiway.results.residuals import KINDS
from multiway.tables.table import Table, check_table

MAX_VARIABLES = 12
"""Variables in one model: their graph has 66 edges to click."""

MAX_HISTORY = 50

SHADINGS = {
    "calibrated": "Cell p-values",
    "pearson": "Pearson residuals",
    "deviance": "Deviance residuals",
    "adjusted": "Adjusted residuals",
    "standardized_deviance": "Standardized deviance",
    "freeman_tukey": "Freeman-Tukey residuals",
    "none": "No shading",
}
INDEPENDENCES = {
    "matrix": ["marginal", "conditional"],
    "sequential": ["joint", "conditional", "mutual"],
}

_FIRST_CELLS = 2_048
_READING = {
    "variables": list,
    "count": str | bool,
    "keep_missing": bool,
    **dict.fromkeys(["weight", "strata", "cluster", "fpc", "layout", "sheet"], str),
}


def part(request: Any, name: str, kind: Any, default: Any = ...) -> Any:
    """A field of a request, which must have this type."""
    value = request.get(name) if isinstance(request, dict) else None
    if value is None and default is not ...:
        return default
    if not isinstance(value, kind):
        raise InputError(f"the request's {name} is missing or has the wrong type")
    return value


def texts(request: Any, name: str) -> list[str]:
    """A field that is a list of texts; empty if it is absent."""
    return [part({name: value}, name, str) for value in part(request, name, list, [])]


def reading_of(request: Any) -> dict[str, Any]:
    """The options of `read` that the page may set. None of them names a file."""
    given = part(request, "reading", dict, {})
    for name in given:
        check_choice("reading option", name, _READING)
    texts(given, "variables")
    return {name: part(given, name, _READING[name], None) for name in given}


class Step(NamedTuple):
    """A call of one of a table's methods; it is both run and written out as Python."""

    method: str
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class Arranged:
    """A table after the page's steps. Two are the same if they came about in the same way."""

    key: str
    table: Table = field(compare=False)
    steps: tuple[Step, ...] = field(compare=False)

    @classmethod
    def of(cls, whole: Table, request: Any, origin: str) -> "Arranged":
        """Choose and order the variables, then merge and order their levels."""
        names = texts(request, "variables") or first_variables(whole)
        check_limit("variables", len(names), MAX_VARIABLES, "untick some")
        steps = [] if tuple(names) == whole.variables else [Step("margin", tuple(names))]
        for change in part(request, "changes", list, []):
            variable, levels = part(change, "variable", str), texts(change, "levels")
            merged = part(change, "into", str, None)
            if variable not in names:
                continue
            if merged is None:
                steps.append(Step("order", ({variable: levels},)))
            else:
                steps.append(Step("merge", (variable, {merged: levels})))
        return _after_steps(cls(json.dumps([origin, steps]), whole, tuple(steps)))


@lru_cache(16)
def _after_steps(plan: Arranged) -> Arranged:
    """Kept, because a margin of a lazy table is a query over all its records."""
    table = plan.table
    for step in plan.steps:
        table = getattr(table, step.method)(*step.arguments)
    check_limit("tiles", table.size, MAX_TILES, "untick a variable or merge levels")
    check_table(table)
    return replace(plan, table=table)


def first_variables(table: Table) -> list[str]:
    """All the variables if they can be drawn; otherwise the first that make a readable figure."""
    if table.size <= MAX_TILES and len(table.variables) <= MAX_VARIABLES:
        return list(table.variables)
    names: list[str] = []
    cells = 1
    for name, size in zip(table.variables, table.shape, strict=True):
        if not names or (cells * size <= _FIRST_CELLS and len(names) < MAX_VARIABLES // 2):
            names.append(name)
            cells *= size
    return names


def model_of(request: Any, table: Table) -> Model:
    """The model that a request asks for, after its `move`, with every main effect.

    Generators in place of text are those of another choice of variables, and are cut down to fit.
    """
    given = part(request, "model", str | list, "mutual")
    if isinstance(given, str):
        model = as_model(given, table)
    else:
        groups = (texts({"model": group}, "model") for group in given)
        model = Model(tuple(tuple(name for name in table.variables if name in g) for g in groups))
    if move := part(request, "move", dict, None):
        table.axes(term := texts(move, "term"))
        model = Move(part(move, "adds", bool), tuple(term)).applied(model)
    # Symm ties its variables' main effects together; freeing them would make another model.
    factors = (factor for term in model.terms for factor in term)
    tied = {name for factor in factors if factor.function == "Symm" for name in factor.variables}
    mains = ((name,) for name in table.variables if name not in tied)
    return Model(Space(table).tidy(Model((*model.generators, *mains))).generators, model.terms)


@lru_cache(2 * MAX_HISTORY)
def fitted(data: Arranged, model: Model) -> Fit:
    """A fit, kept so that its p-value is found only once."""
    return fit(data.table, model)


def models_tried(request: Any, data: Arranged) -> tuple[Model, ...]:
    """The history, less any ordinal model whose order of levels has since been undone."""
    tried = texts(request, "tried")
    check_limit("models in the history", len(tried), MAX_HISTORY)
    models = []
    for model in dict.fromkeys(model_of({"model": text}, data.table) for text in tried):
        with suppress(InputError):
            models.append(fitted(data, model).model if model.terms else model)
    return tuple(models)


@dataclass(frozen=True)
class Display:
    """A kind of display, what shades it, and for some kinds which independence they show."""

    kind: str
    shading: str
    independence: str | None

    @classmethod
    def of(cls, request: Any) -> "Display":
        kind = part(request, "display", str, "mosaic")
        shading = part(request, "shading", str, "calibrated")
        display_kind(kind)
        check_choice("shading", shading, SHADINGS)
        independence = part(request, "independence", str, None)
        return cls(
            kind, shading, independence if independence in INDEPENDENCES.get(kind, ()) else None
        )

    @property
    def residuals(self) -> str:
        """The kind of residual that goes with the shading."""
        return self.shading if self.shading in KINDS else "pearson"

    @property
    def options(self) -> dict[str, str]:
        """The options of the display's function that differ from its defaults."""
        taken = display_kind(self.kind).options
        options = {"independence": self.independence} if self.independence else {}
        if self.shading in KINDS and "residuals" in taken:
            options["residuals"] = self.shading
        elif self.shading != "calibrated" and "shading" in taken:
            options["shading"] = "none" if self.shading == "none" else "classic"
        return options

    @property
    def quick_options(self) -> Mapping[str, str] | None:
        """The nearest options that need no simulation; None if the display itself simulates."""
        taken = display_kind(self.kind).options
        if "samples" in taken:
            return None
        # By default a double-decker plot is coloured by its response.
        calibrated = self.shading == "calibrated" and self.kind != "double-decker"
        return self.options | (
            {"shading": "bonferroni"} if calibrated and "shading" in taken else {}
        )


class View(NamedTuple):
    """Everything that a figure or a download depends on.

    Attributes:
        name: what the table is called.
        tried: the models of the history.
    """

    name: str
    data: Arranged
    model: Model
    display: Display
    tried: tuple[Model, ...] = ()

    @property
    def fit(self) -> Fit:
        return fitted(self.data, self.model)
