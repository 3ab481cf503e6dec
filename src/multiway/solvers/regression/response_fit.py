"""Maximum likelihood for a categorical response, on the patterns of predictors that occur."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, vstack

from multiway.arrays import Floats, Integers, Mask
from multiway.limits import MAX_PARAMETERS, check_limit
from multiway.solvers.cholesky import Cholesky
from multiway.solvers.designs.sparse_design import SparseDesign
from multiway.solvers.regression.response_kinds import Curvature, Kind, Point
from multiway.solvers.regression.separation import climb, inverse_on, recession

_TINY = 1e-300


class Stack:
    """Several predictors from one design, whose first column is the intercept.

    Args:
        separate: the columns with a parameter for each predictor; the others share one.

    Attributes:
        places: predictors by columns, the number of each parameter.
    """

    def __init__(self, design: SparseDesign, n_predictors: int, separate: Mask) -> None:
        self.design, self.separate = design, separate
        widths = np.where(separate, n_predictors, 1)
        self.size = int(widths.sum())
        check_limit("parameters", self.size, MAX_PARAMETERS, "use a smaller model")
        steps = np.arange(n_predictors)[:, None]
        self.places: Integers = np.cumsum(widths) - widths + steps * separate
        self._parallel = n_predictors > 1 and not separate[1:].any()

    def on(self, design: SparseDesign) -> "Stack":
        """The same parameters on other patterns."""
        return Stack(design, len(self.places), self.separate)

    def apply(self, parameters: Floats) -> Floats:
        """Predictors by patterns."""
        rows = parameters[self.places]
        if self._parallel:
            return self.design.apply(rows[0]) + (rows[:, :1] - rows[0, 0])
        return np.array([self.design.apply(row) for row in rows])

    def collect(self, scores: Floats) -> Floats:
        """From derivatives by the predictors to those by the parameters."""
        if self._parallel:
            return np.append(scores.sum(axis=1), self.design.collect(scores.sum(axis=0))[1:])
        if len(scores) == 1:
            return self.design.collect(scores[0])
        totals = np.ravel([self.design.collect(row) for row in scores])
        return np.bincount(self.places.reshape(-1), totals, self.size).astype(float)

    def information(self, curvature: Curvature) -> Floats:
        """From curvature by the predictors to that by the parameters."""
        if len(self.places) == 1:
            ((_, _, weights),) = curvature
            return self.design.gram(weights)
        matrix = np.zeros((self.size, self.size))
        if self._parallel:
            return self._parallel_information(curvature, matrix)
        for j, k, weights in curvature:
            gram = self.design.gram(weights)
            matrix[self.places[j, :, None], self.places[k]] += gram
            if j != k:
                matrix[self.places[k, :, None], self.places[j]] += gram
        return matrix

    def _parallel_information(self, curvature: Curvature, matrix: Floats) -> Floats:
        cuts = len(self.places)
        sums = np.zeros((cuts, self.design.n_cells))
        for j, k, weights in curvature:
            matrix[j, k] = matrix[k, j] = weights.sum()
            for cut in {j, k}:
                sums[cut] += weights
        matrix[:cuts, cuts:] = [self.design.collect(row)[1:] for row in sums]
        matrix[cuts:, :cuts] = matrix[:cuts, cuts:].T
        matrix[cuts:, cuts:] = self.design.gram(sums.sum(axis=0))[1:, 1:]
        return matrix

    @cached_property
    def matrices(self) -> list[csr_array]:
        """For each predictor, patterns by parameters."""
        x = self.design.matrix
        shape = x.shape[0], self.size
        return [csr_array((x.data, row[x.indices], x.indptr), shape) for row in self.places]

    def weighted(self, weights: Floats) -> csr_array:
        """Patterns by parameters: the derivative of the sum of the predictors times `weights`."""
        parts = (
            x.multiply(w[:, None]).tocsr() for x, w in zip(self.matrices, weights, strict=True)
        )
        return sum(parts, csr_array((self.design.n_cells, self.size)))


class ResponseFit:
    """The extended estimate for `counts`, which are levels by patterns.

    Attributes:
        parameters: the finite part of the estimate; only its estimable functions have a meaning.
        direction: under separation, where the estimate goes without end; otherwise None.
        face: the levels, by pattern, that keep a positive chance.
        independent: parameters that the patterns would determine without separation.
        full_rank: their number.
        underflow: how far `loglik` lies below that of `chances`, which cannot be ever so small.
    """

    def __init__(
        self, kind: Kind, stack: Stack, counts: Floats, possible: Mask | None = None
    ) -> None:
        self.kind, self.stack, self.counts = kind, stack, counts
        self.totals: Floats = counts.sum(axis=0)
        self.possible = np.ones(counts.shape, dtype=bool) if possible is None else possible
        self.direction: Floats | None = None
        self._seen = np.flatnonzero(counts != 0)
        self._amounts = counts.take(self._seen)
        self._barred = None if possible is None else kind.limit(0 * counts[1:], possible)
        self._set_limit(self._barred)
        self.full_rank, self.independent = self.rank, self.free
        self.start = self._without_predictors()
        found = self._climb(trial=True)
        if found is None:
            contests = kind.contests(counts, self.possible)
            self.direction = recession(contests, vstack(stack.matrices, "csr"))
            if self.direction is not None:
                self._set_limit(kind.limit(stack.apply(self.direction), self.possible))
            found = self._climb(trial=False)
        assert found is not None
        self.parameters: Floats = found
        logs = self.point().logs
        self.chances: Floats = np.maximum(np.exp(logs), _TINY * self.face)
        self.loglik = self._loglik(logs)
        self.underflow = self._loglik(np.maximum(logs, np.log(_TINY))) - self.loglik

    def _set_limit(self, limit: Floats | None) -> None:
        """Judge the face and the rank at even chances, where nothing is small by accident."""
        self._limit = limit
        even = self._flat(np.ones(len(self.counts)))
        point = self.kind.at(self.stack.apply(even), limit)
        self.face: Mask = point.chances > 0
        _, curvature = point.derivatives((self.counts > 0).astype(float))
        self._factor = Cholesky(self.stack.information(curvature))
        self.free: Integers = np.sort(self._factor.independent)
        self.rank = len(self.free)

    def _flat(self, totals: Floats) -> Floats:
        """The parameters that give every pattern these shares."""
        parameters = np.zeros(self.stack.size)
        parameters[self.stack.places[:, 0]] = self.kind.intercepts(totals / totals.sum())
        return parameters

    def _without_predictors(self) -> Floats:
        """That fit, which is always feasible, spelled with the independent parameters alone."""
        start = self._flat(self.counts.sum(axis=1) + 1e-9 * self.totals.sum())
        if self.rank == len(start):
            return start
        spare, aliases = np.delete(np.arange(len(start)), self.free), self._factor.null_space()
        return start - aliases @ np.linalg.solve(aliases[spare], start[spare])

    def _loglik(self, logs: Floats) -> float:
        crossed = np.isnan(logs.min())
        return -np.inf if crossed else float((self._amounts * logs.take(self._seen)).sum())

    def _climb(self, *, trial: bool) -> Floats | None:
        counts, stack, amounts = self.counts, self.stack, self._amounts

        def evaluate(parameters: Floats) -> tuple[float, Point]:
            point = self.kind.at(stack.apply(parameters), self._limit)
            return self._loglik(point.logs), point

        def derivatives(point: Point) -> tuple[Floats, Floats]:
            score, curvature = point.derivatives(counts)
            return stack.collect(score), stack.information(curvature)

        # A chance near 1 is rounded, and each record repeats that error in the likelihood.
        tolerance = max(1e-8 * min(1.0, amounts.min()), 1e-15 * amounts.sum())
        return climb(
            evaluate,
            derivatives,
            self.start,
            self.free,
            tolerance=tolerance,
            moved=stack.apply,
            trial=trial,
        )

    def likelihood(self, parameters: Floats) -> tuple[float, Floats]:
        """The log-likelihood and its gradient at any finite parameters; -inf if infeasible."""
        with np.errstate(all="ignore"):
            point = self.kind.at(self.stack.apply(parameters), self._barred)
            value = self._loglik(point.logs)
            if not np.isfinite(value):
                return -np.inf, np.zeros(len(parameters))
            return value, self.stack.collect(point.derivatives(self.counts)[0])

    def point(self) -> Point:
        """The model at the estimate."""
        return self.kind.at(self.stack.apply(self.parameters), self._limit)

    @property
    def expected(self) -> Floats:
        """The fitted counts."""
        return self.chances * self.totals

    @property
    def df(self) -> int:
        """The degrees of freedom left on the face."""
        return max(int(np.count_nonzero(self.face)) - len(self.totals) - self.rank, 0)

    @cached_property
    def null_space(self) -> Floats:
        """Columns spanning the changes of the parameters that the data say nothing about."""
        return self._factor.null_space()

    @cached_property
    def covariance(self) -> Floats:
        """The inverse of the information."""
        counts = self.counts if self.kind.observed_information else self.expected
        return inverse_on(self.stack.information(self.point().derivatives(counts)[1]), self.free)

    def scores(self, stack: Stack | None = None) -> csr_array:
        """Flat cells by parameters: the derivative of the log chances."""
        slopes = log_slopes(self.point())
        return vstack([(stack or self.stack).weighted(level) for level in slopes], "csr")


def log_slopes(point: Point) -> Floats:
    """Levels by predictors by patterns: the derivative of the log chances."""
    units, face = np.eye(len(point.logs))[:, :, None], point.chances > 0
    return np.array([point.derivatives(unit * face)[0] for unit in units])
