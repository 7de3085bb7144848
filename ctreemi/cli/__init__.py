"""The `ctreemi` command."""

from ctreemi.cli._arguments import main

__all__ = ["main"]
