"""Fitted trees as text and tables."""
