"""A table as items and covariates, in the form that the EM solver takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from multiway.arrays import Axes, Floats, Integers
from multiway.errors import InputError, listing
from multiway.limits import MAX_CELLS, check_limit
from multiway.solvers.latent.mixture import Responses
from multiway.tables.storage import Listed, row_keys
from multiway.tables.table import Table


@dataclass(frozen=True, eq=False)
class Layout:
    """The records that a latent class model can use.

    Attributes:
        covariates: the axes that predict membership; all others are items.
        scores: for the covariates that act linearly, a number for each level.
    """

    table: Table
    covariates: Axes
    scores: Mapping[int, Floats]

    @classmethod
    def checked(
        cls, table: Table, covariates: Sequence[str], scores: Mapping[str, Sequence[float]]
    ) -> "Layout":
        """From names. A variable with scores is a covariate whether or not it is listed."""
        axes = tuple(sorted({*table.axes(covariates), *table.axes(scores)}))
        if len(axes) == len(table.variables):
            raise InputError("every variable is a covariate, which leaves no item")
        numbers = {}
        for axis, (name, given) in zip(table.axes(scores), scores.items(), strict=True):
            try:
                if isinstance(given, Mapping):
                    by_label = {str(label): score for label, score in given.items()}
                    given = [by_label.get(label, np.nan) for label in table.levels[name]]
                numbers[axis] = np.array(given, dtype=float).reshape(table.shape[axis])
            except (TypeError, ValueError):
                numbers[axis] = np.array([np.nan])
            if not np.isfinite(numbers[axis]).all():
                raise InputError(
                    f"the scores of {name} must be a number for each of its levels: "
                    f"{listing(table.levels[name])}"
                )
        layout = cls(table, axes, numbers)
        answered = (layout.responses.codes >= 0).any(axis=1)
        if not answered.all():
            names = [table.variables[layout.items[item]] for item in np.flatnonzero(~answered)]
            raise InputError(f"no record that can be used answers {listing(names)}")
        return layout

    @cached_property
    def items(self) -> Axes:
        """The axes of the items."""
        return tuple(a for a in range(len(self.table.shape)) if a not in self.covariates)

    @cached_property
    def rows(self) -> Listed:
        """The records with every covariate and at least one answer."""
        rows = self.table.storage.listed()
        if rows.is_complete.all():
            return rows
        known = rows.codes[list(self.covariates)].min(axis=0, initial=0) >= 0
        return rows.take(known & (rows.codes[list(self.items)].max(axis=0) >= 0))

    @cached_property
    def patterns(self) -> tuple[Integers, Floats]:
        """The distinct patterns on all variables, with counts on the scale of the sample."""
        codes, counts = self.rows.distinct()
        if not len(counts):
            raise InputError("no record has both an answer and every covariate")
        return codes, counts * (self.rows.frequencies.sum() / counts.sum())

    @cached_property
    def groups(self) -> tuple[Integers, Integers]:
        """The combinations of covariates that occur, as codes, and each pattern's combination."""
        codes = self.patterns[0][list(self.covariates)]
        if not self.covariates:
            return codes[:, :1], np.zeros(codes.shape[1], dtype=np.int32)
        keys = row_keys(codes, tuple(self.table.shape[axis] for axis in self.covariates))
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        return codes[:, first], group

    @cached_property
    def responses(self) -> Responses:
        """The patterns for the solver."""
        codes, counts = self.patterns
        columns = [] if self.covariates else [np.ones(1)]
        for axis, levels in zip(self.covariates, self.groups[0], strict=True):
            if axis in self.scores:
                values = self.scores[axis][levels]
                scaled = (values - values.min()) / (np.ptp(values) or 1.0)
                columns += [scaled, 1 - scaled]
            else:
                entries = len(levels) * (len(columns) + self.table.shape[axis])
                advice = "give scores for a covariate with many levels"
                check_limit("groups times covariate levels", entries, MAX_CELLS, advice)
                columns += [1.0 * (levels == level) for level in np.unique(levels)]
        sizes = tuple(self.table.shape[axis] for axis in self.items)
        items = codes[list(self.items)]
        return Responses(items, counts, sizes, self.groups[1], np.column_stack(columns))

    @cached_property
    def terms(self) -> tuple[list[str], Floats, Floats]:
        """The terms of the membership logit, their centred columns, and the centres."""
        names, columns = ["intercept"], [np.ones(self.groups[0].shape[1])]
        centres = [0.0]
        for axis, levels in zip(self.covariates, self.groups[0], strict=True):
            variable = self.table.variables[axis]
            if axis in self.scores:
                names.append(variable)
                centres.append(self.scores[axis][levels].mean())
                columns.append(self.scores[axis][levels] - centres[-1])
            else:
                for level in np.unique(levels)[1:]:
                    names.append(f"{variable}[{self.table.levels[variable][level]}]")
                    centres.append(0.0)
                    columns.append(1.0 * (levels == level))
        return names, np.column_stack(columns), np.array(centres)

    def answer_names(self) -> list[tuple[str, str]]:
        """The item and level of each row of chances."""
        names = (self.table.variables[axis] for axis in self.items)
        return [(name, label) for name in names for label in self.table.levels[name]]
