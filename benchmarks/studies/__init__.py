"""Simulation studies of level and coverage; run each with `python -m`."""
