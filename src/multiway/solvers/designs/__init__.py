"""Design matrices that are known by their products."""
