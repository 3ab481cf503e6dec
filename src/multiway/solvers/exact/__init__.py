"""Exact distributions for two-way and stratified tables."""
