"""The `multiway` command."""
