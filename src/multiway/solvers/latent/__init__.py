"""Mixtures, item responses and dyads."""
