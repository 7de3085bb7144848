"""Checks, seeds, threads and Rubin's rules."""
