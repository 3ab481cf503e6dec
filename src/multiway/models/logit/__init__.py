"""Regressions of one variable on the others."""

from multiway.models.logit.entry import logit
from multiway.models.logit.fit import LogitFit

__all__ = ["LogitFit", "logit"]
