"""The columns of one factor of a regression's term, and the options that choose them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from multiway.arrays import Floats, Integers
from multiway.errors import ModelError, check_mapping
from multiway.formula.model import Factor, Model, quoted
from multiway.models.logit.patterns import Codes, occurring
from multiway.models.structured.scores import (
    label_value,
    level_scores,
    scored,
    scores_by_variable,
    scores_note,
)
from multiway.models.structured.terms import MULTIPLICATIVE, TermReader, check_factor
from multiway.tables.table import Table
from multiway.tables.validation import level_code


@dataclass(frozen=True, eq=False)
class Part:
    """One factor: for each cell of its variables, a column among `names` and the value there.

    Attributes:
        levels: if it contrasts levels with a reference, the names of all, the reference first.
        centre: what was taken from the scores to keep the columns well apart.
    """

    variables: tuple[str, ...]
    names: Sequence[str]
    columns: Integers
    values: Floats
    levels: Sequence[str] = ()
    centre: float = 0.0


class PartMaker:
    """Makes each factor's part once, noting the scores that it uses."""

    def __init__(
        self, table: Table, model: Model, seen: Codes, scores: Any, reference: Mapping[str, object]
    ) -> None:
        self._table, self._model, self._seen = table, model, seen
        self._scores, self._reference = {} if scores is None else scores, reference
        self.notes: list[str] = []
        self._made: dict[tuple[Factor, bool], Part] = {}
        self.used_scores: dict[str, Floats] = {}

    def part(self, factor: Factor, contrast: bool) -> Part:
        """With `contrast`, a variable has no column for its reference level."""
        key = factor, contrast and factor.is_variable
        if key not in self._made:
            check_factor(factor)
            if factor.is_variable:
                self._made[key] = self._levels(factor.variables[0], contrast)
            elif factor.function == "Lin":
                self._made[key] = self._linear(factor)
            else:
                self._made[key] = self._other(factor)
        return self._made[key]

    def _levels(self, name: str, contrast: bool) -> Part:
        labels = self._table.levels[name]
        order = np.flatnonzero(occurring(self._seen[name], len(labels))).tolist()
        if name in self._reference:
            first = level_code(self._table.levels, name, self._reference[name])
            if first not in order:
                raise ModelError(f"the reference level {name}={labels[first]} has no records")
            order.sort(key=lambda code: code != first)
        names, own = [f"{name}[{labels[code]}]" for code in order], order[contrast:]
        columns, values = np.zeros(len(labels), dtype=np.intp), np.zeros(len(labels))
        columns[own], values[own] = np.arange(len(own)), 1
        return Part((name,), names[contrast:], columns, values, names if contrast else ())

    def _linear(self, factor: Factor) -> Part:
        (name,), table = factor.variables, self._table
        shared = self._scores.get(name) if isinstance(self._scores, Mapping) else self._scores
        given = dict(factor.options).get("scores", shared)
        scores, advice = level_scores(table, name, given), ""
        own = [label_value(label) for label in table.levels[name]]
        if given is None and None not in own and own != scores.tolist():
            advice = f"; for the labels' own values write Lin({quoted(name)}, scores=labels)"
        self.notes.append(scores_note(table, name, scores) + advice)
        title = str(factor) if name in self.used_scores else f"Lin({name})"
        self.used_scores.setdefault(name, scores)
        return Part((name,), [title], np.zeros(len(scores), dtype=np.intp), scores)

    def _other(self, factor: Factor) -> Part:
        if factor.function in MULTIPLICATIVE:
            raise ModelError(f"{factor} is not linear, so it cannot be a term of a regression")
        reader = TermReader(self._table.margin(factor.variables), self._model, {}, {})
        columns = reader.columns([factor])
        self.notes += reader.notes
        return Part(factor.variables, columns.names(), columns.codes, columns.values)


def check_options(
    models: Sequence[Model], scores: Any, reference: Mapping[str, object] | None
) -> None:
    """Refuse scores and reference levels that none of these models would use."""
    check_mapping("reference", reference, "{'Dept': 'F'}")
    for name in map(str, scores_by_variable(scores, models[0])):
        if not any(name in scored(model) for model in models):
            raise ModelError(f"scores are given for {name}, but there is no Lin({quoted(name)})")
    for name in reference or ():
        if not any(name in model.variables for model in models):
            raise ModelError(f"a reference level is given for {name}, which is no predictor")
