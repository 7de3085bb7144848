"""A fitted tree as a plain value, and what can be computed from it."""
