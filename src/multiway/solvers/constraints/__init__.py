"""Maximum likelihood under equality and inequality constraints."""
