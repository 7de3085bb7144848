"""Inference around a tree: confirmation on other rows, stability and sensitivity."""
