"""Holland and Leinhardt's p1 model of a directed network."""

from multiway.models.p1.fit import P1Fit, p1

__all__ = ["P1Fit", "p1"]
