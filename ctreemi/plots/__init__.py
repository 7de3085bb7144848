"""Plots of holes, imputations and inference. Each returns its figure, saved to any `path`."""

from ctreemi.plots._importance import importance
from ctreemi.plots._inference import confirmation, sensitivity, stability
from ctreemi.plots._missing import distributions, patterns, traces
from ctreemi.plots._study import study

__all__ = [
    "confirmation",
    "distributions",
    "importance",
    "patterns",
    "sensitivity",
    "stability",
    "study",
    "traces",
]
