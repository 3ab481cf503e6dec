"""Design-based inference for weighted samples."""
