"""Where a table's holes are, what predicts them, and whether its imputations can be trusted."""

from ctreemi.diagnostics._chains import convergence, distributions, missing_information, traces
from ctreemi.diagnostics._holes import complete_share, hole_counts, hole_predictors, patterns
from ctreemi.diagnostics._little import little_test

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
