"""The kinds of display by name, for the command line and the explorer. It imports quickly."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from inspect import Parameter, signature
from typing import TYPE_CHECKING, Any

from multiway.errors import InputError, check_choice

if TYPE_CHECKING:
    from multiway.plots.plot import Plot
    from multiway.results.fit import Fit
    from multiway.tables.table import Table


@dataclass(frozen=True)
class DisplayKind:
    """One kind of display.

    Attributes:
        function: its public name in `multiway`.
        label: what a menu calls it.
    """

    function: str
    label: str

    @property
    def draw(self) -> "Callable[..., Plot]":
        """The function itself."""
        return getattr(import_module("multiway.analysis.displays"), self.function)

    @property
    def options(self) -> tuple[str, ...]:
        """The keyword options that it takes."""
        parameters = signature(self.draw).parameters.values()
        return tuple(p.name for p in parameters if p.kind is Parameter.KEYWORD_ONLY)


DISPLAY_KINDS = {
    "mosaic": DisplayKind("mosaic", "Mosaic"),
    "double-decker": DisplayKind("double_decker", "Double-decker plot"),
    "matrix": DisplayKind("mosaic_matrix", "Mosaic matrix"),
    "partial": DisplayKind("partial_mosaics", "Partial mosaics"),
    "sequential": DisplayKind("sequential_mosaics", "Sequential mosaics"),
    "association": DisplayKind("association_plot", "Association plot"),
    "sieve": DisplayKind("sieve", "Sieve diagram"),
    "fourfold": DisplayKind("fourfold", "Fourfold display"),
    "odds-ratios": DisplayKind("odds_ratio_plot", "Odds ratios by stratum"),
    "agreement": DisplayKind("agreement_chart", "Agreement chart"),
    "influence": DisplayKind("influence_plot", "Influence plot"),
    "half-normal": DisplayKind("half_normal_plot", "Half-normal plot"),
}


def display_kind(kind: str) -> DisplayKind:
    """The kind with this name."""
    check_choice("kind of display", kind, DISPLAY_KINDS)
    return DISPLAY_KINDS[kind]


def draw(kind: str, source: "Fit | Table", **options: Any) -> "Plot":
    """Draw a display by name. An option that is None is left at its default."""
    chosen = display_kind(kind)
    options = {name: value for name, value in options.items() if value is not None}
    for name in options.keys() - set(chosen.options):
        raise InputError(f"the {kind} display has no option {name}")
    return chosen.draw(source, **options)
