"""One module per model family. The optimisers are in `solvers`."""
