"""Predicted probabilities, by pattern or averaged over some of the predictors."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit

from multiway.arrays import Floats, Integers, Mask
from multiway.errors import InputError, check_choice, check_level, listing
from multiway.inference.surveys.coefficient_tests import linear_estimates
from multiway.limits import check_limit
from multiway.models.logit.family import ResponseFamily
from multiway.models.logit.patterns import Codes
from multiway.results.estimate import Estimates, wald_interval
from multiway.solvers.designs.sparse_design import SparseDesign
from multiway.solvers.estimable import undetermined
from multiway.solvers.margins import ratio
from multiway.solvers.regression.response_fit import Stack, log_slopes
from multiway.tables.storage import row_keys
from multiway.tables.validation import level_code

if TYPE_CHECKING:
    import pandas as pd

MAX_EFFECT_CELLS = 10_000
"""Combinations of levels in one table of averaged probabilities."""

_MOST_ROWS = 2**20  # past this, an evenly spaced sample of the other predictors is averaged over


def by_pattern(family: ResponseFamily, at: Any, level: float) -> "pd.DataFrame":
    """A row for each pattern and each level of the response."""
    patterns, solution = family.patterns, family.solution
    codes, size = (patterns.codes, patterns.size) if at is None else _asked(family, at)
    stack, chances, slopes = _predicted(family, codes, size)
    variances = [SparseDesign(stack.weighted(s)).quadratic(family.covariance) for s in slopes]
    frame = _frame(family, codes, chances, np.array(variances), level)
    if at is None:
        order = np.argsort(family.levels)
        frame["observed"] = (solution.counts / solution.totals)[order].T.reshape(-1)
        frame["n"] = np.repeat(solution.totals, len(order))
    return frame


def averaged(family: ResponseFamily, variables: Sequence[str], level: float) -> "pd.DataFrame":
    """Everyone is given each combination of `variables` in turn, and keeps the other predictors.

    Patterns for which the data determine no probability stay out of the average.
    """
    patterns, table = family.patterns, family.table
    table.axes(variables)
    if not variables or patterns.response in variables:
        raise InputError(f"name one or more of the predictors: {listing(patterns.codes)}")
    seen = [np.flatnonzero(np.bincount(patterns.codes[name])) for name in variables]
    cells = math.prod(map(len, seen))
    check_limit("combinations of levels", cells, MAX_EFFECT_CELLS)
    grids = np.meshgrid(*seen, indexing="ij")
    grid = {name: codes.reshape(-1) for name, codes in zip(variables, grids, strict=True)}
    others = [name for name in patterns.codes if name not in variables]
    rows, weights = _mix(family, others, max(_MOST_ROWS // (cells * len(family.levels)), 100))
    codes = {name: np.tile(patterns.codes[name][rows], cells) for name in others}
    codes |= {name: np.repeat(row, len(rows)) for name, row in grid.items()}
    stack, chances, slopes = _predicted(family, codes, cells * len(rows))
    known = np.isfinite(chances[0]).reshape(cells, -1)
    shares = ratio(known * weights, (known @ weights)[:, None]).reshape(-1)
    means = (np.nan_to_num(chances) * shares).reshape(len(chances), cells, -1).sum(axis=2)
    means[:, ~known.any(axis=1)] = np.nan
    gradients = _summed_gradients(stack, slopes * shares, cells)
    return _frame(
        family, grid, means, (gradients @ family.covariance * gradients).sum(axis=2), level
    )


class Comparisons(NamedTuple):
    """For each: the level, the reference and the other predictors' levels; and its design row."""

    described: list[tuple[str, str, dict[str, str]]]
    change: csr_array


def comparisons(family: ResponseFamily, variable: str) -> Comparisons:
    """A predictor's levels against its reference, at each level of those it interacts with."""
    patterns, coding, levels = family.patterns, family.coding, family.table.levels
    check_choice("predictor", variable, patterns.codes)
    terms = ({name for factor in term for name in factor.variables} for term in coding.terms)
    partners = {name for names in terms if variable in names for name in names} - {variable}
    given, own = [name for name in patterns.codes if name in partners], patterns.codes[variable]
    reference = family.model.reference.get(variable)
    base = int(own.min()) if reference is None else level_code(levels, variable, reference)
    rows, _ = _mix(family, [*given, variable], patterns.size)
    rows = rows[own[rows] != base]
    check_limit("odds ratios", len(rows), MAX_EFFECT_CELLS)
    codes = {name: row[rows] for name, row in patterns.codes.items()}
    change = coding.matrix(codes, len(rows))
    change -= coding.matrix(codes | {variable: np.full(len(rows), base)}, len(rows))
    wheres = [{name: levels[name][patterns.codes[name][row]] for name in given} for row in rows]
    labels = levels[variable]
    pairs = zip(own[rows], wheres, strict=True)
    return Comparisons([(labels[code], labels[base], where) for code, where in pairs], change)


def log_ratios(family: ResponseFamily, variable: str, level: float) -> Estimates:
    """The log odds ratios of the `comparisons`."""
    described, change = comparisons(family, variable)
    names = []
    for label, base, given in described:
        where = ", ".join(f"{name}[{value}]" for name, value in given.items())
        names.append(f"{variable}[{label}/{base}]{where and ' | '}{where}")
    solution = family.solution
    matrices = solution.stack.on(SparseDesign(change * family.model.sign)).matrices
    if solution.stack.separate[change.indices].any():
        names = [family.name_at(name, cut) for cut in range(len(matrices)) for name in names]
    weights = np.vstack([matrix.toarray() for matrix in matrices])[: len(names)]
    fit = solution.parameters, family.covariance, solution.null_space
    return linear_estimates(names, weights, *fit, level, family.interval_df)


def _summed_gradients(stack: Stack, slopes: Floats, cells: int) -> Floats:
    """Levels by cells by parameters, where each cell owns a run of the patterns."""
    size = slopes.shape[2]
    layout = np.arange(size), np.arange(0, size + 1, size // cells)
    gradients = np.zeros((len(slopes), cells, stack.size))
    for level, cut in np.ndindex(slopes.shape[:2]):
        gradients[level] += (
            csr_array((slopes[level, cut], *layout)) @ stack.matrices[cut]
        ).toarray()
    return gradients


def _mix(family: ResponseFamily, names: Sequence[str], most: int) -> tuple[Integers, Floats]:
    """A pattern for each combination of these predictors, and the records that have it."""
    patterns = family.patterns
    codes = np.array([patterns.codes[name] for name in names], int).reshape(-1, patterns.size)
    keys = row_keys(codes, tuple(len(family.table.levels[name]) for name in names))
    _, rows, group = np.unique(keys, return_index=True, return_inverse=True)
    weights = np.bincount(group, family.solution.totals).astype(float)
    if len(rows) <= most:
        return rows, weights
    marks = (np.arange(most) + 0.5) / most * weights.sum()
    return rows[np.searchsorted(np.cumsum(weights), marks)], np.ones(most)


def _asked(family: ResponseFamily, at: Any) -> tuple[Codes, int]:
    levels, names = family.table.levels, list(family.patterns.codes)
    if not (isinstance(at, Mapping) or hasattr(at, "columns")):
        raise InputError("predict takes a frame, or a mapping from the predictors to their levels")
    lacking = [name for name in names if name not in getattr(at, "columns", at)]
    if lacking:
        raise InputError(f"a prediction needs a level of {listing(lacking)}; effects() averages")
    columns = []
    for name in names:
        labels = np.atleast_1d(np.asarray(at[name], dtype=object)).tolist()
        found = {label: level_code(levels, name, label) for label in set(labels)}
        columns.append(np.array([found[label] for label in labels], dtype=np.intp))
    sizes = {len(column) for column in columns} - {1} or {1}
    if len(sizes) > 1 or 0 in sizes:
        raise InputError("the lists of levels must be of one length, and not empty")
    return dict(zip(names, np.broadcast_arrays(*columns), strict=True)), sizes.pop()


def _predicted(family: ResponseFamily, codes: Codes, size: int) -> tuple[Stack, Floats, Floats]:
    """The design, the chances, and their derivatives by the linear predictors."""
    solution, table = family.solution, family.table
    stack = solution.stack.on(SparseDesign(family.coding.matrix(codes, size)))
    possible = np.ones((len(family.levels), size), dtype=bool)
    if table.structural_zeros is not None:
        zeros = np.moveaxis(table.structural_zeros, family.patterns.axis, 0)[family.levels]
        cells = tuple(codes[name] for name in family.patterns.codes)
        possible &= ~np.array([level[cells] for level in zeros]).reshape(len(possible), -1)
    known = possible.any(axis=0) & _determined(family, stack, codes)
    direction = np.zeros(stack.size) if solution.direction is None else solution.direction
    limit = solution.kind.limit(stack.apply(direction), possible | ~known)
    point = solution.kind.at(stack.apply(solution.parameters), limit)
    chances = point.chances
    known &= ~np.isnan(chances).any(axis=0)  # nonparallel curves may cross away from the data
    slopes = np.where(known, log_slopes(point) * chances[:, None], 0.0)
    return stack, np.where(known, chances, np.nan), slopes


def _determined(family: ResponseFamily, stack: Stack, codes: Codes) -> Mask:
    """Patterns that the free directions leave alone, or move just like one that occurs."""
    solution, size = family.solution, stack.design.n_cells
    known = np.ones(size, dtype=bool)
    for name, row in family.patterns.codes.items():
        if name not in family.coding.scores:
            known &= np.isin(codes[name], row, kind="table")
    free = solution.null_space
    if not free.size:
        return known
    still = ~np.any([undetermined(matrix, free) for matrix in stack.matrices], axis=0)
    rng = np.random.default_rng(0)
    probe, mix = free @ rng.normal(size=free.shape[1]), rng.normal(size=len(stack.places))
    moves, seen = mix @ stack.apply(probe), np.sort(mix @ solution.stack.apply(probe))
    slack = 1e-9 * np.abs(seen).max()
    return known & (still | (seen.searchsorted(moves - slack) < seen.searchsorted(moves + slack)))


def _frame(
    family: ResponseFamily, codes: Codes, chances: Floats, variances: Floats, level: float
) -> "pd.DataFrame":
    """Intervals are symmetric on the logit scale; a chance of exactly 0 or 1 has none."""
    import pandas as pd

    check_level(level)
    order, response = np.argsort(family.levels), family.patterns.response
    chance, variance = (values[order].T.reshape(-1) for values in (chances, variances))
    inside = np.where((chance > 0) & (chance < 1 - 1e-14), chance, np.nan)
    se = np.where(np.isnan(inside), np.nan, np.sqrt(np.maximum(variance, 0)))
    logits = np.log(inside / (1 - inside))
    ends = wald_interval(logits, se / (inside * (1 - inside)), level, family.interval_df)
    places = {name: np.repeat(row, len(order)) for name, row in codes.items()}
    places[response] = np.tile(np.sort(family.levels), chances.shape[1])
    labels = [family.table.levels[name] for name in places]
    index = pd.MultiIndex(labels, list(places.values()), names=list(places))
    columns = {"probability": chance, "se": se, "lower": expit(ends[0]), "upper": expit(ends[1])}
    return pd.DataFrame(columns, index)
