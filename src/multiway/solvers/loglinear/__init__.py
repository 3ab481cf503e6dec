"""Fitting loglinear models: the facial set, proportional fitting and Newton's method."""
