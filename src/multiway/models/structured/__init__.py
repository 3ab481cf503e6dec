"""Models with terms such as `Diag`, `Lin`, `RC` and `Unidiff`."""
