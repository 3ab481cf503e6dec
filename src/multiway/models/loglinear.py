"""What every loglinear model shares, whatever its design."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise, product

import numpy as np

from multiway.arrays import Axes, Floats, Mask
from multiway.errors import InputError
from multiway.models.base import ModelFamily
from multiway.models.contrasts import check_contrasts
from multiway.results.estimate import Estimates
from multiway.results.fit import Fit
from multiway.results.notes import occupied_levels
from multiway.solvers.designs.design import Design
from multiway.solvers.estimable import undetermined
from multiway.solvers.loglinear.facial import facial_set
from multiway.solvers.loglinear.poisson import fit_poisson
from multiway.solvers.margins import spread_margin, spread_shape
from multiway.tables.table import Table


class LoglinearFamily(ModelFamily):
    """log(expected) = offset + Xβ, fitted on the facial set when it is made.

    Args:
        names: one for each column of the design; a subclass may override `contrasts` instead.
    """

    loglinear = True

    def __init__(
        self,
        table: Table,
        design: Design,
        names: Sequence[str] = (),
        *,
        offset: Floats | None = None,
        fixed: Axes | None = None,
    ) -> None:
        self.table, self._design, self._names = table, design, names
        self.offset, self.fixed = offset, fixed
        self._solve()

    def _solve(self) -> None:
        """Set `fitted`, `df` and `n_parameters`."""
        self.span = facial_set(self.design, self.observed, self.allowed)
        self.fitted = self.table.with_counts(fit_poisson(self.span, self.observed, self.offset))
        self.df = int(np.count_nonzero(self.span.cells)) - self.span.rank
        same = np.array_equal(self.possible, self.span.cells)
        self.n_parameters = (self.span if same else self.design.span(self.possible)).rank

    def refit(self, table: Table) -> "LoglinearFamily":
        """A copy without what was cached about the old counts, solved for the new ones."""
        family = type(self).__new__(type(self))
        for name, value in vars(self).items():
            if not isinstance(getattr(type(self), name, None), cached_property):
                setattr(family, name, value)
        family.table = table
        family._solve()
        return family

    @property
    def design(self) -> Design:
        return self._design

    @property
    def allowed(self) -> Mask | None:
        """The cells that are not structural zeros; None for all."""
        zeros = self.table.structural_zeros
        return None if zeros is None else ~zeros.reshape(-1)

    @cached_property
    def occupied(self) -> list[Mask]:
        """For each variable, the levels that occur."""
        return occupied_levels(self.table)

    @cached_property
    def possible(self) -> Mask:
        """The facial set, and every other cell that can occur and whose levels all do."""
        cells = np.ones(self.table.shape, dtype=bool)
        for axis, seen in enumerate(self.occupied):
            cells &= seen.reshape(spread_shape(self.table.shape, (axis,)))
        return cells.reshape(-1) & (True if self.allowed is None else self.allowed) | self.face

    @cached_property
    def parameters(self) -> Floats:
        """One β that gives the fit; only its estimable functions have a meaning."""
        logs = np.log(self.expected, np.zeros(self.table.size), where=self.face)
        return self._coordinates(logs if self.offset is None else logs - self.offset)

    def _coordinates(self, predictor: Floats) -> Floats:
        return self.span.coordinates(predictor)

    def contrasts(self, coding: str) -> tuple[Sequence[str], Floats]:
        """The coefficients' names, and the matrix that gives them from `parameters`."""
        return self._names, np.eye(self.design.n_parameters)

    def coefficients(self, coding: str, level: float) -> Estimates:
        return self.estimate("Coefficients", *self.contrasts(coding), level)

    def estimate(
        self,
        title: str,
        names: Sequence[str],
        contrasts: Floats,
        level: float,
        shift: Floats | float = 0.0,
    ) -> Estimates:
        """`shift` plus linear functions of the parameters; NaN where the fit leaves them open."""
        values = shift + contrasts @ self.parameters
        variances = np.einsum("ij,ij->i", contrasts @ self.covariance, contrasts)
        if self.fixed is not None and not self.table.weighted:
            free = variances - self._variance_from_fixed_margin(contrasts)
            variances = np.where(free > 1e-10 * variances, free, 0.0)
        if (null_space := self.span.null_space()).size:
            lost = undetermined(contrasts, null_space)
            values[lost] = variances[lost] = np.nan
        errors = np.sqrt(np.maximum(variances, 0))
        return Estimates.wald(title, names, values, errors, level, self.interval_df)

    def _variance_from_fixed_margin(self, contrasts: Floats) -> Floats:
        """What the Poisson variance owes to totals that sampling in fact held fixed."""
        expected = self.fitted.counts
        totals = spread_margin(expected, self.fixed or ())
        places = np.arange(totals.size).reshape(totals.shape)
        scores = [
            self.design.collect((expected * (places == place)).reshape(-1)) / math.sqrt(total)
            for place, total in enumerate(totals.flat)
            if total > 0
        ]
        return ((contrasts @ self.information.solve(np.transpose(scores))) ** 2).sum(axis=1)

    def modifiers(self, axes: Axes) -> Axes:
        """The other axes on whose levels the association of `axes` may depend."""
        return tuple(axis for axis in range(len(self.table.shape)) if axis not in axes)


class LoglinearFit(Fit):
    """A fitted loglinear model."""

    family: LoglinearFamily

    def odds_ratios(
        self, row: str, column: str, *, log: bool = False, level: float = 0.95
    ) -> Estimates:
        """The fitted local odds ratios of two variables, given all the others.

        They are listed for each combination of the variables that they can depend on.
        """
        family, table = self.family, self.table
        pair = table.axes([row, column])
        others = family.modifiers(pair)
        levels = [np.flatnonzero(seen).tolist() for seen in family.occupied]
        if min(len(levels[axis]) for axis in pair) < 2:
            raise InputError(f"{row} and {column} each need two levels that occur")
        choices: list[list[tuple[int, ...]]] = [list(pairwise(levels[axis])) for axis in pair]
        choices += [[(code,) for code in levels[axis]] for axis in others]
        check_contrasts(math.prod(map(len, choices)), family.design.n_parameters)

        names, corners = [], []
        for steps in product(*choices):
            named = dict(zip((*pair, *others), steps, strict=True))
            parts = [_level_names(table, axis, codes) for axis, codes in named.items()]
            names.append(" | ".join(filter(None, [":".join(parts[:2]), ", ".join(parts[2:])])))
            corners.append(list(product(*(named.get(a, c[:1]) for a, c in enumerate(levels)))))
        cells = np.ravel_multi_index(tuple(np.transpose(corners)), table.shape)
        rows = [family.design.rows(corner) for corner in cells]
        contrasts = (rows[0] - rows[1] - rows[2] + rows[3]).toarray()
        shift = 0.0 if family.offset is None else np.array([1, -1, -1, 1]) @ family.offset[cells]
        logs = family.estimate("Fitted log odds ratios", names, contrasts, level, shift)
        return logs if log else logs.exponentiated("Fitted odds ratios")


def _level_names(table: Table, axis: int, codes: Iterable[int]) -> str:
    variable = table.variables[axis]
    return f"{variable}[{'/'.join(table.levels[variable][code] for code in codes)}]"
