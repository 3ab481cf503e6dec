"""Models that constrain margins, logits and generalized odds ratios."""

from multiway.models.marginal.fitting import fit_marginal

__all__ = ["fit_marginal"]
