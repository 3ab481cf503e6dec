"""The base of every model family: it ties a solution to the reference distributions."""

from functools import cached_property
from importlib import import_module
from types import ModuleType

from multiway.arrays import Floats
from multiway.inference.sampling import design_df, design_effect
from multiway.limits import MAX_CALIBRATED_CELLS, MAX_DESIGN_BASED_CELLS, check_limit, fits_in_array
from multiway.results.family import Family
from multiway.results.p_value import PValue


class ModelFamily(Family):
    """A family whose inference is calibrated for a simple sample and design-based otherwise."""

    @property
    def _reference(self) -> ModuleType:
        """The two modules offer the same functions; a fit imports neither until it must."""
        name = "surveys.design_based" if self.table.weighted else "p_values.calibration"
        return import_module(f"multiway.inference.{name}")

    @property
    def _most_cells(self) -> int:
        return MAX_DESIGN_BASED_CELLS if self.table.weighted else MAX_CALIBRATED_CELLS

    @property
    def _is_huge(self) -> bool:
        """Whether the table is an array with no room in memory for those modules' work."""
        return self.table.size > self._most_cells and fits_in_array(self.table.shape)

    def _check_cells(self, what: str) -> None:
        if self._is_huge:
            check_limit(what, self.table.size, self._most_cells, "take a margin")

    def p_value(self, power: float) -> PValue:
        if self.df == 0:
            return PValue.chi_squared(0, 0)
        if self._is_huge:
            from multiway.inference.p_values.huge_tables import fit_p_value

            return fit_p_value(self, power)
        return self._reference.fit_p_value(self, power)

    def nested_p_value(self, larger: Family, df: int) -> PValue:
        if self._is_huge:
            from multiway.inference.p_values.huge_tables import nested_p_value

            return nested_p_value(self, larger, df)
        return self._reference.nested_p_value(self, larger, df)

    def cell_p_values(self) -> Floats:
        self._check_cells("cells to test one by one")
        return self._reference.cell_p_values(self)

    def residual_variance(self) -> Floats:
        if self.table.weighted:
            self._check_cells("cells for design-based residuals")
            return self._reference.residual_variance(self)
        return 1 - self.leverage()

    def design_effect(self) -> float:
        return design_effect(self.table)

    @cached_property
    def covariance(self) -> Floats:
        """The covariance of the parameters of `design`, under Poisson or survey sampling."""
        if self.table.weighted:
            return self._reference.parameter_covariance(self)
        return self.information.inverse()

    @property
    def interval_df(self) -> float | None:
        """The df of Student's t in intervals; None for the normal."""
        return design_df(self.table)
