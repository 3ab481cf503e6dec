"""Tests that users call by name."""
