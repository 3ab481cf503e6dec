"""Numerical methods on arrays and axis numbers. Nothing here knows a label or a file."""
