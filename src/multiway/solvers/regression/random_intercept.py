"""A logistic regression with a normal intercept for each cluster, by adaptive quadrature."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, log_expit, logsumexp, roots_hermitenorm

from multiway.arrays import Floats, Integers
from multiway.errors import ConvergenceError
from multiway.limits import check_limit
from multiway.solvers.designs.sparse_design import SparseDesign
from multiway.solvers.newton import maximise
from multiway.solvers.regression.group_intercepts import group_modes
from multiway.solvers.uphill import uphill

MAX_NODES = 2**24
"""Rows times quadrature points."""

_POINTS = (11, 21, 41, 81, 161, 321)
_SETTLED = 1e-4  # in standard errors: how far doubling the points may still move the estimate
_WIDEST = 30.0


class MixedFit(NamedTuple):
    """The coefficients followed by the intercepts' standard deviation, which may be negative."""

    parameters: Floats
    information: Floats
    loglik: float
    points: int


class _Posterior(NamedTuple):
    """By node: each cluster's standardised intercept and its weight, and each row's logit."""

    nodes: Floats
    weights: Floats
    logits: Floats


class MarginalLikelihood:
    """`counts` are events and non-events by rows; each cluster stands for `copies` alike."""

    def __init__(
        self, matrix: csr_array, counts: Floats, clusters: Integers, copies: Floats
    ) -> None:
        self._design, self._counts, self._trials = SparseDesign(matrix), counts, counts.sum(axis=0)
        self._clusters, self._copies = clusters, copies
        self._members = csr_array((np.ones(len(clusters)), (clusters, np.arange(len(clusters)))))

    def maximum(self, start: Floats) -> MixedFit:
        """Climb with ever more points, until more would change nothing."""
        point = start
        for points in _POINTS:
            needed = max(points, _POINTS[1]) * len(self._trials)  # the first number never suffices
            check_limit("rows times quadrature points", needed, MAX_NODES, "use gee")
            loglik, posterior = self._evaluate(point, points)
            score, information = self._derivatives(posterior)
            if point is not start and uphill(score, information)[1] < _SETTLED**2:
                return MixedFit(point, information, loglik, points)
            point = self._climb(point, points)
            if abs(point[-1]) > _WIDEST:
                break
        raise ConvergenceError(
            "the clusters differ too much for their standard deviation to be estimated; "
            "use conditional_logit or gee"
        )

    def _climb(self, start: Floats, points: int) -> Floats:
        reached = start.copy()

        def direction(point: Floats, posterior: _Posterior) -> tuple[Floats, float]:
            reached[:] = point
            step, decrement = uphill(*self._derivatives(posterior))
            return step / max(abs(step[-1]) / (1 + abs(point[-1])) * 2, 1), decrement

        try:
            # With too few points the score is not quite the slope of the likelihood.
            return maximise(
                lambda point: self._evaluate(point, points),
                direction,
                start,
                tolerance=1e-9,
                max_steps=8 if points < _POINTS[2] else 25,
            )[0]
        except ConvergenceError:
            return reached

    def _evaluate(self, parameters: Floats, points: int) -> tuple[float, _Posterior]:
        fixed, sd = self._design.apply(parameters[:-1]), float(parameters[-1])
        modes, curvatures = group_modes(fixed, self._counts, self._clusters, sd, 1.0)
        roots, masses = roots_hermitenorm(points)
        nodes = modes + roots[:, None] / np.sqrt(curvatures)
        centres = fixed + sd * modes[self._clusters]
        shifts = (sd * (nodes - modes))[:, self._clusters]
        at_modes = self._members @ (self._counts * log_expit([centres, -centres])).sum(axis=0)
        # Taken from the mode, the logarithms keep their digits in a cluster of any size.
        rises = np.log1p(expit(centres) * np.expm1(shifts.clip(-1, 1)))
        rises = np.where(
            np.abs(shifts) < 1, rises, log_expit(-centres) - log_expit(-centres - shifts)
        )
        rows = self._counts[0] * shifts - self._trials * rises
        logs = rows @ self._members.T - (nodes**2 + np.log(2 * np.pi * curvatures)) / 2
        logs += (np.log(masses) + roots**2 / 2)[:, None]
        totals = logsumexp(logs, axis=0)
        posterior = _Posterior(nodes, np.exp(logs - totals), centres + shifts)
        return float(self._copies @ (at_modes + totals)), posterior

    def _derivatives(self, posterior: _Posterior) -> tuple[Floats, Floats]:
        """Louis's identity: the mean of the information less the variance of the score."""
        design, clusters = self._design, self._clusters
        size = design.n_parameters + 1
        means, information = np.zeros((len(self._copies), size)), np.zeros((size, size))
        moments = np.zeros((3, len(clusters)))
        for nodes, weights, logits in zip(*posterior, strict=True):
            chances = expit(logits)
            residuals = self._members.copy()
            residuals.data = (self._counts[0] - self._trials * chances)[residuals.indices]
            sums = (residuals @ design.matrix).toarray(), residuals.sum(axis=1) * nodes
            scores, masses = np.column_stack(sums), weights * self._copies
            means += weights[:, None] * scores
            information -= scores.T * masses @ scores
            powers = masses * np.array([np.ones(len(nodes)), nodes, nodes**2])
            moments += powers[:, clusters] * (self._trials * chances * (1 - chances))
        information += means.T * self._copies @ means
        cross = design.collect(moments[1])[:, None]
        information += np.block([[design.gram(moments[0]), cross], [cross.T, moments[2].sum()]])
        return self._copies @ means, information
