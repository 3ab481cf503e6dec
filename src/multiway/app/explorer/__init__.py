"""The explorer: a page for fitting models by eye, served to this computer alone."""

from multiway.app.explorer.launch import Explorer, explore

__all__ = ["Explorer", "explore"]
