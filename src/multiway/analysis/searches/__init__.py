"""Choosing among models, and how firm the choice is."""
