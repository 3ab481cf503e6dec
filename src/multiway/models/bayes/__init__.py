"""Bayesian analysis of tables."""
