"""Estimates and tests over several imputations."""
