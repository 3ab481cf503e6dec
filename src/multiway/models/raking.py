"""Raking: scaling a table to known margins while keeping its odds ratios."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from multiway.arrays import Floats
from multiway.errors import InputError, listing
from multiway.limits import check_limit
from multiway.models.cell_values import labelled_variables, numbers_by_cell, spread
from multiway.models.given_margins import GivenMargin, check_agreement
from multiway.results.base import Result, plain
from multiway.solvers.designs.corner import CornerDesign
from multiway.solvers.loglinear.raking import UnreachableError, raked
from multiway.solvers.margins import margin, ratio
from multiway.tables.storage import Listed
from multiway.tables.survey import Survey
from multiway.tables.table import Table, check_complete, check_table
from multiway.text import Summary, number, plural

if TYPE_CHECKING:
    import pandas as pd

MAX_RAKED_CELLS = 2**23
"""Combinations of the targets' variables, and occupied cells: each gets a weight of its own."""

_AGREEMENT = 1e-9


class RakedTable(Table):
    """A table whose counts meet the targets.

    It is a weighted table: `n` is still the number of records, so a test on it does not mistake
    the targets for a sample size.
    """

    _seed: Table
    _targets: Sequence[GivenMargin]
    _factors: Table

    @property
    def factors(self) -> Table:
        """What the counts were multiplied by, over the variables that have targets."""
        return self._factors

    @cached_property
    def se(self) -> Table:
        """Each count's standard error, with the targets known and the original table a sample."""
        seed, counts = self._seed, self.counts.reshape(-1)
        factors = ratio(counts, seed.counts.reshape(-1))
        design = CornerDesign(seed.shape, [seed.axes(target.levels) for target in self._targets])
        information = design.span(counts > 0).information(counts)
        own, deviations = _variation(seed)

        # Raking takes out of each change in the counts the part that would move the margins.
        inverse, scaled = information.inverse(), factors**2 * own
        variances = scaled * (1 - 2 * information.leverage())
        variances += counts**2 * design.quadratic(inverse @ design.gram(scaled) @ inverse)
        for sign, deviation in deviations:
            change = factors * deviation
            variances += sign * (change - information.project(change)) ** 2
        rounding = 1e-13 * (scaled + (counts**2 / seed.n))
        return self.with_counts(np.sqrt(np.where(variances > rounding, variances, 0)))

    def weights(self, records: Any, *, weight: str | None = None) -> Floats:
        """A weight for each row of a data frame, such that the records meet the targets.

        A record without a level of some variable that has a target gets NaN. Gaps in other
        variables do not matter.

        Args:
            records: the frame that the table was made from.
            weight: its column of sampling weights, if the table was weighted.
        """
        from multiway.io.records import record_codes

        if self._seed.weighted != (weight is not None):
            raise InputError(
                "name the records' sampling weights if, and only if, the table had them"
            )
        seed = self._seed.margin(*self._factors.variables)
        factors = self._factors if seed.n == self._seed.n else _factors(seed, self._targets)
        codes = record_codes(records, seed.levels)
        weights = np.where((codes >= 0).all(axis=0), factors.counts[tuple(codes)], np.nan)
        try:
            return weights if weight is None else weights * np.asarray(records[weight], dtype=float)
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"the records have no column of numbers named {weight!r}") from error

    def with_errors(self) -> Result:
        """The counts and their standard errors, as one result to print or to turn into JSON."""
        return _WithErrors(self, self.se)

    def to_frame(self, *, se: bool = False) -> "pd.DataFrame":
        """A row per cell with its `count`, and its standard error if asked."""
        frame = super().to_frame()
        if se:
            frame.insert(frame.shape[1], "se", self.se.counts.reshape(-1), allow_duplicates=True)
        return frame

    def to_dict(self) -> dict[str, Any]:
        factors = {"variables": self._factors.variables, "values": self._factors.counts}
        return super().to_dict() | {"factors": plain(factors)}


@dataclass(frozen=True, repr=False, eq=False)
class _WithErrors(Result):
    table: Table
    se: Table

    def summary(self) -> Summary:
        counts = self.table.summary()
        errors = replace(self.se.flat().grid(), caption="Standard errors")
        return replace(counts, parts=[*counts.parts, errors])

    def to_dict(self) -> dict[str, Any]:
        return self.table.to_dict() | {"se": plain(self.se.counts)}


def rake(table: Table, targets: Any) -> RakedTable:
    """Scale a table to given margins, keeping every odds ratio that they leave free.

    Args:
        table: the sample; empty cells stay empty.
        targets: a mapping from a variable, or a tuple of them, to its totals; or a list of
            tables. Totals are a mapping from labels, a `Table`, a pandas series or an array in
            the order of the levels. They must agree wherever they overlap.
    """
    check_table(table)
    wanted = [_target(table, *pair) for pair in _pairs(targets)]
    if not wanted:
        raise InputError("rake needs at least one target, such as {'Sex': {'F': 52, 'M': 48}}")
    check_agreement("targets", wanted, _AGREEMENT)
    check_complete(table)
    variables = [name for name in table.variables if any(name in t.levels for t in wanted)]
    axes, advice = table.axes(variables), "take a margin, or merge levels"
    cells = math.prod(table.shape[axis] for axis in axes)
    check_limit("combinations of the targets' variables", cells, MAX_RAKED_CELLS, advice)
    rows = table.storage.listed().complete()
    check_limit("occupied cells", len(rows.frequencies), MAX_RAKED_CELLS, advice)
    seed = Table.from_storage(rows.margin(axes), {name: table.levels[name] for name in variables})
    factors = _factors(seed, wanted)
    by_row = factors.counts[tuple(rows.codes[list(axes)])]
    result = RakedTable.from_storage(
        _reweighted(rows, by_row),
        dict(table.levels),
        structural_zeros=table.structural_zeros,
        unordered=[name for name in table.variables if not table.is_ordered(name)],
        notes=[*table.notes, *_notes(rows, by_row, wanted)],
    )
    assert isinstance(result, RakedTable)
    result._seed, result._targets, result._factors = table, wanted, factors
    return result


def _pairs(targets: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(targets, Mapping):
        yield from targets.items()
        return
    for totals in targets if isinstance(targets, list | tuple) else [targets]:
        if not labelled_variables(totals):
            raise InputError("targets are a mapping from variables to totals, or a list of tables")
        yield labelled_variables(totals), totals


def _target(table: Table, variables: Any, values: Any) -> GivenMargin:
    axes = table.axes(variables if isinstance(variables, tuple) else [variables])
    names = [table.variables[axis] for axis in axes]
    what = f"the targets for {' by '.join(names)}"
    totals = numbers_by_cell(table, names, values, what)
    if (totals < 0).any() or not 0 < totals.sum() < np.inf:
        raise InputError(f"{what} must not be negative, nor all zero")
    levels = {name: labels for name, labels in table.levels.items() if name in names}
    return GivenMargin(levels, np.ascontiguousarray(totals.transpose(np.argsort(axes))))


def _factors(seed: Table, targets: Sequence[GivenMargin]) -> Table:
    """The multiplier of each cell; zero for a cell that is or becomes empty."""
    start = seed.counts
    for target in targets:
        start = start * spread(seed, [*target.levels], target.totals > 0)
    margins = [seed.axes(target.levels) for target in targets]
    for counts, why in ((seed.counts, ""), (start, " outside the levels whose target is zero")):
        for target, axes in zip(targets, margins, strict=True):
            if empty := target.named((target.totals > 0) & (margin(counts, axes) == 0)):
                cells = listing(empty, 6, "; ")
                raise InputError(f"the target for {cells} is out of reach: it has no records{why}")
    try:
        counts = raked(start, margins, [target.totals.reshape(-1) for target in targets])
    except UnreachableError as error:
        names = (
            n for t, cells in zip(targets, error.clashing, strict=True) for n in t.named(cells)
        )
        raise InputError(
            f"the targets for {listing(names, 8, '; ')} cannot be met together: the cells that "
            f"have records can take only {number(100 * error.share, 6)}% of the total"
        ) from None
    return seed.with_counts(ratio(counts, seed.counts))


def _reweighted(rows: Listed, factors: Floats) -> Listed:
    """The rows with their sampling weights, 1 if they had none, multiplied by `factors`."""
    counts = rows.frequencies
    strata = np.zeros(len(counts), dtype=int)
    survey = rows.survey or Survey(counts, counts, strata, None, np.array([max(round(rows.n), 2)]))
    survey = replace(
        survey,
        weights=survey.weights * factors,
        squares=survey.squares * factors**2,
        replicates=None if survey.replicates is None else survey.replicates * factors[:, None],
    )
    return Listed(rows.codes, counts, rows.shape, survey).take(factors > 0)


def _notes(rows: Listed, factors: Floats, targets: Sequence[GivenMargin]) -> list[str]:
    used = factors[(factors > 0) & (rows.amounts > 0)]
    names = (" by ".join(target.levels) for target in targets)
    notes = [
        f"raked to the totals of {listing(names)}, by factors from "
        f"{number(used.min())} to {number(used.max())}"
    ]
    if dropped := rows.frequencies[(factors == 0) & (rows.amounts > 0)].sum():
        notes.append(f"the targets leave no weight for {plural(dropped, 'record')}")
    return notes


def _variation(seed: Table) -> tuple[Floats, Iterator[tuple[int, Floats]]]:
    """The counts' covariance, as a diagonal plus signed outer products, but for their total."""
    if not seed.weighted:
        return seed.counts.reshape(-1), iter(())
    from multiway.inference.surveys.survey_variance import TotalVariance, survey_of

    rows = seed.storage.listed().complete()
    variance = TotalVariance(survey_of(rows), rows.cell_numbers(), seed.size)
    parts = (1, csr_array(variance.spread)), (-1, csr_array(variance.centres))
    deviations = ((sign, m[[i]].toarray()[0]) for sign, m in parts for i in range(m.shape[0]))
    return variance.own, deviations
