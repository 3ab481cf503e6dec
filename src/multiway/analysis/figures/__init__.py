"""The figures of particular model families."""
