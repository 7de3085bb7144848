"""Where a table's holes are, what predicts them, and whether its imputations can be trusted."""

from ctreemi.diagnostics.chains import convergence, distributions, missing_information, traces
from ctreemi.diagnostics.holes import complete_share, hole_counts, hole_predictors, patterns
from ctreemi.diagnostics.little import little_test

__all__ = [
    "complete_share",
    "convergence",
    "distributions",
    "hole_counts",
    "hole_predictors",
    "little_test",
    "missing_information",
    "patterns",
    "traces",
]
