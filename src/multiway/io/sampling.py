"""Weights, strata, clusters and replicate weights as a table's survey design."""

import numpy as np

from multiway.arrays import Floats, Integers
from multiway.errors import InputError, check_choice, listing
from multiway.io.numerals import any_number
from multiway.io.options import Plan, Scales, as_list
from multiway.io.source import Coded
from multiway.io.spelling import label_of, natural_key
from multiway.io.tally import Tally
from multiway.tables.storage import MISSING
from multiway.tables.survey import Survey

REPLICATE_METHODS = ("jackknife", "jk2", "brr", "fay", "bootstrap", "sdr")


def make_survey(tally: Tally, plan: Plan) -> Survey | None:
    """The design of a tally's entries, each of which has records; None for a simple sample."""
    scale = replicate_scale(plan)
    if tally.weights is None and not plan.design:
        return None
    frequencies = tally.frequencies
    sums = np.array([frequencies, frequencies]) if tally.weights is None else tally.weights
    if not sums[0].any():
        raise InputError(f"the table is empty: every weight in {plan.weight} is zero")
    strata, labels = _units(tally, plan, plan.strata, "stratum")
    clusters = None
    if plan.cluster is None:
        sizes = np.rint(np.bincount(strata, frequencies)).astype(np.int64)
    else:
        within, names = _units(tally, plan, plan.cluster, "cluster")
        pairs, clusters = np.unique(strata * len(names) + within, return_inverse=True)
        sizes = np.bincount(pairs // len(names))
    unsampled = 1 - _sampled_fractions(tally, plan, strata, sizes, labels)
    _check_sizes(sizes, unsampled, labels, plan)
    replicates = None
    if plan.replicates:
        _check_replicates(sums, plan)
        replicates = np.ascontiguousarray(sums[2:].T)
    return Survey(sums[0], sums[1], strata, clusters, sizes, replicates, scale, unsampled)


def replicate_scale(plan: Plan) -> float | Floats:
    """What multiplies the squared deviations of replicate estimates: one factor, or one each."""
    options, size = plan.options, len(plan.replicates)
    method, scale, fay = options.replicate_method, options.replicate_scale, options.fay
    if not size:
        if any(option is not None for option in (method, scale, fay)):
            raise InputError(
                "a method of replication needs the replicate weights: give replicates="
            )
        return 1.0
    if plan.design:
        raise InputError("give replicate weights or strata, clusters and fpc, not both")
    if size < 2:
        raise InputError("replicates= must name at least two columns, or a pattern such as 'rep*'")
    method = "fay" if method is None and fay is not None else method
    if (method is None) == (scale is None):
        raise InputError(
            f"replicate weights need either replicate_method= ({listing(REPLICATE_METHODS)}) "
            "or replicate_scale="
        )
    if scale is not None:
        return _given_scale(scale, size)
    method = str(method).lower()
    check_choice("replicate method", method, REPLICATE_METHODS)
    if (method == "fay") != (fay is not None) or not 0 <= (fay or 0) < 1:
        raise InputError("Fay's method, and no other, needs its coefficient below 1, as in fay=0.5")
    return {
        "jackknife": (size - 1) / size,
        "jk2": 1.0,
        "brr": 1 / size,
        "fay": 1 / (size * (1 - (fay or 0)) ** 2),
        "bootstrap": 1 / (size - 1),
        "sdr": 4 / size,
    }[method]


def _given_scale(scale: Scales, size: int) -> float | Floats:
    factors = np.array([any_number(factor) for factor in as_list(scale)], dtype=float)
    if len(factors) not in (1, size):
        raise InputError(f"replicate_scale has {len(factors)} factors for {size} replicates")
    if not (np.isfinite(factors).all() and factors.min() >= 0 and factors.any()):
        raise InputError(f"replicate_scale must be a positive number or several, not {scale!r}")
    return factors if len(factors) > 1 else float(factors[0])


def _sampled_fractions(
    tally: Tally, plan: Plan, strata: Integers, sizes: Integers, labels: list[str]
) -> Floats:
    """Of each stratum's clusters or records; zero without `fpc`, as if drawn with replacement."""
    if plan.fpc is None:
        return np.zeros(len(sizes))
    codes, texts = _units(tally, plan, plan.fpc, "population size or sampling fraction")
    numbers = np.array([any_number(text) for text in texts], dtype=float)
    if len(bad := np.flatnonzero(~(numbers >= 0))):
        raise InputError(f"{plan.fpc} is {texts[bad[0]]!r}, not a population size or a fraction")
    given = np.zeros(len(sizes))
    given[strata] = numbers[codes]
    wheres = [f"stratum {label!r}" if plan.strata else "the sample" for label in labels]
    if len(varying := strata[given[strata] != numbers[codes]]):
        raise InputError(f"{plan.fpc} varies within {wheres[varying[0]]}; fpc= needs one value")
    if given.max() <= 1:
        return given
    if len(over := np.flatnonzero(given < sizes)):
        first, units = over[0], "records" if plan.cluster is None else "clusters"
        raise InputError(
            f"{wheres[first]} has {sizes[first]:,} {units}, but {plan.fpc} puts only "
            f"{given[first]:g} in its population"
        )
    return sizes / given


def _units(tally: Tally, plan: Plan, name: str | None, kind: str) -> tuple[Integers, list[str]]:
    """Each entry's stratum or cluster, numbered in the order of their labels."""
    if name is None:
        return np.zeros(tally.size, dtype=np.intp), [""]
    column: Coded = tally.columns[name]
    texts = [
        label_of(v) if used else None
        for v, used in zip(column.values, tally.uses(name), strict=False)
    ]
    # Labels that are missing for every variable, such as 99, are ordinary ids here.
    labels = sorted({t for t in texts if t} - plan.missing.get(name, set()), key=natural_key)
    position = {text: code for code, text in enumerate(labels)}
    codes = column.recoded([position.get(text or "", MISSING) for text in texts], labels).codes
    if codes.min() == MISSING:
        where = tally.place(int(codes.argmin()))
        raise InputError(f"{name} is missing in {where}; every record needs its {kind}")
    return codes.astype(np.intp), labels


def _check_sizes(sizes: Integers, unsampled: Floats, labels: list[str], plan: Plan) -> None:
    lonely = [repr(labels[stratum]) for stratum in np.flatnonzero((sizes < 2) & (unsampled > 0))]
    unit = "record" if plan.cluster is None else "cluster"
    if lonely and plan.strata is not None:
        raise InputError(
            f"only one {unit} lies in stratum {listing(lonely)} of {plan.strata}, so no variance "
            "can be estimated there; merge it with a similar stratum"
        )
    if lonely:
        raise InputError(f"the sample has only one {unit}, so no variance can be estimated")


def _check_replicates(sums: Floats, plan: Plan) -> None:
    ratio = sums[2:].sum(axis=1).mean() / sums[0].sum()
    if not 0.5 < ratio < 2:
        raise InputError(
            f"the replicate weights add up to {ratio:.3g} times {plan.weight}; they must be whole "
            "weights on the same scale, so multiply replicate factors by the weight first"
        )
