"""Conditional inference trees from incomplete data, by multiple imputation."""

from importlib import metadata

from ctreemi import alternatives, arrays, datasets, diagnostics, plots, simulation
from ctreemi.checks import CtreemiWarning, IncompleteWarning, ReadingWarning, SingleTableWarning
from ctreemi.data.imputations import Imputations
from ctreemi.files.imputations import read_imputations
from ctreemi.files.output import write_imputations, write_table
from ctreemi.files.tables import read_table
from ctreemi.fitting.calibrated import ctree_mi
from ctreemi.fitting.ctree import ctree
from ctreemi.fitting.stack_m import (
    ctree_stacked,
    prune_stack_m,
    rescale_statistic,
    stack_imputations,
)
from ctreemi.html_report import write_report
from ctreemi.imputation.chained import impute
from ctreemi.imputation.new_rows import impute_new
from ctreemi.imputation.screen import quickpred
from ctreemi.inference.confirmation import Confirmation, confirm, prune_unconfirmed
from ctreemi.inference.holdout import discover_confirm, split_holdout
from ctreemi.inference.refitting import sensitivity, stability
from ctreemi.loading import load
from ctreemi.pooling import pool
from ctreemi.simulation import ampute, simulate
from ctreemi.tree import Tree

__version__ = metadata.version("ctreemi")
__all__ = [
    "Confirmation",
    "CtreemiWarning",
    "Imputations",
    "IncompleteWarning",
    "ReadingWarning",
    "SingleTableWarning",
    "Tree",
    "alternatives",
    "ampute",
    "arrays",
    "confirm",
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
