"""Regressions of a categorical response."""
