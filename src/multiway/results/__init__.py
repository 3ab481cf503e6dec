"""What the library returns: `Fit`, `Test`, `Estimate` and their common behaviour."""
