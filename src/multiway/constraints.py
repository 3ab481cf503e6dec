"""Constraints for `fit_marginal`, in terms of variables."""

from multiway.models.marginal.constraint import Constraint
from multiway.models.marginal.general import function, generalized_loglinear, linear
from multiway.models.marginal.independence import bidirected, independence
from multiway.models.marginal.odds import (
    continuation_symmetry,
    double_linear,
    double_uniform,
    odds_ratios,
)
from multiway.models.marginal.repeated import homogeneity, logits, stochastic_order

__all__ = [
    "Constraint",
    "bidirected",
    "continuation_symmetry",
    "double_linear",
    "double_uniform",
    "function",
    "generalized_loglinear",
    "homogeneity",
    "independence",
    "linear",
    "logits",
    "odds_ratios",
    "stochastic_order",
]
