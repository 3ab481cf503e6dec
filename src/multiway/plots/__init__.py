"""Layouts as plain data, shading and thin painters. Nothing here fits a model."""
