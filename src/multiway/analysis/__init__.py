"""Work that runs fits for a purpose."""
