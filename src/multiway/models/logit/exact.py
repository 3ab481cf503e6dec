"""Exact conditional inference on one coefficient of a logistic regression."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack
from scipy.special import softmax

from multiway.arrays import Floats, Integers, Mask
from multiway.errors import UnsupportedError, check_choice, check_level
from multiway.models.logit.coding import Coding
from multiway.results.estimate import Estimate
from multiway.results.findings import Findings
from multiway.results.p_value import PValue
from multiway.results.test import Test
from multiway.solvers.exact.noncentral import TIES
from multiway.solvers.regression.exact_coefficient import conditional_law, scaled_to_whole
from multiway.solvers.roots import bisect_one


def exact_coefficient(
    coding: Coding,
    matrix: csr_array,
    counts: Floats,
    name: str,
    level: float,
    sets: Integers | None = None,
) -> Findings[Any]:
    """The test, the conditional estimate and the exact interval, as a coefficient and a ratio.

    `counts` are events and non-events by the rows of `matrix`; each of `sets` has an intercept.
    """
    check_level(level)
    names, _, weights = coding.contrasts()
    check_choice("coefficient", name, names[1:])
    column = names.index(name)
    if np.count_nonzero(weights[column]) > 1:
        raise UnsupportedError(f"exact inference on {name} needs scores that lie nearer to zero")
    whole, scales = scaled_to_whole(matrix)
    others = whole[:, np.delete(np.arange(len(names)), column)]
    if sets is not None:
        others = hstack([csr_array(eye_array(sets.max() + 1, dtype=int))[sets], others], "csr")
    statistic = whole[:, [column]].toarray()[:, 0]
    values, logs = conditional_law(others, statistic, counts)
    if len(values) == 1:
        raise UnsupportedError(
            f"the other terms fix the statistic of {name}: nothing is left to test"
        )
    observed = int(statistic @ counts[0].astype(np.int64))
    gaps = (values - observed) / scales[column]
    chances = softmax(logs)
    p = float(chances[logs <= logs[gaps == 0] + TIES].sum())
    test = Test(
        f"Exact test of {name}", observed / scales[column], None, PValue(min(p, 1), "exact")
    )
    found = _estimates(name, gaps, logs, level)
    return Findings(f"Exact conditional inference on {name}", {"test": test, **found})


def _estimates(name: str, gaps: Floats, logs: Floats, level: float) -> dict[str, Estimate]:
    def solved(values: Floats | Mask, target: float) -> float:
        return _root(lambda slope: softmax(logs + slope * gaps) @ values - target, gaps)

    tail = (1 - level) / 2
    lower = solved(gaps >= 0, tail) if gaps[0] else -math.inf
    upper = solved(gaps > 0, 1 - tail) if gaps[-1] else math.inf
    extra = {}
    if gaps[0] and gaps[-1]:
        estimate = solved(gaps, 0)
        se = float(softmax(logs + estimate * gaps) @ gaps**2) ** -0.5
    else:
        estimate, se = (math.inf if gaps[0] else -math.inf), math.nan
        median = solved(gaps >= 0 if gaps[0] else gaps > 0, 0.5)
        extra["median_unbiased"] = Estimate(name, median, se, (lower, upper), level, "exact")
    with np.errstate(over="ignore"):
        ratio, low, high = np.exp([estimate, lower, upper]).tolist()
    return {
        "coefficient": Estimate(name, estimate, se, (lower, upper), level, "exact"),
        **extra,
        "odds_ratio": Estimate(name, ratio, ratio * se, (low, high), level, "exact"),
    }


def _root(rising: Callable[[float], float], gaps: Floats) -> float:
    reach = 1 / float(np.ptp(gaps))
    while rising(-reach) > 0 or rising(reach) < 0:
        reach *= 4
    return bisect_one(lambda slope: rising(slope) >= 0, -reach, reach)
