"""Models fitted block by block on a graph: wide, directed and context-specific."""
