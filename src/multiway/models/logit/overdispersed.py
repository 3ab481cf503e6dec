"""Regressions for responses that vary more than a binomial or Poisson one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from multiway.arrays import Floats
from multiway.errors import InputError
from multiway.formula.model import quoted
from multiway.inference.surveys.coefficient_tests import linear_estimates
from multiway.models.logit.coding import Coding
from multiway.models.logit.prepared import Prepared, statsmodels
from multiway.models.logit.regression import Regression
from multiway.models.logit.specification import read_formula, split_formula
from multiway.solvers.cholesky import Cholesky
from multiway.solvers.newton import maximise
from multiway.solvers.regression.separation import inverse_on
from multiway.solvers.uphill import uphill
from multiway.tables.table import Table, check_table
from multiway.text import fixed, number

_ENDLESS_LOGIT = 14


@dataclass(frozen=True, repr=False, eq=False)
class QuasiLikelihood(Regression):
    """The ordinary estimates, with errors scaled by the root of `dispersion`, X² over `df`."""

    dispersion: float
    df: float

    @property
    def interval_df(self) -> float | None:
        return self.df

    def details(self) -> list[str]:
        return [f"Dispersion {number(self.dispersion)} on {number(self.df)} df"]


@dataclass(frozen=True, repr=False, eq=False)
class ZeroInflated(Regression):
    """A Poisson regression mixed with extra zeros, whose coefficients start with `zero_`.

    Attributes:
        extra_zeros: the share of the records that are such zeros.
    """

    loglik: float
    extra_zeros: float
    _n_count_coefficients: int

    def _is_slope(self) -> list[bool]:
        return [0 < i < self._n_count_coefficients for i in range(len(self._estimates.names))]

    def details(self) -> list[str]:
        return [f"Extra zeros: {self.extra_zeros:.1%}; log-likelihood {fixed(self.loglik)}"]


def quasi_likelihood(
    table: Table,
    formula: str,
    *,
    family: str | None = None,
    cluster: str | None = None,
    event: object = None,
    scores: Mapping[str, Any] | str | None = None,
    reference: Mapping[str, object] | None = None,
) -> QuasiLikelihood:
    """Quasi-Poisson regression of a count, or quasi-binomial regression of grouped records.

    Args:
        family: "binomial" or "poisson"; by default binomial for two levels or an `event`.
        cluster: for a binomial, the variable that names the groups, such as litters; by default
            each pattern of the predictors is one. The other options are those of `logit`.
    """
    options: dict[str, Any] = {"event": event, "scores": scores, "reference": reference}
    data = Prepared(table, formula, "quasi-likelihood", family=family, cluster=cluster, **options)
    fit, rank = data.independent, data.reduced().shape[1]
    means, trials = fit.means[fit.rows], data.trials[fit.rows]
    if data.family == "binomial":
        if trials.max() == 1:
            raise InputError("groups of one record each cannot show overdispersion")
        x2 = (
            (data.binary[0, fit.rows] - trials * means) ** 2 / (trials * means * (1 - means))
        ).sum()
        df = float(len(trials) - rank)
    else:
        if cluster is not None:
            raise InputError("for clustered counts use gee; quasi-Poisson records are independent")
        x2 = (data.counts[:, fit.rows] * (data.values[:, None] - means) ** 2 / means).sum()
        df = float(trials.sum() - rank)
    if df <= 0:
        raise InputError("no df are left for the dispersion; give cluster= or a smaller model")
    covariance = x2 / df * fit.covariance[np.ix_(fit.free, fit.free)]
    estimates = data.estimates(fit.parameters[fit.free], covariance)
    model, equation = (
        f"{data.formula} (quasi-{data.family})",
        f"{data.left_side} = intercept + effects",
    )
    common = model, equation, data.n, data.all_notes(), estimates, data.ratio
    return QuasiLikelihood(*common, float(x2 / df), df)


def zero_inflated(
    table: Table,
    formula: str,
    *,
    zeros: str = "1",
    scores: Mapping[str, Any] | str | None = None,
    reference: Mapping[str, object] | None = None,
) -> ZeroInflated:
    """Zero-inflated Poisson regression of a count. It needs statsmodels.

    Args:
        zeros: the predictors of the logit of an extra zero, such as "Gender"; by default none.
            The other options are those of `logit`.
    """
    check_table(table)
    method = "zero-inflated Poisson regression"
    inflation = read_formula(table, f"{quoted(split_formula(formula)[0])} ~ {zeros}").predictors
    data = Prepared(
        table, formula, method, family="poisson", scores=scores, reference=reference, also=inflation
    )
    if (data.values != np.rint(data.values)).any():
        raise InputError(f"{data.formula.response} must be a count, and some values are fractional")
    coding, plain = data.coding_of(inflation), data.independent
    counts = data.counts[:, plain.rows]
    level, row = np.nonzero(counts)
    frequencies = counts[level, row]
    zero_design = coding.matrix(data.patterns.codes, data.patterns.size)[np.flatnonzero(plain.rows)]
    z = zero_design[row].toarray()
    free = np.sort(Cholesky(z.T @ z).independent)
    model = statsmodels("discrete.count_model", method).ZeroInflatedPoisson(
        data.values[level], data.reduced()[row].toarray(), exog_infl=z[:, free]
    )
    start = np.append(-1.0 * (free == 0), plain.parameters[plain.free])
    found, information = _weighted_maximum(model, frequencies, start)
    logits = z[:, free] @ found[: len(free)]

    # The count's columns come first in the result, and those of the zeros first in statsmodels.
    places = np.append(data.coding.size + free, plain.free)
    placing = np.eye(data.coding.size + coding.size)[:, places]
    inner = z[np.abs(logits) < _ENDLESS_LOGIT]
    factor = Cholesky(inner.T @ inner)
    kept = np.append(plain.free, data.coding.size + np.intersect1d(factor.independent, free))
    covariance = inverse_on(placing @ information @ placing.T, kept)
    null_space = block_diag(plain.null_space, factor.null_space())
    estimates = linear_estimates(
        *_contrasts(data.coding, coding), placing @ found, covariance, null_space
    )
    notes = (*data.all_notes(), *(note for note in coding.notes if note not in data.notes))
    if len(inner) < len(z):
        notes += ("the chance of an extra zero is fitted as 0 or 1 for some or all records",)
    equation = f"{data.left_side}, but for extra zeros, = intercept + effects"
    common = f"{data.formula} (zero-inflated)", equation, data.n, notes, estimates, data.ratio
    share = float(frequencies @ (1 + np.tanh(logits / 2)) / 2 / data.n)
    return ZeroInflated(
        *common, float(frequencies @ model.loglikeobs(found)), share, data.coding.size
    )


def _contrasts(count: Coding, zero: Coding) -> tuple[list[str], Floats]:
    (names, _, weights), (zero_names, _, zero_weights) = count.contrasts(), zero.contrasts()
    return [*names, *(f"zero_{name}" for name in zero_names)], block_diag(weights, zero_weights)


def _weighted_maximum(model: Any, frequencies: Floats, start: Floats) -> tuple[Floats, Floats]:
    """The estimate and information of a statsmodels likelihood whose rows have frequencies."""
    steps = 1e-5 / np.abs(np.hstack([model.exog_infl, model.exog])).max(axis=0)

    def score(point: Floats) -> Floats:
        return frequencies @ model.score_obs(point)

    def information(point: Floats) -> Floats:
        slopes = np.array([score(point - step) - score(point + step) for step in np.diag(steps)])
        slopes /= 2 * steps[:, None]
        return (slopes + slopes.T) / 2

    def direction(point: Floats, _: None) -> tuple[Floats, float]:
        step, decrement = uphill(score(point), information(point))
        reach = np.abs(model.exog_infl @ step[: model.k_inflate]).max()
        return step / max(reach / 2, 1), decrement

    def evaluate(point: Floats) -> tuple[float, None]:
        return float(frequencies @ model.loglikeobs(point)), None

    found, _ = maximise(evaluate, direction, start, tolerance=1e-13 * frequencies.sum())
    return found, information(found)
