"""Log-multiplicative and latent-normal association."""
