"""The `ctreemi` command."""
