"""Marginal likelihoods and posterior samplers."""
