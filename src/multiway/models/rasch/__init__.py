"""The Rasch model, by conditional maximum likelihood."""

from multiway.models.rasch.fit import RaschFit, rasch

__all__ = ["RaschFit", "rasch"]
