"""The design matrix of a model for logits or odds ratios across strata."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from multiway.arrays import Floats
from multiway.errors import ModelError
from multiway.formula.parser import parse
from multiway.models.logit.coding import Coding
from multiway.models.logit.factors import check_options
from multiway.models.marginal.constraint import Scope, Scores
from multiway.solvers.estimable import first_independent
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

    They are coded as in a logit model. "equal" gives the constant alone.
    """
    levels = {name: scope.table.levels[name] for name in by} | dict(occasions or {})
    shape = tuple(map(len, levels.values()))
    size = math.prod(shape)
    if text == "equal" and text not in levels:
        return Covariates(np.ones((size, 1)), [""])
    if not levels:
        raise ModelError(f"{text!r} needs explanatory variables; name them with by=")
    unordered = [name for name in by if not scope.table.is_ordered(name)]
    strata = Table.from_storage(Dense(np.ones(shape)), levels, unordered=unordered)
    model = parse(text, levels)
    check_options([model], scores, None)
    seen = {name: np.arange(len(labels)) for name, labels in levels.items()}
    coding = Coding(
        strata, model, seen | {name: seen[name][scope.live[name]] for name in by}, scores
    )
    codes = dict(zip(levels, np.indices(shape).reshape(len(shape), size), strict=True))
    names, _, weights = coding.contrasts()
    matrix = coding.matrix(codes, size) @ np.linalg.inv(weights)
    new = first_independent(ratio(matrix, np.linalg.norm(matrix, axis=0)).T, 1e-9)
    return Covariates(matrix[:, new], ["", *(names[i] for i in new[1:])], coding.notes)
