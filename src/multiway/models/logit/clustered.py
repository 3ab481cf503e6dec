"""Regressions for clustered and repeated responses."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc, xlogy

from multiway.arrays import Floats, Integers
from multiway.errors import ConvergenceError, InputError, UnsupportedError, check_choice
from multiway.limits import check_limit
from multiway.models.logit.prepared import Prepared, Repeated, statsmodels
from multiway.models.logit.regression import Regression
from multiway.results.estimate import Estimate, wald_interval
from multiway.results.p_value import PValue
from multiway.results.test import Test
from multiway.solvers.cholesky import Cholesky
from multiway.solvers.regression.random_intercept import MarginalLikelihood
from multiway.tables.table import Table
from multiway.text import fixed, number, plural

MAX_GEE_ENTRIES = 2**25
"""Records times coefficients: statsmodels takes a row per record."""

MAX_GEE_CLUSTERS = 200_000

_FEW_CLUSTERS = 40
_NO_SPREAD = 1e-3


@dataclass(frozen=True, repr=False, eq=False)
class GEE(Regression):
    """Population-averaged effects with sandwich errors.

    Attributes:
        alpha: the working correlation within a cluster; None under independence.
    """

    correlation: str
    alpha: float | None
    n_clusters: int

    @property
    def interval_df(self) -> float | None:
        return self.n_clusters - 1 if self.n_clusters < _FEW_CLUSTERS else None

    def details(self) -> list[str]:
        alpha = "" if self.alpha is None else f", {number(self.alpha)}"
        clusters = plural(self.n_clusters, "cluster")
        return [f"Sandwich errors from {clusters}; working correlation: {self.correlation}{alpha}"]


@dataclass(frozen=True, repr=False, eq=False)
class RandomIntercept(Regression):
    """Effects within a cluster, whose intercept is normal.

    Attributes:
        sd: the intercepts' standard deviation, with a 95% interval.
        test: the likelihood-ratio test that it is zero.
        points: the quadrature points, enough for the estimate to have settled.
    """

    sd: Estimate
    loglik: float
    test: Test
    n_clusters: float
    points: int

    @property
    def intraclass_correlation(self) -> float:
        """The clusters' share of the variance, on the latent logistic scale."""
        return self.sd.estimate**2 / (self.sd.estimate**2 + math.pi**2 / 3)

    def details(self) -> list[str]:
        sd, test = self.sd.summary().parts[0], self.test
        return [
            f"Standard deviation over {plural(self.n_clusters, 'cluster')}: {sd}",
            f"Log-likelihood {fixed(self.loglik)}; against independence, G² falls by "
            f"{fixed(test.statistic)}, {test.p}",
        ]


def gee(
    table: Table,
    formula: str,
    *,
    cluster: str | None = None,
    repeated: Repeated | None = None,
    correlation: str = "exchangeable",
    family: str | None = None,
    event: object = None,
    scores: Mapping[str, Any] | str | None = None,
    reference: Mapping[str, object] | None = None,
) -> GEE:
    """Generalized estimating equations for a binary response or a count. It needs statsmodels.

    Args:
        cluster: the variable that names the clusters.
        repeated: instead, for a table with a variable per occasion, a new predictor and those
            variables, as in `{"Visit": ["Pain1", "Pain2"]}`. The formula names their response.
        correlation: "exchangeable" or "independence".
        family: "binomial" or "poisson"; by default binomial for two levels or an `event`.
            The other options are those of `logit`.
    """
    check_choice("correlation", correlation, ("exchangeable", "independence"))
    options: dict[str, Any] = {"event": event, "scores": scores, "reference": reference}
    data = _clustered(table, formula, "GEE", family, cluster, repeated, options)
    if any((counts != np.rint(counts)).any() for counts in (data.counts, data.copies)):
        raise UnsupportedError("GEE needs whole counts, and some are fractional")
    matrix, start = data.reduced(), data.independent.parameters[data.independent.free]
    check_limit("clusters", int(data.copies.sum()), MAX_GEE_CLUSTERS, "use random_intercept")
    check_limit("records times coefficients", int(data.n) * len(start), MAX_GEE_ENTRIES)
    values, rows, groups = _records(data)
    n_clusters = np.count_nonzero(sizes := np.bincount(groups))
    if n_clusters <= len(start):
        raise InputError(f"sandwich errors need more clusters than the {len(start)} coefficients")
    paired = correlation == "exchangeable" and sizes.max() > 1
    working = getattr(
        statsmodels("genmod.cov_struct", "GEE"), "Exchangeable" if paired else "Independence"
    )()
    distribution = getattr(statsmodels("genmod.families", "GEE"), data.family.title())()
    model = statsmodels("genmod.generalized_estimating_equations", "GEE").GEE(
        values, matrix[rows].toarray(), groups, family=distribution, cov_struct=working
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a failure is raised below
        try:
            fit = model.fit(start_params=start, ddof_scale=0, ctol=max(1e-7, 1e-11 * data.n))
        except (ValueError, ArithmeticError):
            fit = None
    if fit is None or not fit.converged or not np.isfinite(fit.cov_robust).all():
        raise ConvergenceError("GEE did not converge; try correlation='independence'")
    notes = data.all_notes()
    if n_clusters < _FEW_CLUSTERS:
        notes += ("with so few clusters the errors may be too small; intervals use Student's t",)
    estimates = data.estimates(fit.params, fit.cov_robust)
    equation = f"{data.left_side} = intercept + effects, averaged over clusters"
    common = f"{data.formula} (GEE)", equation, data.n, notes, estimates, data.ratio
    return GEE(*common, correlation, float(working.dep_params) if paired else None, int(n_clusters))


def _records(data: Prepared) -> tuple[Floats, Integers, Integers]:
    """For each record that separation leaves: its response, its row of `reduced`, its cluster."""
    kept = data.independent.rows
    counts, clusters = data.counts[:, kept].astype(np.intp), data.clusters[kept]
    level, row = (np.repeat(index, counts[counts > 0]) for index in np.nonzero(counts))
    copies = data.copies.astype(np.intp)
    times = copies[clusters[row]]
    firsts = (np.cumsum(copies) - copies)[clusters[row]]
    groups = np.arange(times.sum()) + np.repeat(firsts + times - np.cumsum(times), times)
    return data.values[np.repeat(level, times)], np.repeat(row, times), groups


def random_intercept(
    table: Table,
    formula: str,
    *,
    cluster: str | None = None,
    repeated: Repeated | None = None,
    event: object = None,
    scores: Mapping[str, Any] | str | None = None,
    reference: Mapping[str, object] | None = None,
) -> RandomIntercept:
    """A binary logit with a normal intercept for each cluster, by adaptive quadrature.

    `cluster` and `repeated` are as for `gee`, and the other options as for `logit`.
    """
    options: dict[str, Any] = {"event": event, "scores": scores, "reference": reference}
    data = _clustered(table, formula, "a random intercept", "binomial", cluster, repeated, options)
    matrix, plain = data.reduced(), data.independent
    seen, clusters = np.unique(data.clusters[plain.rows], return_inverse=True)
    counts = data.binary[:, plain.rows]
    if not (np.bincount(clusters, counts[0]) * np.bincount(clusters, counts[1])).any():
        raise InputError(
            f"no cluster has both outcomes of {data.formula.response}, so the spread between "
            "clusters has no finite estimate"
        )
    likelihood = MarginalLikelihood(matrix, counts, clusters, data.copies[seen])
    fit = likelihood.maximum(np.append(plain.parameters[plain.free], 1.0))
    covariance = Cholesky(fit.information, 1e-15).inverse()
    sd, se, notes = abs(float(fit.parameters[-1])), math.sqrt(covariance[-1, -1]), data.all_notes()
    if sd < _NO_SPREAD * se:
        sd, se, interval = 0.0, math.nan, (0.0, math.nan)
        notes += ("the clusters differ no more than by chance, so this is the ordinary logit",)
    else:
        with np.errstate(over="ignore"):
            interval = tuple(np.exp(wald_interval(math.log(sd), se / sd)).tolist())
    chances = np.array([plain.means, 1 - plain.means])
    fall = max(2 * (fit.loglik - xlogy(data.binary * data.repeats, chances).sum()), 0) * (sd > 0)
    p = PValue(float(chdtrc(1, fall)) / 2 if fall else 1.0, "chi-squared, halved at the boundary")
    return RandomIntercept(
        f"{data.formula} (random intercept)",
        f"{data.left_side} = intercept + effects + the cluster's own normal term",
        data.n,
        notes,
        data.estimates(fit.parameters[:-1], covariance[:-1, :-1]),
        data.ratio,
        Estimate("Standard deviation", sd, se, interval, method="Wald, on the log scale"),
        fit.loglik,
        Test("No spread between clusters", float(fall), 1, p, p.value),
        float(data.copies.sum()),
        fit.points,
    )


def _clustered(
    table: Table,
    formula: str,
    method: str,
    family: str | None,
    cluster: str | None,
    repeated: Repeated | None,
    options: Mapping[str, Any],
) -> Prepared:
    if cluster is None and repeated is None:
        raise InputError(f"{method} needs cluster=, or repeated= for a variable per occasion")
    data = Prepared(
        table, formula, method, family=family, cluster=cluster, repeated=repeated, **options
    )
    if data.copies.sum() < 2:
        raise InputError(f"{method} needs two or more clusters")
    return data
