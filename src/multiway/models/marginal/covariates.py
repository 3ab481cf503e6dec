"""The design matrix of a model for logits or odds ratios across strata."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from multiway.arrays import Floats, Mask
from multiway.errors import InputError, ModelError, listing
from multiway.formula.model import Factor
from multiway.formula.parser import parse
from multiway.models.marginal.constraint import Scope, Scores
from multiway.models.structured.scores import scores_by_variable
from multiway.models.structured.terms import MULTIPLICATIVE, TermReader, check_factor
from multiway.solvers.estimable import first_independent
from multiway.solvers.loglinear import hypergraph
from multiway.solvers.margins import ratio
from multiway.tables.storage import Dense
from multiway.tables.table import Table


@dataclass(frozen=True)
class Covariates:
    """Columns over strata. The first is the constant, whose name is empty."""

    matrix: Floats
    names: Sequence[str]
    notes: Sequence[str] = ()


def covariates(
    scope: Scope,
    by: Sequence[str],
    text: str,
    scores: Scores | None,
    occasions: Mapping[str, tuple[str, ...]] | None = None,
) -> Covariates:
    """The columns that `text` spells over the joint levels of `by`, then of `occasions`.

    Effects are contrasts with the first level that occurs. "equal" gives the constant alone.
    """
    levels = {name: scope.table.levels[name] for name in by} | dict(occasions or {})
    shape = tuple(map(len, levels.values()))
    columns, names = [np.ones((int(np.prod(shape)), 1))], [""]
    if text == "equal" and text not in levels:
        return Covariates(columns[0], names)
    if not levels:
        raise ModelError(f"{text!r} needs explanatory variables; name them with by=")
    unordered = [name for name in by if not scope.table.is_ordered(name)]
    strata = Table.from_storage(Dense(np.ones(shape)), levels, unordered=unordered)
    model = parse(text, levels)
    scores = scores_by_variable(scores, model)
    reader = TermReader(strata, model, {}, scores)
    for axes in hypergraph.terms(map(strata.axes, model.generators))[1:]:
        variables = [strata.variables[axis] for axis in axes]
        effect = reader.columns([Factor("", (name,)) for name in variables])
        kept = np.ones((), dtype=bool)
        for name in variables:
            live = scope.live[name] if name in by else np.ones(len(levels[name]), dtype=bool)
            kept = np.logical_and.outer(kept, _after_first(live))
        columns.append(effect.matrix().toarray()[:, kept.reshape(-1)])
        names += np.array(effect.names(), dtype=object)[kept.reshape(-1)].tolist()
    for term in model.terms:
        for factor in term:
            check_factor(factor)
            if factor.function in MULTIPLICATIVE:
                raise ModelError(f"{factor} is not linear, and cannot be part of a constraint")
        effect = reader.columns(term)
        columns.append(effect.matrix().toarray())
        names += effect.names()
    if unused := {*map(str, scores)} - reader.scored:
        raise InputError(f"scores are given for {listing(sorted(unused))}, but no Lin uses them")
    matrix = np.hstack(columns)
    new = first_independent(ratio(matrix, np.linalg.norm(matrix, axis=0)).T, 1e-9)
    return Covariates(matrix[:, new], [names[i] for i in new], reader.notes)


def _after_first(live: Mask) -> Mask:
    return live & (np.cumsum(live) > 1)
