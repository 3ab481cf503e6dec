"""Profile-likelihood and score intervals, by refitting with a quantity held at trial values."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from multiway.arrays import Floats
from multiway.errors import ConvergenceError, InputError, UnsupportedError, unknown_name
from multiway.models.marginal.family import MarginalFamily
from multiway.models.marginal.general import smooth
from multiway.models.marginal.quantities import distinct, estimates
from multiway.results.estimate import Estimate, wald_interval
from multiway.solvers.constraints.restrictions import Contrasts, Restriction, Smooth
from multiway.solvers.divergence import divergence
from multiway.solvers.roots import first_root

METHODS = {"profile": "profile likelihood", "score": "score", "wald": "Wald"}

_MOST_DOUBLINGS = 40
_OUT_OF_RANGE = 1e3


def interval(
    family: MarginalFamily, of: str | Callable[[Floats], Any], name: str, method: str, level: float
) -> Estimate:
    """The estimate of one quantity, with an interval."""
    if isinstance(of, str):
        target, known = _named(family, of)
        value, se = known.estimate, known.se
    else:
        target = smooth(family.problem.scope, of)
        if target.size != 1:
            raise InputError(f"the function must give one number, not {target.size}")
        value, se = _estimate(family, target)
    limits = wald_interval(value, se or math.nan, level, family.interval_df)
    if method != "wald":
        if (
            family.table.weighted
            or family.sandwich
            or type(family) is not MarginalFamily
            or family.power
        ):
            raise UnsupportedError(
                f"a {method} interval needs maximum likelihood under equalities, without "
                "sampling weights or sandwich errors; use method='wald'"
            )
        value, limits = _inverted(family, target, value, se, method, level)
    return Estimate(name, value, se, limits, level, METHODS[method])


def _estimate(family: MarginalFamily, target: Restriction) -> tuple[float, float]:
    tangent, step = family.linearised()
    face = tangent.p > 0
    with np.errstate(all="ignore"):
        value = float(target.values(tangent.p)[0])
    if not math.isfinite(value):
        return value, math.nan
    gradient = np.zeros((1, len(face)))
    gradient[:, face] = target.on(face).jacobian(tangent.p[face])
    variance = float(family.covariance_of(gradient)[0, 0])
    return value + float(gradient[0] @ step), math.sqrt(variance) if variance > 1e-24 else 0.0


def _named(family: MarginalFamily, name: str) -> tuple[Restriction, Estimate]:
    """A coefficient or a quantity as a function of the cells, and its estimate."""
    parts = [part for part in family.problem.parts if part.quantities is not None]
    allowed, known = family.problem.allowed, []
    for coefficients in (True, False):
        own = [coefficients and part.design is not None for part in parts]
        lists = [part.terms if mine else part.names for part, mine in zip(parts, own, strict=True)]
        names = distinct([name for listed in lists for name in listed])
        known += names
        if name not in names:
            continue
        index = names.index(name)
        which = int(np.searchsorted(np.cumsum(list(map(len, lists))), index, side="right"))
        part, row = parts[which], index - sum(map(len, lists[:which]))
        estimate = estimates(family, 0.95, coefficients=coefficients)[name]
        quantities = part.quantities
        if not isinstance(quantities, Contrasts):
            return Smooth(partial(_entry, quantities, row), np.ones_like(allowed)), estimate
        weights = np.eye(1, quantities.size, row)
        if part.design is not None:
            finite = quantities.finite_combinations(quantities.sums @ allowed > 0)
            wanted = np.eye(1, len(part.terms), row) if own[which] else part.design[[row]]
            weights = wanted @ np.linalg.pinv(finite @ part.design) @ finite
            weights[np.abs(weights) < 1e-12] = 0
        offset = weights @ quantities.offset if own[which] else 0.0
        contrast = weights @ quantities.contrasts
        return Contrasts(contrast, quantities.sums, offset, log=quantities.log), estimate
    raise InputError(unknown_name("estimate", name, known))


def _entry(quantities: Any, row: int, p: Floats) -> Any:
    return quantities.values(p)[row]


def _inverted(
    family: MarginalFamily, target: Restriction, value: float, se: float, method: str, level: float
) -> tuple[float, tuple[float, float]]:
    """The estimate, which may turn out infinite, and the values that a test does not reject."""
    problem, critical = family.problem, float(ndtri((1 + level) / 2))
    centre, step, closed = value, se, 0.0
    if not se > 0:  # on a boundary: nearly empty cells show which way the interval opens
        near, far = (_filled(family, target, amount) for amount in (1e-4, 1e-2))
        (middle, step), closed = _filled(family, target, 0.5), np.sign(near[0] - far[0])
        if not step > 0 or abs(near[0] - far[0]) < 1e-9:
            return value, (value, value)
        if math.isnan(value):
            if abs(near[0] - far[0]) < 0.1:
                return value, (value, value)
            value = closed * math.inf

    @cache
    def excess(trial: float) -> float:
        held = problem.restricted_by([*problem.restrictions, target.minus(trial)], joint=True)
        try:
            expected = held.solve(family.observed, starts=problem.starts).p * family.n
        except ConvergenceError:
            return _OUT_OF_RANGE
        if method == "profile":
            statistic = divergence(family.observed, expected) - family.g2
        else:
            statistic = divergence(family.expected, expected, 1)
        return min(math.sqrt(max(statistic, 0)) - critical, _OUT_OF_RANGE)

    if closed:
        centre = next((trial for trial in (middle, far[0]) if excess(trial) < 0), near[0])

    def limit(side: float) -> float:
        if side == closed:
            return value
        outer = (centre + side * critical * step * 2**k for k in range(_MOST_DOUBLINGS))
        root = first_root(excess, [centre, *outer], 1e-9 * step)
        return side * math.inf if root is None else root

    return value, (limit(-1), limit(1))


def _filled(family: MarginalFamily, target: Restriction, amount: float) -> tuple[float, float]:
    counts = family.observed + amount * family.problem.allowed
    return _estimate(MarginalFamily(family.table.with_counts(counts), family.problem), target)
