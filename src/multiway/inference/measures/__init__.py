"""Estimates of association and agreement, with their intervals."""
