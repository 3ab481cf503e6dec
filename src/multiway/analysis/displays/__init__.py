"""The public display functions. They fit and compute; `multiway.plots` draws."""

from multiway.analysis.displays.agreement import agreement_chart
from multiway.analysis.displays.diagnostics import half_normal_plot, influence_plot
from multiway.analysis.displays.mosaics import association_plot, double_decker, mosaic, sieve
from multiway.analysis.displays.multiples import mosaic_matrix, partial_mosaics, sequential_mosaics
from multiway.analysis.displays.strata import fourfold, odds_ratio_plot

__all__ = [
    "agreement_chart",
    "association_plot",
    "double_decker",
    "fourfold",
    "half_normal_plot",
    "influence_plot",
    "mosaic",
    "mosaic_matrix",
    "odds_ratio_plot",
    "partial_mosaics",
    "sequential_mosaics",
    "sieve",
]
