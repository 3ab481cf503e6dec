"""Conditional logistic regression for matched sets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from multiway.errors import InputError, ModelError
from multiway.inference.surveys.coefficient_tests import linear_estimates
from multiway.models.logit.exact import exact_coefficient
from multiway.models.logit.prepared import Prepared
from multiway.models.logit.regression import Regression
from multiway.results.findings import Findings
from multiway.solvers.regression.matched_sets import fit_matched
from multiway.tables.table import Table
from multiway.text import fixed, plural


@dataclass(frozen=True, repr=False, eq=False)
class ConditionalLogit(Regression):
    """A logit whose intercepts, one for each set, are conditioned away.

    Attributes:
        loglik: the conditional log-likelihood.
        n_sets: the sets that have both outcomes; the others carry no information.
    """

    loglik: float
    n_sets: int
    _data: Prepared

    def exact(self, coefficient: str, *, level: float = 0.95) -> Findings[Any]:
        """Exact inference on one coefficient, given the sets' totals and the other statistics."""
        data = self._data
        matrix = data.design.matrix
        return exact_coefficient(
            data.coding, matrix, data.binary, coefficient, level, data.clusters
        )

    def details(self) -> list[str]:
        sets = plural(self.n_sets, "set")
        return [f"Conditional log-likelihood {fixed(self.loglik)}, from {sets} with both outcomes"]


def conditional_logit(
    table: Table,
    formula: str,
    *,
    within: str,
    event: object = None,
    scores: Mapping[str, Any] | str | None = None,
    reference: Mapping[str, object] | None = None,
) -> ConditionalLogit:
    """Conditional logistic regression, exact for any number of cases and controls in a set.

    Args:
        within: the variable that names the matched sets. The other options are those of `logit`.
    """
    options: dict[str, Any] = {"event": event, "scores": scores, "reference": reference}
    method = "conditional logistic regression"
    data = Prepared(table, formula, method, family="binomial", cluster=str(within), **options)
    data.table.require_whole_counts(method)
    if data.coding.size == 1:
        raise ModelError(f"{method} needs a predictor that varies")
    fit = fit_matched(data.design.matrix, data.binary, data.clusters)
    if not fit.n_sets:
        raise InputError(f"no level of {within} has both outcomes of {data.formula.response}")
    names, _, weights = data.coding.contrasts()
    estimates = linear_estimates(names[1:], weights[1:], *fit[:3])
    notes = list(data.notes)
    if fit.separated:
        notes.append("separation: the predictors tell the events apart in some sets; see exact()")
    elif np.isnan(estimates.estimate).any():
        notes.append("what does not vary within sets cannot be estimated")
    model = f"{data.formula}, within {within}"
    equation = f"{data.left_side} = the set's intercept + effects"
    common = model, equation, data.n, tuple(notes), estimates, data.ratio
    return ConditionalLogit(*common, fit.loglik, fit.n_sets, data)
