"""Conditional inference trees from incomplete data, by multiple imputation."""

from importlib import metadata

from ctreemi import alternatives, arrays, datasets, diagnostics, plots, simulation
from ctreemi._base.checks import (
    ClusterWarning,
    ConvergenceWarning,
    CtreemiWarning,
    IncompleteWarning,
    ReadingWarning,
    SingleTableWarning,
    SkippedWarning,
)
from ctreemi._base.pooling import pool
from ctreemi._data.imputations import Imputations
from ctreemi._fit.calibrated import ctree_mi
from ctreemi._fit.ctree import ctree
from ctreemi._fit.stack_m import (
    ctree_stacked,
    prune_stack_m,
    rescale_statistic,
    stack_imputations,
)
from ctreemi._forest.forest import Forest
from ctreemi._forest.growing import cforest
from ctreemi._impute.chained import impute
from ctreemi._impute.new_rows import impute_new
from ctreemi._impute.quickpred import quickpred
from ctreemi._inference.confirmation import Confirmation, confirm, prune_unconfirmed
from ctreemi._inference.holdout import discover_confirm, split_holdout
from ctreemi._inference.refitting import sensitivity, stability
from ctreemi._inference.within import confirm_within
from ctreemi._io.read_imputations import read_imputations
from ctreemi._io.read_table import read_table
from ctreemi._io.saved.loading import load
from ctreemi._io.write import write_imputations, write_table
from ctreemi._tree.tree import Tree
from ctreemi.plots._html_report import write_report
from ctreemi.simulation import ampute, simulate

__version__ = metadata.version("ctreemi")
__all__ = [
    "ClusterWarning",
    "Confirmation",
    "ConvergenceWarning",
    "CtreemiWarning",
    "Forest",
    "Imputations",
    "IncompleteWarning",
    "ReadingWarning",
    "SingleTableWarning",
    "SkippedWarning",
    "Tree",
    "alternatives",
    "ampute",
    "arrays",
    "cforest",
    "confirm",
    "confirm_within",
    "ctree",
    "ctree_mi",
    "ctree_stacked",
    "datasets",
    "diagnostics",
    "discover_confirm",
    "impute",
    "impute_new",
    "load",
    "plots",
    "pool",
    "prune_stack_m",
    "prune_unconfirmed",
    "quickpred",
    "read_imputations",
    "read_table",
    "rescale_statistic",
    "sensitivity",
    "simulate",
    "simulation",
    "split_holdout",
    "stability",
    "stack_imputations",
    "write_imputations",
    "write_report",
    "write_table",
]
