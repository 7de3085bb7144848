"""Formats that declare their columns' types."""
