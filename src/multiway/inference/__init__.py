"""Tests, measures and reference distributions."""
