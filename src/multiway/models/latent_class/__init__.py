"""Latent class models."""

from multiway.models.latent_class.choice import ClassChoice, choose_classes
from multiway.models.latent_class.fit import LatentClassFit, latent_class

__all__ = ["ClassChoice", "LatentClassFit", "choose_classes", "latent_class"]
